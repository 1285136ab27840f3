"""A reply belongs to a person: if nobody is at the screen that it is for, it goes to their chat."""

import asyncio
from dataclasses import replace

from config.codec import decode
from config.translation import _
from connectors.contract import Attended, Kind
from connectors.envelope import Address
from connectors.terminal.seats import DASHBOARD, NAME
from gateway.features.host import Host
from gateway.features.timers import keep_time
from gateway.outbound.outbox import Reply
from memory.db.database import Reader
from memory.people.accounts import accounts_of, direct_chats
from memory.queues.outbox import WaitingReply, replies_waiting_on, withdraw_reply
from memory.scopes import OWNER_ID

GRACE_SECONDS = 10
"""Enough for a page to reload."""


async def portable_replies(db: Reader) -> list[WaitingReply]:
    """Those that wait for a screen, and that the owner may as well read somewhere else."""
    return [
        waiting
        for waiting in await replies_waiting_on(db, NAME)
        if waiting.place == str(DASHBOARD) or decode(Reply, waiting.body).portable
    ]


def _translatable(reply: Reply) -> Reply:
    """What was stored for a terminal is in English. `recognised` could alter a reminder's text."""
    heading = _("Reminder: {text}")
    if reply.portable and reply.markdown.startswith(start := heading.format(text="")):
        return replace(reply, markdown=heading.format(text=reply.markdown[len(start) :]))
    return reply


class Forwarding:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.changed = asyncio.Event()

    async def serve(self) -> None:
        await keep_time(self._host.clock, self.changed, self.forward, self._next_due)

    async def _next_due(self) -> float | None:
        now, times = self._host.clock.now(), []
        for waiting, place in await self._routes(self._host.db):
            due = waiting.at + GRACE_SECONDS
            times.append(due if due > now or self._is_up(place) else now + GRACE_SECONDS)
        return min(times, default=None)

    async def forward(self) -> None:
        host = self._host
        if not await self._ready(host.db):
            return
        async with host.db.write() as tx:
            for waiting, place in await self._ready(tx):
                # Its buttons have their code already.
                reply = replace(decode(Reply, waiting.body), reply_to=None, revision=None)
                await withdraw_reply(tx, waiting.key)
                await host.outbox.post(
                    tx,
                    place,
                    _translatable(reply),
                    key=waiting.key,
                    entry=waiting.entry,
                    taint=waiting.taint,
                    unprompted=reply.unprompted,
                )

    async def _ready(self, db: Reader) -> list[tuple[WaitingReply, str]]:
        routes, now = await self._routes(db), self._host.clock.now()
        return [(w, to) for w, to in routes if w.at + GRACE_SECONDS <= now and self._is_up(to)]

    async def _routes(self, db: Reader) -> list[tuple[WaitingReply, str]]:
        """Each with the first chat that suits it. With none, it waits for a screen."""
        if not (replies := await portable_replies(db)):
            return []
        chats, routes = await direct_chats(db, OWNER_ID), []
        apart = {account.place for account in await accounts_of(db, OWNER_ID) if account.apart}
        for waiting in replies:
            reply = decode(Reply, waiting.body)
            # An answer belongs to a conversation, which an account that is kept apart has left.
            allowed = (place for place in chats if reply.portable or place not in apart)
            if place := next((place for place in allowed if self._takes(place, reply)), None):
                routes.append((waiting, place))
        return routes

    def _takes(self, place: str, reply: Reply) -> bool:
        """An API key's chat has no reader between requests, and mail would drop a notice."""
        address, connectors = Address.parse(place), self._host.connectors
        connector = connectors.get(address.connector)
        if connector is None or connector.instance != address.instance:
            return False
        if address.connector in connectors.stopped or isinstance(connector, Attended):
            return False
        can = connector.capabilities(address)
        return can.reachable and (can.notices or reply.kind is not Kind.NOTICE or bool(reply.files))

    def _is_up(self, place: str) -> bool:
        """In a chat that is down it would only be out of the screen's reach too."""
        return self._host.connectors.health[Address.parse(place).connector].state == "connected"
