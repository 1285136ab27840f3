"""The gateway as a long-running process."""
