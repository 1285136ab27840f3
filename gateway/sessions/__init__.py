"""Lanes, which turn stored messages into turns, with their approvals and replies."""
