"""The store of passages' vectors. Unlike `vectors`, it needs no extra."""

from collections.abc import Sequence
from dataclasses import dataclass

from memory.db.cursors import read_cursor, save_cursor
from memory.db.database import Database, Reader, Transaction

_MODEL = "search.model"


@dataclass(frozen=True)
class Unembedded:
    id: int
    topic: str
    text: str


async def use_model(db: Database, model: str) -> None:
    """Drop the vectors of any other, since two models' cannot be compared."""
    if await read_cursor(db, _MODEL) != model:
        async with db.write() as tx:
            await tx.run("DELETE FROM vectors")
            await tx.run("UPDATE passages SET embedded = 0 WHERE embedded")
            await save_cursor(tx, _MODEL, model)


async def unembedded(db: Reader, limit: int) -> list[Unembedded]:
    """The newest first."""
    rows = await db.all(
        "SELECT id, topic, text FROM passages WHERE NOT embedded ORDER BY id DESC LIMIT ?", limit
    )
    return [Unembedded(*row) for row in rows]


async def save_vectors(tx: Transaction, vectors: Sequence[tuple[Unembedded, bytes]]) -> None:
    # The text is compared, since a passage may have been forgotten or changed meanwhile.
    await tx.run_many(
        "REPLACE INTO vectors (passage, shelf, vector)"
        " SELECT id, shelf, ?3 FROM passages WHERE id = ?1 AND text = ?2",
        [(passage.id, passage.text, vector) for passage, vector in vectors],
    )
    await tx.run_many(
        "UPDATE passages SET embedded = 1 WHERE id = ? AND text = ?",
        [(passage.id, passage.text) for passage, _ in vectors],
    )


async def has_vectors(db: Reader) -> bool:
    return bool(await db.value("SELECT 1 FROM vectors"))
