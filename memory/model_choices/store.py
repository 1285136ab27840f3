"""The store of what /model chose for a person's chats or for a room."""

from memory.db.database import Reader, Transaction


async def all_choices(db: Reader) -> dict[str, str]:
    """Models' names, by scope."""
    rows = await db.all("SELECT scope, model FROM model_choices")
    return {row["scope"]: row["model"] for row in rows}


async def save_choice(tx: Transaction, scope: str, model: str) -> None:
    await tx.run("REPLACE INTO model_choices VALUES (?, ?)", scope, model)


async def delete_choice(tx: Transaction, scope: str) -> None:
    await tx.run("DELETE FROM model_choices WHERE scope = ?", scope)
