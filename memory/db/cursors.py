"""Named positions that outlive a restart."""

from memory.db.database import Reader, Transaction


async def read_cursor(db: Reader, name: str) -> str | None:
    value: str | None = await db.value("SELECT value FROM cursors WHERE name = ?", name)
    return value


async def save_cursor(tx: Transaction, name: str, value: str) -> None:
    await tx.run("REPLACE INTO cursors VALUES (?, ?)", name, value)
