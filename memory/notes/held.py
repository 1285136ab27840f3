"""The store of text that is held back from prompts until the owner allows it."""

from dataclasses import dataclass

from memory.db.database import Reader, Transaction

_SELECT = "SELECT id, scope, source, reason, text, note FROM held WHERE "


@dataclass(frozen=True)
class Held:
    id: int
    scope: str
    source: str
    reason: str
    text: str
    note: int | None


async def hold(
    tx: Transaction,
    scope: str,
    source: str,
    reason: str,
    text: str,
    at: float,
    note: int | None = None,
) -> bool:
    """Keep text for the owner to review. False if they have allowed it already."""
    allowed = await tx.value(
        "INSERT INTO held (scope, at, source, reason, text, note) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET note = coalesce(excluded.note, note) RETURNING allowed",
        *(scope, at, source, reason, text, note),
    )
    return not allowed


async def is_allowed(db: Reader, scope: str, text: str) -> bool | None:
    """None if it was never held."""
    allowed = await db.value("SELECT allowed FROM held WHERE scope = ? AND text = ?", scope, text)
    return None if allowed is None else bool(allowed)


async def find(db: Reader, number: int) -> Held | None:
    row = await db.one(f"{_SELECT}id = ?", number)
    return Held(*row) if row else None


async def waiting(db: Reader) -> list[Held]:
    return [Held(*row) for row in await db.all(f"{_SELECT}NOT allowed")]


async def unreported(db: Reader) -> list[Held]:
    return [Held(*row) for row in await db.all(f"{_SELECT}NOT told ORDER BY id")]


async def mark_reported(tx: Transaction) -> None:
    await tx.run("UPDATE held SET told = 1 WHERE NOT told")


async def allow(tx: Transaction, number: int) -> None:
    await tx.run("UPDATE held SET allowed = 1, told = 1 WHERE id = ?", number)
