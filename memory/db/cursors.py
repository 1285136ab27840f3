"""Named positions that outlive a restart."""

import sqlite3

from memory.db.database import Reader, Transaction


async def read_cursor(db: Reader, name: str) -> str | None:
    value: str | None = await db.value("SELECT value FROM cursors WHERE name = ?", name)
    return value


async def cursors_under(db: Reader, prefix: str) -> list[str]:
    """The values of those whose names start with it."""
    return [
        row[0] for row in await db.all("SELECT value FROM cursors WHERE name GLOB ?", f"{prefix}*")
    ]


def has_cursor(connection: sqlite3.Connection, pattern: str) -> bool:
    """For a copy of the database, which no `Reader` has open."""
    return bool(connection.execute("SELECT 1 FROM cursors WHERE name GLOB ?", [pattern]).fetchall())


async def save_cursor(tx: Transaction, name: str, value: str) -> None:
    await tx.run("REPLACE INTO cursors VALUES (?, ?)", name, value)


async def delete_cursor(tx: Transaction, name: str, *, if_at: str | None = None) -> str | None:
    """Returns where it was."""
    value: str | None = await tx.value(
        "DELETE FROM cursors WHERE name = ? AND value = coalesce(?, value) RETURNING value",
        *(name, if_at),
    )
    return value


async def delete_platform_cursors(tx: Transaction) -> None:
    """Those that say how far a connector has read, and not how to reach someone."""
    await tx.run(
        "DELETE FROM cursors WHERE name LIKE '%/%/%' AND name NOT LIKE 'api/%'"
        " AND name NOT LIKE '%/nicks' AND name NOT LIKE '%/windows'"
    )
