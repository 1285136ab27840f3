"""Subagents: conversations that work on a goal for another, each in a lane of its own."""
