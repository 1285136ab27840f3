"""A reply's way out: the outbox, and its delivery."""
