"""The store of what /budget changed for one day."""

from memory.db.database import Reader, Transaction

ALL = 0
"""The subject of a change for every job or member."""
Changes = dict[tuple[str, object, str], float]
"""Amounts, by kind, subject and unit."""


async def changes_on(db: Reader, day: str) -> Changes:
    rows = await db.all("SELECT kind, subject, unit, amount FROM budget_changes WHERE day = ?", day)
    return {(kind, subject, unit): amount for kind, subject, unit, amount in rows}


async def save_change(
    tx: Transaction, day: str, kind: str, subject: int | None, unit: str, amount: float
) -> None:
    """With no subject, it replaces the changes for single jobs or members too."""
    if subject is None:
        await tx.run("DELETE FROM budget_changes WHERE kind = ? AND unit = ?", kind, unit)
    await tx.run(
        "REPLACE INTO budget_changes VALUES (?, ?, ?, ?, ?)",
        *(kind, subject or ALL, unit, day, amount),
    )
