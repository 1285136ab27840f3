"""Groups. Each has a scope of its own, unless it is personal."""

from dataclasses import dataclass

from memory.db.database import Reader, Transaction
from memory.scopes import room_scope


@dataclass(frozen=True)
class Room:
    id: int
    personal: bool
    """It reads as the owner's direct chat."""

    @property
    def scope(self) -> str:
        return room_scope(self.id)


async def find_room(db: Reader, place: str) -> Room | None:
    row = await db.one("SELECT id, personal FROM rooms WHERE place = ?", place)
    return Room(row["id"], bool(row["personal"])) if row else None


async def open_room(tx: Transaction, place: str) -> Room:
    """Adds it if it is new."""
    if room := await find_room(tx, place):
        return room
    added = await tx.value("INSERT INTO rooms (place) VALUES (?) RETURNING id", place)
    return Room(added, personal=False)


async def set_personal(tx: Transaction, place: str, personal: bool) -> bool:
    """False if there is no such room."""
    query = "UPDATE rooms SET personal = ? WHERE place = ? RETURNING id"
    return bool(await tx.value(query, personal, place))


async def unmark_personal(tx: Transaction, place: str) -> None:
    await tx.run("UPDATE rooms SET personal = 0 WHERE place = ? AND personal", place)
