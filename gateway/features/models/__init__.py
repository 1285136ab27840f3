"""Choosing a model, and seeing its use."""
