"""/forget."""
