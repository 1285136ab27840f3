"""Conversations and their entries."""
