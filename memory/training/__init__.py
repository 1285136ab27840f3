"""Consents and reactions, for training data."""
