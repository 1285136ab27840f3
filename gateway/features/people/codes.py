"""Short codes that people read from one screen and type on another."""

import secrets

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # No 0, O, 1 or I.
_LENGTH = 8


def new_code() -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH))


def as_code(typed: str) -> str:
    return "".join(filter(str.isalnum, typed)).upper()
