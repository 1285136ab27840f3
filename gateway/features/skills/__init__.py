"""/skills, `keryx skills` and their dashboard page."""
