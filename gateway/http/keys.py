"""An API key is an account of its person, whose id is the key's hash."""

import hashlib
import secrets

from config.errors import KeryxError
from connectors.api import INSTANCE, NAME
from gateway.people import (
    BY_API_KEY,
    Account,
    find_person,
    put_account,
    to_account,
    undo_links_from,
)
from memory.db.database import Reader, Transaction

_LABEL_CHARACTERS = 64
_KEYS = "connector = ? AND admitted_by = ?"


async def issue_key(tx: Transaction, person: int, label: str) -> str:
    if not 0 < len(label) <= _LABEL_CHARACTERS or not label.isprintable():
        raise KeryxError(f"A key's name is 1 to {_LABEL_CHARACTERS} printable characters.")
    if any(key["name"] == label for key in await all_keys(tx)):
        raise KeryxError(f"There is a key called {label} already.", fix="Choose another name.")
    if await find_person(tx, person) is None:
        raise KeryxError("That person has no access.", fix="Let them in first, then add the key.")
    key = f"sk-keryx-{secrets.token_urlsafe(32)}"
    await put_account(tx, (NAME, INSTANCE, _hashed(key)), label, person, BY_API_KEY)
    return key


async def revoke_key(tx: Transaction, label: str) -> None:
    account = await tx.value(
        f"DELETE FROM accounts WHERE {_KEYS} AND name = ? RETURNING id", NAME, BY_API_KEY, label
    )
    if account is None:
        raise KeryxError(f"There is no key called {label}.", fix="See `keryx keys list`.")
    await undo_links_from(tx, account)


async def all_keys(db: Reader) -> list[dict[str, object]]:
    rows = await db.all(
        "SELECT accounts.name, person, people.name AS holder, role FROM accounts"
        f" JOIN people ON person = people.id WHERE {_KEYS} ORDER BY accounts.id",
        *(NAME, BY_API_KEY),
    )
    return [dict(row) for row in rows]


async def account_of(db: Reader, key: str) -> Account | None:
    row = await db.one(
        f"SELECT * FROM accounts WHERE {_KEYS} AND instance = ? AND user = ?"
        " AND (SELECT active FROM people WHERE id = person)",
        *(NAME, BY_API_KEY, INSTANCE, _hashed(key)),
    )
    return to_account(row) if row else None


def _hashed(key: str) -> str:
    """A key is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
