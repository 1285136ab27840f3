"""The gateway's side of the terminal."""
