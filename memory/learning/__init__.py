"""What reflection has learned, and how far it has read."""
