"""The owner's changes to who has access."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from config.errors import KeryxError
from connectors.contract import PlatformSettings
from gateway.inbound.access import with_access
from memory.db.database import Reader, Transaction
from memory.people.accounts import (
    Account,
    AdmittedBy,
    account_at,
    account_known_as,
    all_accounts,
    link_account,
    lock_out_person,
    put_account,
    separate,
)
from memory.people.people import all_people, people_called, save_role
from memory.scopes import OWNER_ID, Role

_SEE_LIST = "`keryx people list` shows who is known."


@dataclass(frozen=True)
class _Listed:
    person: int | None
    name: str
    role: str
    account: str
    through: str
    access: bool = True


async def everyone(
    db: Reader, platforms: Mapping[str, PlatformSettings]
) -> list[dict[str, object]]:
    """A row for each account, and for each id in the settings that has not written yet."""
    people = await all_people(db)
    listed, known = [], set[str]()
    accounts = await all_accounts(db)
    let_in = with_access(accounts, platforms)
    for account in accounts:
        person, label = people[account.person], f"{account.connector}:{account.user}"
        name, access = account.name or person.name, account.id in let_in
        listed.append(_Listed(person.id, name, person.role, label, account.admitted_by, access))
        known |= {label, f"{account.connector}:{account.listed_as or account.user}"}
    listed += (item for item in _in_settings(platforms) if item.account not in known)
    return list(map(asdict, listed))


def _in_settings(platforms: Mapping[str, PlatformSettings]) -> Iterator[_Listed]:
    for platform, settings in platforms.items():
        entries = dict.fromkeys(settings.allowed_users, (Role.MEMBER, AdmittedBy.ALLOWLIST))
        if settings.owner:
            entries[settings.owner] = (Role.OWNER, AdmittedBy.OWNER_SETTING)
        if settings.allow_all_users:
            entries["*"] = (Role.GUEST, AdmittedBy.PUBLIC)
        for user, (role, through) in entries.items():
            yield _Listed(None, "", role, f"{platform}:{user}", through)


async def account_named(db: Reader, name: str) -> Account:
    connector, _, user = name.partition(":")
    account = await account_known_as(db, connector, user)
    if account is None:
        raise KeryxError(f"No account {name} has written to Keryx.", fix=_SEE_LIST)
    return account


async def person_named(db: Reader, name: str) -> int:
    """By number, by `platform:id`, or by a name that only one person has."""
    if ":" in name:
        return (await account_named(db, name)).person
    if name.lower() == Role.OWNER:
        return OWNER_ID
    # A number is never read as a name, since anyone can call themselves "2".
    if name.isdecimal():
        found = [person for person in await all_people(db) if str(person) == name]
    else:
        found = [person.id for person in await people_called(db, name)]
    if len(found) != 1:
        raise KeryxError(
            f"“{name}” names {len(found)} people.", fix=f"Use a number or platform:id; {_SEE_LIST}"
        )
    return found[0]


async def set_role(tx: Transaction, person: int, role: Role) -> None:
    if person == OWNER_ID or role is Role.OWNER:
        raise KeryxError(
            "There is exactly one owner.", fix="To make an account the owner's, link it to `owner`."
        )
    await save_role(tx, person, role)


async def readmit(tx: Transaction, account: Account) -> None:
    await put_account(tx, account.key, account.name, account.person, AdmittedBy.APPROVAL)


async def link(
    tx: Transaction, key: tuple[str, str, str], name: str, person: int, by: int | None = None
) -> None:
    """Records kept under the account's former person stay theirs, so the link can be undone.

    `by` is the account that confirmed it, unless the operator did.
    """
    before = await account_at(tx, key)
    former = before.person if before else None
    if former == person:
        raise KeryxError("Those accounts are linked already.")
    if former == OWNER_ID:
        raise KeryxError(
            "That account is the owner's.",
            fix="Ask for the code there, and send it from the other.",
        )
    await link_account(tx, key, name, person, by)


def require_linked(account: Account) -> None:
    if account.admitted_by not in (AdmittedBy.LINK, AdmittedBy.APPROVAL, AdmittedBy.SOLE_ENTRY):
        raise KeryxError(
            f"That account was not linked: it gets in through the {account.admitted_by}."
        )


async def unlink(tx: Transaction, account: Account) -> None:
    """The links that it confirmed are undone with it."""
    require_linked(account)
    await separate(tx, account)


async def remove(tx: Transaction, person: int) -> None:
    await lock_out_person(tx, person)
