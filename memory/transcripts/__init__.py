"""Conversations as files: brought in from elsewhere, and written out."""
