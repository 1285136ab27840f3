"""Carries the owner's persona, notes and skills to another home: by git, or to a profile."""
