"""Where a tool's result came from, kept in its refs."""

from collections.abc import Iterable
from urllib.parse import quote, unquote

OUTSIDE_TEXT = "outside-text"
"""For results that hold outside text as it came, so that their links may be followed."""
# No colon: a script keeps the refs that have one, and its result has other sources too.
_READ_FROM = "read-from="


def read_from(hosts: Iterable[str]) -> tuple[str, ...]:
    return tuple(_READ_FROM + quote(host) for host in sorted(hosts))


def hosts_read(refs: Iterable[str]) -> set[str]:
    """Each that was asked, through every redirect. None at all means that they are not known."""
    return {unquote(ref.removeprefix(_READ_FROM)) for ref in refs if ref.startswith(_READ_FROM)}
