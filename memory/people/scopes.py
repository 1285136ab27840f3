"""Whether the person or the room that a scope names exists."""

from memory.db.database import Reader

_TABLES = {"person": "people", "room": "rooms"}


async def scope_exists(db: Reader, scope: str) -> bool:
    kind, _, number = scope.partition("-")
    if not number:
        return True
    return bool(await db.value(f"SELECT 1 FROM {_TABLES[kind]} WHERE id = ?", int(number)))
