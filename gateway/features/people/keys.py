"""An API key is an account of its person, whose id is the key's hash."""

import hashlib
import secrets

from config.errors import KeryxError
from connectors.api import INSTANCE, NAME
from memory.db.database import Reader, Transaction
from memory.people.accounts import (
    BY_API_KEY,
    Account,
    account_at,
    accounts_admitted_by,
    delete_account,
    put_account,
)
from memory.people.people import all_people, find_person

_LABEL_CHARACTERS = 64


async def issue_key(tx: Transaction, person: int, label: str) -> str:
    if not 0 < len(label) <= _LABEL_CHARACTERS or not label.isprintable():
        raise KeryxError(f"A key's name is 1 to {_LABEL_CHARACTERS} printable characters.")
    if any(key.name == label for key in await _keys(tx)):
        raise KeryxError(f"There is a key called {label} already.", fix="Choose another name.")
    if await find_person(tx, person) is None:
        raise KeryxError("That person has no access.", fix="Let them in first, then add the key.")
    key = f"sk-keryx-{secrets.token_urlsafe(32)}"
    await put_account(tx, (NAME, INSTANCE, _hashed(key)), label, person, BY_API_KEY)
    return key


async def revoke_key(tx: Transaction, label: str) -> None:
    account = next((key for key in await _keys(tx) if key.name == label), None)
    if account is None:
        raise KeryxError(f"There is no key called {label}.", fix="See `keryx keys list`.")
    await delete_account(tx, account)


async def all_keys(db: Reader) -> list[dict[str, object]]:
    keys, people = await _keys(db), await all_people(db)
    holders = ((key.name, people[key.person]) for key in keys if key.person in people)
    return [{"name": name, "person": p.id, "holder": p.name, "role": p.role} for name, p in holders]


async def account_of(db: Reader, key: str) -> Account | None:
    account = await account_at(db, (NAME, INSTANCE, _hashed(key)))
    if account and account.admitted_by == BY_API_KEY and await find_person(db, account.person):
        return account
    return None


async def _keys(db: Reader) -> list[Account]:
    return await accounts_admitted_by(db, NAME, BY_API_KEY)


def _hashed(key: str) -> str:
    """A key is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
