"""One outside memory service, beside the built-in notes."""
