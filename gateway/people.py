"""People, and the accounts through which they write."""

from dataclasses import dataclass, replace
from enum import StrEnum

from connectors.envelope import Envelope
from memory.db.database import Reader, Row, Transaction
from memory.scopes import OWNER_ID, Role, person_scope

BY_API_KEY = "API key"
"""Its chat is there only during a request, so it is a last choice for a home."""
NO_ACCESS = "That chat's account no longer has access."


class AdmittedBy(StrEnum):
    # These five last only while a setting says so.
    OWNER_SETTING = "owner setting"
    SOLE_ENTRY = "sole entry of the allowlist"
    ALLOWLIST = "allowlist"
    PUBLIC = "public mode"
    UNVERIFIED = "an unverified name"

    OPERATOR = "access to the home"
    APPROVAL = "approval"
    LINK = "link"
    REMOVED = "removed"


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    role: Role
    timezone: str | None
    home: str | None

    @property
    def scope(self) -> str:
        return person_scope(self.id)


@dataclass(frozen=True)
class Account:
    id: int
    person: int
    connector: str
    instance: str
    user: str
    name: str
    admitted_by: str
    listed_as: str | None
    former: int | None
    apart: bool
    place: str | None
    linked_by: int | None
    closed_place: str | None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.connector, self.instance, self.user


async def find_person(db: Reader, person: int | None) -> Person | None:
    """None also for someone who has been locked out, so that nothing runs in their name."""
    row = await db.one(
        "SELECT id, name, role, timezone, home FROM people WHERE id = ? AND active", person
    )
    return Person(**{**row, "role": Role(row["role"])}) if row else None


async def add_person(tx: Transaction, name: str, role: Role) -> int:
    person: int = await tx.value(
        "INSERT INTO people (name, role) VALUES (?, ?) RETURNING id", name, role
    )
    return person


async def find_account(db: Reader, envelope: Envelope) -> Account | None:
    address = envelope.address
    for user in (envelope.sender.id, *envelope.sender.aliases):
        if account := await account_at(db, (address.connector, address.instance, user)):
            return account
    return None


async def all_accounts(db: Reader) -> list[Account]:
    return list(map(to_account, await db.all("SELECT * FROM accounts ORDER BY person, id")))


async def accounts_of(db: Reader, person: int) -> list[Account]:
    return list(map(to_account, await db.all("SELECT * FROM accounts WHERE person = ?", person)))


async def account_at(db: Reader, key: tuple[str, str, str]) -> Account | None:
    row = await db.one(
        "SELECT * FROM accounts WHERE connector = ? AND instance = ? AND user = ?", *key
    )
    return to_account(row) if row else None


async def linked_from(db: Reader, account: int) -> list[Account]:
    """The accounts whose links this one confirmed, then those that they confirmed, and so on."""
    rows = await db.all(
        "WITH RECURSIVE chain (id) AS (SELECT id FROM accounts WHERE linked_by = ?"
        " UNION SELECT accounts.id FROM accounts JOIN chain ON linked_by = chain.id)"
        " SELECT accounts.* FROM accounts JOIN chain USING (id)",
        account,
    )
    return list(map(to_account, rows))


async def put_account(
    tx: Transaction,
    key: tuple[str, str, str],
    name: str,
    person: int,
    admitted_by: str,
    listed_as: str | None = None,
) -> Account:
    """Add the account (connector, instance, user), or hand it to another person."""
    before = await account_at(tx, key)
    if before and before.person != person:
        await undo_links_from(tx, before.id)
    (row,) = await tx.all(
        "INSERT INTO accounts (connector, instance, user, name, person, admitted_by, listed_as)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET person = excluded.person, admitted_by = excluded.admitted_by, linked_by = NULL,"
        " listed_as = coalesce(excluded.listed_as, listed_as) RETURNING *",
        *(*key, name, person, admitted_by, listed_as),
    )
    await tx.run("UPDATE people SET active = 1 WHERE id = ?", person)
    if person == OWNER_ID:  # Approving a code from before would make the owner a member.
        await tx.run("DELETE FROM pairings WHERE connector = ? AND instance = ? AND user = ?", *key)
    return to_account(row)


async def separate(tx: Transaction, account: Account) -> Account:
    """The account is a person of its own again, and gets in only if a setting lets it."""
    person = account.former or await add_person(tx, account.name, Role.MEMBER)
    await tx.run("UPDATE accounts SET former = NULL, apart = 0 WHERE id = ?", account.id)
    await forget_home(tx, account.person, account)
    removed = account.admitted_by == AdmittedBy.REMOVED
    way = AdmittedBy.REMOVED if removed else AdmittedBy.ALLOWLIST
    return await put_account(tx, account.key, account.name, person, way)


async def undo_links_from(tx: Transaction, account: int) -> None:
    """A link is worth no more than the account that confirmed it."""
    for row in await tx.all("SELECT * FROM accounts WHERE linked_by = ?", account):
        await separate(tx, to_account(row))


async def forget_home(tx: Transaction, person: int | None, account: Account) -> None:
    await tx.run("UPDATE people SET home = NULL WHERE id = ? AND home = ?", person, account.place)


async def remember_chat(tx: Transaction, account: Account, envelope: Envelope) -> None:
    """Note an account's name and its direct chat, for what answers no message."""
    place, name = str(replace(envelope.address, thread="")), envelope.sender.name
    if (
        envelope.direct
        and envelope.sender.authenticated  # Or what is sent there would join a guest's history.
        and not envelope.sender.operator
        and (account.place, account.name) != (place, name)
    ):
        await tx.run(
            "UPDATE accounts SET place = ?, name = ?, closed_place = NULL WHERE id = ?",
            *(place, name, account.id),
        )
        for row in await tx.all(  # Those of a bot that this one has replaced.
            "SELECT * FROM accounts WHERE person = ? AND connector = ? AND instance != ?",
            *(account.person, account.connector, account.instance),
        ):
            await forget_chat(tx, to_account(row))


async def forget_chat(tx: Transaction, account: Account) -> None:
    """An account's direct chat is no longer a way to reach its person."""
    if account.place:
        await tx.run("UPDATE accounts SET place = NULL WHERE id = ?", account.id)
        await tx.run(
            "UPDATE people SET home = NULL WHERE id = ? AND instr(home || '/', ?) = 1",
            *(account.person, f"{account.place}/"),
        )


async def close_chat(tx: Transaction, account: Account) -> None:
    """Until `reopen_chat`, nothing is delivered there: nor what was waiting."""
    await forget_chat(tx, account)
    await tx.run("UPDATE accounts SET closed_place = ? WHERE id = ?", account.place, account.id)
    await tx.run(
        "UPDATE outbox SET state = 'failed', error = ?"
        " WHERE state = 'waiting' AND instr(place || '/', ?) = 1",
        *(NO_ACCESS, f"{account.place}/"),
    )


async def reopen_chat(tx: Transaction, account: Account) -> None:
    await tx.run(
        "UPDATE accounts SET place = closed_place, closed_place = NULL WHERE id = ?", account.id
    )


async def home_of(db: Reader, person: int) -> str | None:
    """Where to reach someone: the chat that they chose, else their first direct one."""
    place: str | None = await db.value(
        "SELECT coalesce(home, (SELECT place FROM accounts WHERE person = people.id"
        " AND place IS NOT NULL ORDER BY admitted_by = ?, id))"
        " FROM people WHERE id = ? AND active",
        *(BY_API_KEY, person),
    )
    return place


def to_account(row: Row) -> Account:
    return Account(**{**row, "apart": bool(row["apart"])})
