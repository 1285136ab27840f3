"""The store of marks: which files outside text wrote."""

import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from memory.db.database import Reader, Transaction
from memory.scopes import OWNER_SCOPE

MARKS_OF_A_FILE = (
    "SELECT digest, path, number, source, command, trusted FROM marks"
    " WHERE size = ?1 AND (since <= ?2 OR path = ?3)"
    f" AND (scope = ?4 OR (?4 = '{OWNER_SCOPE}' AND NOT trusted)) ORDER BY number DESC"
)
"""By size, time of change, path and scope. Each command's supervisor asks this too.

The owner's commands can reach what others wrote. Trust holds only in the scope that gave it.
"""
ELSEWHERE = -1
"""The size of a file on another machine. Its mark holds to its path, which begins `backend:`."""


@dataclass(frozen=True)
class StoredMark:
    digest: bytes
    path: bytes
    size: int
    since: int
    number: int
    scope: str
    source: str
    command: str = ""
    trusted: bool = False
    """The person has vouched for it. The newest row for a content decides."""


async def save_marks(tx: Transaction, marks: Iterable[StoredMark]) -> None:
    await tx.run_many("REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(astuple, marks))


async def remove_marks(tx: Transaction, marks: Iterable[StoredMark]) -> None:
    keys = ((mark.path, mark.digest, mark.number) for mark in marks)
    await tx.run_many("DELETE FROM marks WHERE (path, digest, number) = (?, ?, ?)", keys)


async def oldest_mark(db: Reader) -> int | None:
    since: int | None = await db.value("SELECT min(since) FROM marks")
    return since


async def newest_mark(db: Reader) -> int:
    return int(await db.value("SELECT coalesce(max(number), 0) FROM marks"))


async def marks_at(db: Reader, prefix: str, scope: str | None, limit: int) -> list[StoredMark]:
    """The newest untrusted ones whose paths begin so."""
    start = os.fsencode(prefix)
    rows = await db.all(
        "SELECT * FROM marks WHERE path >= ? AND path < ? AND NOT trusted"
        " AND scope = coalesce(?, scope) ORDER BY number DESC LIMIT ?",
        *(start, start + b"\xff\xff", scope, limit),
    )
    return [StoredMark(*row) for row in rows]


async def marks_between(db: Reader, after: int, before: int, limit: int) -> list[StoredMark]:
    rows = await db.all(
        "SELECT * FROM marks WHERE number > ? AND number < ? ORDER BY number LIMIT ?",
        *(after, before, limit),
    )
    return [StoredMark(*row) for row in rows]
