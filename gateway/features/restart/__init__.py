"""/restart."""
