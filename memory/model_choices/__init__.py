"""What /model chose."""
