"""Which entries of feeds have been seen."""
