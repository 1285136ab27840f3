"""/skills and `keryx skills`."""
