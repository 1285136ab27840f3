"""Forgetting words, erasing people and expiring old turns, everywhere that they are held."""
