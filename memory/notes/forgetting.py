"""What a forget needs to read of the notes."""

import json
from dataclasses import dataclass

from memory.db.database import Reader
from memory.notes.store import Note, to_note


@dataclass(frozen=True)
class Wording:
    """What a note says, or once said."""

    note: int
    text: str
    source: int | None
    """The journal entry that it came from."""


_WORDINGS = "SELECT note, text, json_extract(entries, '$[0]') AS source FROM note_revisions"


async def wordings_in(db: Reader, scope: str, other: str) -> list[Wording]:
    return [
        Wording(*row) for row in await db.all(f"{_WORDINGS} WHERE scope IN (?, ?)", scope, other)
    ]


async def wordings_of(db: Reader, notes: list[Note]) -> list[Wording]:
    query = f"{_WORDINGS} WHERE note IN (SELECT value FROM json_each(?))"
    return [Wording(*row) for row in await db.all(query, json.dumps([note.id for note in notes]))]


async def notes_numbered(db: Reader, ids: list[int]) -> list[Note]:
    query = "SELECT * FROM notes WHERE id IN (SELECT value FROM json_each(?))"
    return list(map(to_note, await db.all(query, json.dumps(ids))))
