"""/budget."""
