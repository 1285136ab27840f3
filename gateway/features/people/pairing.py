"""A stranger gets a code, and nothing else, until the owner approves it."""

import structlog

from config.errors import KeryxError
from config.plugins import Plugin
from connectors.envelope import Envelope, Text
from connectors.markdown import escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import HostedFeature
from gateway.features.people.codes import as_code, new_code
from gateway.inbound.access import Refusal
from gateway.outbound.outbox import Outbox, Reply
from memory.db.database import Reader, Transaction
from memory.people.accounts import Account, AdmittedBy, account_at, put_account, separate
from memory.people.people import add_person
from memory.scopes import OWNER_ID, Role

log = structlog.get_logger()
PAIRING_SECONDS = 3600
PAIRINGS_A_PLATFORM = 20
_NAME_CHARACTERS = 64


async def asking(db: Reader, now: float) -> list[dict[str, str]]:
    """The `code`, `name` and `account` of everyone whose code still holds."""
    rows = await db.all(
        "SELECT code, name, connector || ':' || user AS account FROM pairings WHERE at > ?",
        now - PAIRING_SECONDS,
    )
    return list(map(dict, rows))


async def approve_code(tx: Transaction, outbox: Outbox, typed: str, role: Role, now: float) -> str:
    """Let in whoever was given this code, and say who that is."""
    row = await tx.one(
        "DELETE FROM pairings WHERE code = ? AND at > ? RETURNING *",
        as_code(typed),
        now - PAIRING_SECONDS,
    )
    if row is None:
        raise KeryxError(
            "That code is unknown, used or expired.", fix="Have them write again for a new one."
        )
    key = (row["connector"], row["instance"], row["user"])
    account = await account_at(tx, key)
    if account and account.admitted_by == AdmittedBy.LINK:  # Its person is not approved with it.
        account = await separate(tx, account)
    known = account.person if account and account.person != OWNER_ID else None
    person = OWNER_ID if role is Role.OWNER else known or await add_person(tx, row["name"], role)
    await tx.run("UPDATE people SET role = ? WHERE id = ?", role, person)
    await put_account(tx, key, row["name"], person, AdmittedBy.APPROVAL)
    await outbox.post(tx, row["place"], Reply("You are in. What can I do for you?"))
    return f"{row['name']} ({row['connector']}:{row['user']}) now has the role {role}."


@command("pair", role=Role.OWNER)
async def pair(call: Invocation) -> str | None:
    """Let in the person who was given this code"""
    if not call.argument:
        return "Send /pair and the code that I gave them."
    host = call.host
    async with call.settle(None) as tx:
        said = await approve_code(tx, host.outbox, call.argument, Role.MEMBER, host.clock.now())
        await call.answer(tx, escape_markdown(said))
    return None


class Pairing(HostedFeature):
    commands = (pair,)

    async def screen(
        self, tx: Transaction, envelope: Envelope, verdict: Account | str
    ) -> Account | str:
        connector = self._host.connectors.get(envelope.address.connector)
        if (
            verdict is Refusal.STRANGER
            and envelope.direct
            and isinstance(envelope.body, Text)
            and connector
            and connector.capabilities(envelope.address).pairing
        ):
            await self._offer_code(tx, envelope)
        return verdict

    async def _offer_code(self, tx: Transaction, envelope: Envelope) -> None:
        """One message for each stranger an hour, and only so many strangers at a time."""
        address, sender, now = envelope.address, envelope.sender, self._host.clock.now()
        await tx.run("DELETE FROM pairings WHERE at <= ?", now - PAIRING_SECONDS)
        waiting = await tx.value(
            "SELECT count(*) FROM pairings WHERE connector = ?", address.connector
        )
        code = waiting < PAIRINGS_A_PLATFORM and await tx.value(
            "INSERT OR IGNORE INTO pairings VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING code",
            *(new_code(), address.connector, address.instance, sender.id),
            *(sender.name[:_NAME_CHARACTERS], str(address), now),
        )
        if code:
            log.info("pairing code offered", connector=address.connector, sender=sender.id)
            text = (
                f"I don't know you yet. Within an hour, my owner can let you in with "
                f"`keryx people approve {code}`, or by sending me `/pair {code}`."
            )
            await self._host.outbox.post(tx, str(address), Reply(text))


PLUGIN = Plugin("Pairing codes for strangers", Pairing)
