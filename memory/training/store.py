"""The store of reactions to answers, and of consents to be exported as training data."""

from memory.db.database import Reader, Transaction


async def has_consented(db: Reader, scope: str) -> bool:
    return bool(await db.value("SELECT 1 FROM training_consents WHERE scope = ?", scope))


async def set_consent(tx: Transaction, scope: str, *, given: bool) -> None:
    await tx.run("DELETE FROM training_consents WHERE scope = ?", scope)
    if given:
        await tx.run("INSERT INTO training_consents VALUES (?)", scope)


async def save_reaction(tx: Transaction, entry: int | None, person: int | None, emoji: str) -> None:
    """Nothing is saved if the entry is gone."""
    await tx.run(
        "REPLACE INTO reactions SELECT id, ?, ? FROM entries WHERE id = ?", person, emoji, entry
    )
