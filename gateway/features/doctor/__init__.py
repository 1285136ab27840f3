"""`keryx doctor`."""
