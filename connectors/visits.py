"""Tells one holder of a name that anyone can claim from the next."""

import hashlib
import secrets

_QUIET_SECONDS = 1800
_REMEMBERED = 500


class Visits:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, float]] = {}

    def of(self, source: str, signed_on: str, now: float) -> str:
        """`source` is all that is known of the sender. With no sign-on time, a pause ends it."""
        if signed_on:
            return hashlib.sha256(f"{source} {signed_on}".encode()).hexdigest()[:12]
        visit, last = self._latest.pop(source, ("", now))
        if not visit or now - last > _QUIET_SECONDS:
            visit = secrets.token_hex(6)
        self._latest = dict([*list(self._latest.items())[-_REMEMBERED:], (source, (visit, now))])
        return visit
