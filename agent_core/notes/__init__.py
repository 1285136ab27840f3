"""How notes join a turn."""
