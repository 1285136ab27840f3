"""Blobs that the journal names, and that are gone or garbled."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from config.home import Home
from memory.blobs import Blobs, name_of
from memory.db.cursors import read_cursor, save_cursor
from memory.db.database import Transaction
from memory.db.faults import explained
from memory.db.witness import local_time
from memory.forget.tombstones import Tombstones

_ACCEPTED = "lost_files"
_WHOLE_TEXT = re.compile(r'(?:call read_output with id \\"|"recipe-answer:)([0-9a-f]{24})')


@dataclass(frozen=True)
class LostFile:
    entry: int
    at: float
    scope: str
    blob: str
    name: str
    """Empty for the rest of a long text."""

    def path(self, home: Home) -> Path:
        return home.blobs / self.scope / self.blob

    @property
    def key(self) -> str:
        return f"{self.entry}/{self.blob}"

    def __str__(self) -> str:
        what = repr(self.name) if self.name else "the rest of a long text"
        return f"{what}, of {local_time(self.at)} (blobs/{self.scope}/{self.blob})"


def lost_files(home: Home, *, read: bool) -> list[LostFile]:
    """With `read`, each is held to its digest too. Those that a repair gave up are left out."""
    if not home.database.exists():
        return []
    verdicts: dict[tuple[str, str], bool] = {}
    lost = []
    for file in list(_named(home)):  # A forget's wipe would wait while its snapshot is open.
        if (key := (file.scope, file.blob)) not in verdicts:
            verdicts[key] = is_there(home, file, read=read)
        if not verdicts[key]:
            lost.append(file)
    # A forget deletes a long text that holds the words, and leaves the entry that names it.
    forgets = Tombstones(home).all() if lost else ()
    return [
        file
        for file in lost
        if file.name or not any(t.scope == file.scope and t.at > file.at for t in forgets)
    ]


def is_there(home: Home, file: LostFile, *, read: bool) -> bool:
    try:
        path = Blobs(home.blobs).path(file.scope, file.blob)
        return name_of(path.read_bytes()) == file.blob if read else path.exists()
    except FileNotFoundError:
        return False


async def accept_loss(tx: Transaction, files: Iterable[LostFile]) -> None:
    known = json.loads(await read_cursor(tx, _ACCEPTED) or "[]")
    await save_cursor(tx, _ACCEPTED, json.dumps(sorted({*known, *(f.key for f in files)})))


def _named(home: Home) -> Iterator[LostFile]:
    with explained(home.database), contextlib.closing(sqlite3.connect(home.database)) as db:
        if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'entries'").fetchone():
            return
        known = db.execute("SELECT value FROM cursors WHERE name = ?", (_ACCEPTED,)).fetchone()
        accepted = set(json.loads(known[0]) if known else ())
        rows = db.execute(
            "SELECT e.id, at, e.scope, body FROM entries e JOIN conversations c"
            " ON c.id = conversation WHERE c.kind != 'import'"
            " AND e.kind IN ('message', 'tool_result') AND (instr(body, '\"blob\"')"
            " OR instr(body, 'read_output with id') OR instr(body, 'recipe-answer:'))"
            " AND json_valid(body)"
        )
        for entry, at, scope, body in rows:
            named = [(f["blob"], f["name"] or "a file") for f in json.loads(body).get("files", ())]
            named += [(blob, "") for blob in _WHOLE_TEXT.findall(body)]
            files = (LostFile(entry, at, scope, blob, name) for blob, name in named)
            yield from (file for file in files if file.key not in accepted)
