"""Keeps the connectors running."""
