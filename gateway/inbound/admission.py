"""Turns what a platform knows (account, address) into what the agent knows (person, lane)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import structlog

from config.clock import backoff
from connectors.envelope import Address, Envelope, Reaction, Text
from connectors.terminal.seats import MAIN
from gateway.inbound.inbox import Arrival
from gateway.inbound.routing import route, unmark_personal_room
from gateway.people import Account, accounts_of, forget_chat, home_of, remember_chat
from memory.database import StorageError, Transaction
from memory.entries import Origin
from memory.scopes import OWNER_ID

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
_PERSONAL = "the number is the owner's own; see {0}_DEDICATED and {0}_ANSWER_FRIENDS"


class Admission:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def accept(self, *envelopes: Envelope) -> None:
        """Returns once they are on disk. On a full disk it waits, so nothing is acknowledged."""
        for attempt, wait in enumerate(backoff() if envelopes else ()):
            try:
                async with self._gateway.db.write() as tx:
                    for envelope in envelopes:
                        await self._receive(tx, self._with_slash(envelope))
            except StorageError as error:
                if not self._gateway.is_daemon:
                    raise
                if not attempt:
                    log.error("messages are on hold", reason=str(error))
                await self._gateway.clock.sleep(wait)
            else:
                return

    def _with_slash(self, envelope: Envelope) -> Envelope:
        """A command that was typed with the platform's own prefix, in its usual form."""
        body, connector = envelope.body, self._gateway.connectors.get(envelope.address.connector)
        if connector and isinstance(body, Text):
            prefix = connector.capabilities(envelope.address).command_prefix
            first = "".join(body.text.split(maxsplit=1)[:1]).lower()
            if first.startswith(prefix) and first[len(prefix) :] in self._gateway.commands.table:
                return replace(envelope, body=replace(body, text=body.text.replace(prefix, "/", 1)))
        return envelope

    async def _receive(self, tx: Transaction, envelope: Envelope) -> None:
        gateway, address = self._gateway, envelope.address
        account: Account | str = await gateway.access.admit(tx, envelope)
        if isinstance(account, Account) and self._is_meant_for_the_owner(envelope, account):
            account = _PERSONAL.format(address.connector.upper())
        for feature in gateway.features:
            account = await feature.screen(tx, envelope, account)
        if not isinstance(account, Account):
            await self._turn_away(tx, envelope, account)
            return
        place = await self._place_to_answer(tx, envelope, account)
        lane = await route(tx, envelope, account)
        arrival = Arrival(_origin(envelope, account, place), envelope.body, typed=True)
        if isinstance(envelope.body, Reaction):
            for feature in gateway.features:
                await feature.reacted(tx, arrival.origin, envelope.body.emoji)
            return
        if not envelope.addressed and not lane.direct:
            arrival = replace(
                arrival, aside=f"{envelope.sender.name} wrote to the group:", typed=False
            )
        command = gateway.commands.find(arrival)
        key = f"{address.connector}/{address.instance}/{envelope.key}"
        await gateway.inbox.put(tx, key, lane.id, arrival, urgent=bool(command and command.urgent))

    async def _place_to_answer(self, tx: Transaction, envelope: Envelope, account: Account) -> str:
        address = envelope.address
        if self._is_reachable(address):
            await remember_chat(tx, account, envelope)
            return str(address)
        for known in await accounts_of(tx, account.person):
            if known.place and not self._is_reachable(Address.parse(known.place)):
                await forget_chat(tx, known)
        last = MAIN if account.person == OWNER_ID else address
        return await home_of(tx, account.person) or str(last)

    def _is_meant_for_the_owner(self, envelope: Envelope, account: Account) -> bool:
        connector = self._gateway.connectors.get(envelope.address.connector)
        by_a_friend = envelope.direct and account.person != OWNER_ID
        return bool(by_a_friend and connector and connector.capabilities(envelope.address).personal)

    def _is_reachable(self, address: Address) -> bool:
        connector = self._gateway.connectors.get(address.connector)
        return connector is None or connector.capabilities(address).reachable

    async def _turn_away(self, tx: Transaction, envelope: Envelope, reason: str) -> None:
        address = envelope.address
        if not envelope.direct:
            await unmark_personal_room(tx, address)
        report = log.info if envelope.addressed else log.debug
        report(
            "message dropped",
            reason=str(reason),
            connector=address.connector,
            chat=address.chat,
            sender=envelope.sender.id,
        )


def _origin(envelope: Envelope, account: Account, place: str) -> Origin:
    session = envelope.session
    return Origin(
        account.person,
        account.id,
        envelope.sender.name,
        envelope.address.connector,
        place,
        envelope.message_id,
        session.directory,
        session.unattended,
        session.grants,
        session.model,
        session.patience,
    )
