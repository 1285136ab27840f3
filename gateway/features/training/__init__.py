"""Consent and feedback for training data."""
