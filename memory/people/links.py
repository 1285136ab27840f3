"""Link codes: one account asks for it, another claims it, and the first confirms."""

from dataclasses import dataclass

from config.codec import decode, encode
from memory.db.database import Transaction
from memory.people.accounts import AccountKey

LINK_SECONDS = 600


@dataclass(frozen=True)
class Claimant:
    key: AccountKey
    name: str
    place: str


async def start_link(
    tx: Transaction, code: str, account: int | None, place: str | None, now: float
) -> None:
    await tx.run("REPLACE INTO links VALUES (?, ?, ?, ?, NULL)", code, account, place, now)


async def claim_link(tx: Transaction, code: str, claimant: Claimant, now: float) -> str | None:
    """The chat that must confirm it. None for a code that is unknown, claimed or expired."""
    place: str | None = await tx.value(
        "UPDATE links SET claim = ? WHERE code = ? AND claim IS NULL AND at > ? RETURNING place",
        *(encode(claimant), code, now - LINK_SECONDS),
    )
    return place


async def end_link(tx: Transaction, account: int | None, code: str, now: float) -> Claimant | None:
    """Who had claimed it. An empty `code` stands for whichever the account has."""
    claim = await tx.value(
        "DELETE FROM links WHERE account = ?1 AND at > ?2 AND ?3 IN ('', code) RETURNING claim",
        *(account, now - LINK_SECONDS, code),
    )
    return decode(Claimant, claim) if claim else None


async def clear_links(tx: Transaction) -> None:
    await tx.run("DELETE FROM links")
