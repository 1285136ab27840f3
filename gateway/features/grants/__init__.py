"""Tools, and what they may do without asking."""
