"""/personality."""
