"""Which lane a message joins, and so which conversation and whose records."""

from dataclasses import dataclass, replace

from connectors.envelope import Address, Envelope
from gateway.people import Account
from memory.db.database import Reader, Row, Transaction
from memory.scopes import OWNER_ID, OWNER_SCOPE, person_scope, room_scope


@dataclass(frozen=True)
class Lane:
    id: int
    key: str
    """Its kind, a colon, and whatever tells it from others of that kind."""
    scope: str
    direct: bool
    conversation: int | None

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]


async def route(tx: Transaction, envelope: Envelope, account: Account) -> Lane:
    if not envelope.direct:
        return await _group_lane(tx, envelope.address, account)
    if envelope.session.side:
        key = f"side:{account.person}:{envelope.session.side}"
    else:
        key = direct_key(account.person, envelope.address, account)
    return await open_lane(tx, key, person_scope(account.person), direct=True)


def direct_key(person: int, address: Address | None = None, account: Account | None = None) -> str:
    """A person's direct chats share a lane, but for threads and accounts that are kept apart."""
    if address and address.thread:
        return f"thread:{person}:{address}"
    return f"direct:{person}:{account.id if account and account.apart else ''}"


def room_place(address: Address) -> str:
    """A group's threads have conversations of their own, and share its records."""
    return str(replace(address, thread=""))


async def open_lane(tx: Transaction, key: str, scope: str, *, direct: bool) -> Lane:
    (row,) = await tx.all("SELECT * FROM lanes WHERE key = ?", key) or await tx.all(
        "INSERT INTO lanes (key, scope, direct) VALUES (?, ?, ?) RETURNING *", key, scope, direct
    )
    return _to_lane(row)


async def find_lane(db: Reader, lane: int) -> Lane | None:
    row = await db.one("SELECT * FROM lanes WHERE id = ?", lane)
    return _to_lane(row) if row else None


async def unmark_personal_room(tx: Transaction, address: Address) -> None:
    await tx.run("UPDATE rooms SET personal = 0 WHERE place = ? AND personal", room_place(address))


async def _group_lane(tx: Transaction, address: Address, account: Account) -> Lane:
    place = room_place(address)
    (room,) = await tx.all("SELECT * FROM rooms WHERE place = ?", place) or await tx.all(
        "INSERT INTO rooms (place) VALUES (?) RETURNING *", place
    )
    if room["personal"] and account.person == OWNER_ID:
        return await open_lane(tx, direct_key(OWNER_ID, address), OWNER_SCOPE, direct=True)
    if room["personal"]:
        await unmark_personal_room(tx, address)
    return await open_lane(tx, f"room:{address}", room_scope(room["id"]), direct=False)


def _to_lane(row: Row) -> Lane:
    return Lane(**{**row, "direct": bool(row["direct"])})
