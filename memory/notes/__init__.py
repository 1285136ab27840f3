"""Notes and their revisions."""
