"""The one code that makes whoever sends it the owner."""

from dataclasses import dataclass

from config.codec import decode, encode
from memory.db.cursors import delete_cursor, read_cursor, save_cursor
from memory.db.database import Reader, Transaction

_CURSOR = "owner_claim"


@dataclass(frozen=True)
class Claim:
    code: str
    expires_at: float
    account: tuple[str, str, str] | None = None
    """The platform, id and name of whoever sent it."""


async def read_claim(db: Reader) -> Claim | None:
    return decode(Claim, stored) if (stored := await read_cursor(db, _CURSOR)) else None


async def save_claim(tx: Transaction, claim: Claim) -> None:
    await save_cursor(tx, _CURSOR, encode(claim))


async def clear_claim(tx: Transaction) -> None:
    await delete_cursor(tx, _CURSOR)
