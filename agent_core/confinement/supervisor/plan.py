"""What Keryx tells a supervisor, and what it hears back.

Both go in one file, as marshalled values: the plan, then one event after another. The file is
locked for as long as the command has a process, and it outlasts a crash.
"""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TAINTED = "tainted"
"""It took in outside text, from this source."""
TAINTED_AT = "tainted at"
WROTE, MOVED = "wrote", "moved"
"""It opened this file to write it, or gave it this name. Only a tainted command logs these."""
CONFINED_BY = "confined by"
"""It read this marked file, and was confined from there on."""
REFUSED = "refused"
"""Being confined kept it from this."""
NEEDS_OPERATOR = "needs operator"
"""This is closed to every command but an operator's."""
TOO_NEW = "too new"
"""Landlock had no rule for this program's folder when the command began."""
PRIVATE = "private"
"""It read something of the person's."""
FAULT = "fault"
LISTENS = "listens"
ENDED = "ended"


class Plan:
    """Not a dataclass, since that module takes longer to import than the rest takes to start."""

    command: str
    """A digest of its text."""
    source: str
    """The outside text that it was started under, if any."""
    confined: bool
    host_rules: dict[str, int]
    confined_rules: dict[str, int]
    closed_sockets: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    public: tuple[str, ...]
    """The starts of the paths that say nothing about the person."""
    granted: bool
    """The person has allowed this very command, with whatever it downloads and runs."""
    approved_marks: int
    """Files with marks up to this number may be run on the host."""
    marks: tuple[str, str, str, int, str, str]
    """The arguments of `MarkReader`."""
    pending: str
    """The folder of pending marks, and of the ports that clean commands listen on."""
    spares: str
    fed: str
    """A file that names the source, if Keryx has put outside text on its input."""
    unattended: bool
    """Nobody would read that it ran confined, so it is refused a marked script."""
    filter: bytes
    syscalls: dict[str, int]

    def __init__(self, **fields: "Any") -> None:
        vars(self).update(fields)


def log(descriptor: int, kind: str, subject: str) -> None:
    os.write(descriptor, marshal.dumps((kind, subject)))
