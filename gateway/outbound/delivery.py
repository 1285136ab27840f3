"""Delivers the outbox: in order within a chat, and for as long as it takes."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import structlog

from config.clock import Clock, backoff
from config.codec import decode, encode
from connectors.contract import (
    Attended,
    Connector,
    Kind,
    Part,
    RetryLater,
    Uncertain,
    Undeliverable,
)
from connectors.envelope import Address
from gateway.outbound.outbox import Reply
from gateway.outbound.pacing import Pacer
from gateway.outbound.previews import Previews
from gateway.outbound.splitting import marked_as_repeat, parts_of
from gateway.platforms.supervisor import Connectors
from gateway.workers import Workers
from memory.db.database import Database, Row, StorageError, Transaction

log = structlog.get_logger()
_LONGEST_WAIT = 20
# Each unconfirmed send may have shown, so these thin out: 12 in the first hour, then one an hour.
_LONGEST_WAIT_IN_DOUBT = 3600
_SPLIT_IN_A_THREAD_ABOVE = 4000


class Delivery:
    def __init__(
        self,
        db: Database,
        clock: Clock,
        connectors: Connectors,
        pacer: Pacer,
        previews: Previews,
        on_failure: Callable[[Transaction, str, str], Awaitable[None]],
    ) -> None:
        """`on_failure` gets the key of a reply that a platform refused for good, and the reason."""
        self.db, self.clock, self.connectors = db, clock, connectors
        self.pacer, self.previews = pacer, previews
        self._on_failure = on_failure
        self._workers = Workers(self._deliver_all, clock)
        self._nudges: dict[str, asyncio.Event] = {}
        self.early_failures: deque[tuple[str, str, str]] = deque(maxlen=100)
        """Place, message id and reason, for word of a failure that overtook its send's answer."""

    @property
    def busy(self) -> int:
        return self._workers.busy

    def wake(self, place: str) -> None:
        if nudge := self._nudges.get(place):
            nudge.set()
        self._workers.wake(place)

    async def wake_unfinished(self) -> None:
        for row in await self.db.all("SELECT DISTINCT place FROM outbox WHERE state = 'waiting'"):
            self._workers.wake(row["place"])

    def reopen(self, place: str) -> None:
        """Deliver to one place after `close`."""
        self._workers.closing = False
        self._workers.wake(place)

    async def close(self, grace: float) -> None:
        await self._workers.close(grace)

    async def undelivered(self, place: str, message_id: str, reason: str) -> None:
        """The platform took a message, and now says that it failed."""
        async with self.db.write() as tx:
            if row := await tx.one(
                "SELECT id, key FROM outbox_parts JOIN outbox ON id = outbox"
                " WHERE message_id = ? AND place = ? AND outbox.state != 'failed'",
                *(message_id, place),
            ):
                await self.give_up(tx, place, row, reason)
            else:
                self.early_failures.append((place, message_id, reason))

    async def give_up(self, tx: Transaction, place: str, row: Row, reason: str) -> None:
        log.error("reply undeliverable", place=place, reason=reason)
        await tx.run(
            "UPDATE outbox SET state = 'failed', error = ? WHERE id = ?", reason, row["id"]
        )
        await self._on_failure(tx, row["key"], reason)

    async def _deliver_all(self, place: str) -> None:
        address = Address.parse(place)
        connector = self.connectors.get(address.connector)
        if connector is None or connector.instance != address.instance:
            return  # It waits until that bot is configured again.
        while row := await self.db.one(
            "SELECT id, key, entry, body,"
            " EXISTS (SELECT 1 FROM outbox_parts WHERE outbox = id) AS split"
            " FROM outbox WHERE place = ? AND state = 'waiting' ORDER BY id LIMIT 1",
            place,
        ):
            self._nudges[place] = asyncio.Event()
            try:
                await _Sending(self, connector, address, row, self._nudges[place]).run()
            except _Away:
                return
            except _Rewritten:
                continue
            finally:
                del self._nudges[place]


class _Away(Exception):
    """Nobody is attached to the address. The connector says when somebody is."""


class _Rewritten(Exception):
    """Something in the reply was forgotten while it waited, so it must be read afresh."""


@dataclass
class _Sending:
    """One reply on its way."""

    delivery: Delivery
    connector: Connector
    address: Address
    row: Row
    nudge: asyncio.Event

    def __post_init__(self) -> None:
        self._capabilities = self.connector.capabilities(self.address)
        self._unstored: list[Part] = []

    async def run(self) -> None:
        self._check_attached()
        remaining = await self._remaining()
        try:
            for number, part, in_doubt in remaining:
                message_id = await self._send(number, part, in_doubt)
                await self._confirm(number, part, message_id)
                for place, failed, reason in self.delivery.early_failures:
                    if (place, failed) == (str(self.address), message_id):
                        raise Undeliverable(reason)
        except Undeliverable as error:
            async with self.delivery.db.write() as tx:
                await self.delivery.give_up(tx, str(self.address), self.row, str(error))
        if not remaining:
            await self.delivery.db.run(
                "UPDATE outbox SET state = 'sent', body = NULL WHERE id = ?", self.row["id"]
            )

    async def _remaining(self) -> list[tuple[int, Part, bool]]:
        if self.row["split"]:
            rows = await self.delivery.db.all(
                "SELECT * FROM outbox_parts WHERE outbox = ? AND state != 'sent' ORDER BY number",
                self.row["id"],
            )
            return [
                (r["number"], decode(Part, r["body"]), r["state"] == "unconfirmed") for r in rows
            ]
        reply = decode(Reply, self.row["body"])
        if reply.kind is Kind.NOTICE and not (self._capabilities.notices or reply.files):
            return []
        arguments = (reply, self.row["key"], self._capabilities)
        long = len(reply.markdown) > _SPLIT_IN_A_THREAD_ABOVE
        self._unstored = (
            await asyncio.to_thread(parts_of, *arguments) if long else parts_of(*arguments)
        )
        return [(number, part, False) for number, part in enumerate(self._unstored)]

    async def _send(self, number: int, part: Part, in_doubt: bool) -> str:
        waits, doubtful_waits = (
            backoff(longest=_LONGEST_WAIT),
            backoff(longest=_LONGEST_WAIT_IN_DOUBT),
        )
        while True:
            self._check_attached()
            try:
                async with self.delivery.pacer.turn(self.address, self._capabilities):
                    await self._begin(number, part)
                    return await self._attempt(number, part, in_doubt)
            except RetryLater as error:
                self._note(error)
                if not in_doubt:
                    async with self.delivery.db.write() as tx:
                        await self._set_state(tx, number, "waiting")
                await self.delivery.clock.sleep(error.after or next(waits))
            except Uncertain as error:
                self._note(error)
                in_doubt = True
                self.nudge.clear()
                await self.delivery.clock.wait(self.nudge, next(doubtful_waits))

    async def _attempt(self, number: int, part: Part, in_doubt: bool) -> str:
        await self._check_files(part)
        try:
            if (
                number == 0
                and self.row["entry"]
                and (shown := await self.delivery.previews.replace(self.address, part))
            ):
                return shown
            repeat = in_doubt and not self._capabilities.idempotent
            return await self.connector.send(
                self.address, marked_as_repeat(part) if repeat else part
            )
        except (RetryLater, Uncertain, Undeliverable, StorageError):
            raise
        except Exception as error:
            log.exception("connector fault while sending", connector=self.address.connector)
            raise Uncertain(f"The connector failed with {type(error).__name__}.") from error

    async def _check_files(self, part: Part) -> None:
        for file in part.files:
            try:
                size = (await asyncio.to_thread(Path(file.path).stat)).st_size
            except OSError as error:
                raise Undeliverable(f"Cannot read {file.name}: {error.strerror}.") from error
            if size > self._capabilities.max_file_bytes:
                raise Undeliverable(
                    f"{file.name} is over {self._capabilities.max_file_bytes:,} bytes."
                )

    async def _begin(self, number: int, part: Part) -> None:
        """Record that it may have left. The first attempt stores the parts, to save a commit."""
        async with self.delivery.db.write() as tx:
            if self._unstored:
                body = await tx.value("SELECT body FROM outbox WHERE id = ?", self.row["id"])
                if body != self.row["body"]:
                    raise _Rewritten
                await tx.run_many(
                    "INSERT INTO outbox_parts VALUES (?, ?, ?, NULL, ?)",
                    [
                        (self.row["id"], n, "waiting" if n else "unconfirmed", encode(each))
                        for n, each in enumerate(self._unstored)
                    ],
                )
            else:
                body = await self._set_state(tx, number, "unconfirmed")
                if body is None or decode(Part, body) != decode(Part, encode(part)):
                    raise _Rewritten
        self._unstored = []

    async def _set_state(self, tx: Transaction, number: int, state: str) -> str | None:
        body: str | None = await tx.value(
            "UPDATE outbox_parts SET state = ? WHERE outbox = ? AND number = ? RETURNING body",
            *(state, self.row["id"], number),
        )
        return body

    async def _confirm(self, number: int, part: Part, message_id: str) -> None:
        async with self.delivery.db.write() as tx:
            await tx.run(
                "UPDATE outbox_parts SET state = 'sent', message_id = ?, body = NULL"
                " WHERE outbox = ? AND number = ?",
                *(message_id, self.row["id"], number),
            )
            await tx.run(
                "DELETE FROM previews WHERE place = ? AND message_id = ?",
                str(self.address),
                message_id,
            )
            if part.last:
                await tx.run(
                    "UPDATE outbox SET state = 'sent', body = NULL"
                    " WHERE id = ? AND state = 'waiting'",
                    self.row["id"],
                )

    def _check_attached(self) -> None:
        if isinstance(self.connector, Attended) and not self.connector.attached(self.address):
            raise _Away

    def _note(self, error: Exception) -> None:
        log.warning("reply delayed", place=str(self.address), reason=str(error))
        self.delivery.connectors.note_error(self.address.connector, error)
