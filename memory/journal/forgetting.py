"""What a forget needs to read of the journal: entries as stored, whatever their version."""

from dataclasses import dataclass

from memory.db.database import Reader


@dataclass(frozen=True)
class RawEntry:
    id: int
    conversation: int
    at: float
    kind: str
    scope: str
    body: str


async def raw_entries(db: Reader, scope: str | None, after: int, most: int) -> list[RawEntry]:
    """Without a scope, everyone's."""
    rows = await db.all(
        "SELECT id, conversation, at, kind, scope, body FROM entries"
        " WHERE id > ?1 AND (scope = ?2 OR ?2 IS NULL) ORDER BY id LIMIT ?3",
        *(after, scope, most),
    )
    return [RawEntry(*row) for row in rows]


async def bodies_holding(db: Reader, scope: str, text: str, most: int = -1) -> dict[int, str]:
    query = "SELECT id, body FROM entries WHERE scope = ? AND instr(body, ?) LIMIT ?"
    return {row["id"]: row["body"] for row in await db.all(query, scope, text, most)}


async def exchange_texts(db: Reader, scope: str, message: int | None) -> dict[int, str]:
    """Of a message and the answers to it, by id."""
    rows = await db.all(
        "SELECT e.id, json_extract(e.body, '$.text') AS text"
        " FROM entries m JOIN entries e USING (conversation)"
        " WHERE m.id = ? AND m.scope = ? AND m.kind = 'message' AND (e.id = m.id"
        " OR e.kind = 'answer' AND e.id > m.id AND e.id < coalesce((SELECT min(id) FROM entries"
        " WHERE conversation = m.conversation AND id > m.id AND kind = 'turn_ended'), e.id + 1))",
        *(message, scope),
    )
    return {row["id"]: row["text"] for row in rows}
