"""Everything that a lane must handle is stored here first, once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from config.clock import Clock
from config.codec import decode, encode
from connectors.envelope import Body, Choice, Text
from memory.db.database import Database, Transaction
from memory.journal.entries import Context, Origin

_BATCH = 100


@dataclass(frozen=True)
class Arrival:
    origin: Origin
    body: Body
    aside: str | None = None
    """With this label it joins the history and starts no turn."""
    typed: bool = False
    """A person wrote it to us, so it may be a command. A job's or a webhook's text never is."""
    context: tuple[Context, ...] = ()
    taint: str | None = None

    @property
    def words(self) -> str:
        """What was typed or chosen."""
        if isinstance(self.body, Choice):
            return self.body.value
        return self.body.text if isinstance(self.body, Text) else ""


@dataclass(frozen=True)
class Waiting:
    id: int
    at: float
    arrival: Arrival


class KnownCommands(Protocol):
    """Tells chat commands from messages."""

    def menu(self) -> dict[str, str]: ...

    def is_command(self, arrival: Arrival) -> bool: ...

    def is_urgent(self, arrival: Arrival) -> bool: ...


class Inbox:
    def __init__(
        self,
        db: Database,
        clock: Clock,
        wake: Callable[[int, bool], None],
        only: Collection[str] | None = None,
    ) -> None:
        """With `only`, messages from other connectors are left to the daemon."""
        self._db = db
        self._clock = clock
        self._wake = wake
        self._only = only

    async def put(
        self, tx: Transaction, key: str, lane: int, arrival: Arrival, *, urgent: bool = False
    ) -> bool:
        """Store it unless this key has been seen, and say whether it is new."""
        stored = await tx.value(
            "INSERT INTO inbox (key, lane, urgent, connector, at, body) VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING RETURNING id",
            *(key, lane, urgent, arrival.origin.platform, self._clock.now(), encode(arrival)),
        )
        if stored:
            tx.after_commit(lambda: self._wake(lane, urgent))
        return stored is not None

    async def waiting(self, lane: int, *, urgent: bool = False) -> list[Waiting]:
        rows = await self._db.all(
            "SELECT id, at, connector, body FROM inbox"
            " WHERE lane = ? AND body IS NOT NULL AND urgent = ? ORDER BY id LIMIT ?",
            *(lane, urgent, _BATCH),
        )
        return [
            Waiting(row["id"], row["at"], decode(Arrival, row["body"]))
            for row in rows
            if self._only is None or not row["connector"] or row["connector"] in self._only
        ]

    async def handled(self, tx: Transaction, *items: Waiting) -> None:
        await tx.run_many(
            "UPDATE inbox SET body = NULL WHERE id = ?", [(item.id,) for item in items]
        )

    async def wake_unfinished(self) -> None:
        """Take up whatever is stored and not done, whoever stored it."""
        rows = await self._db.all(
            "SELECT lane, urgent FROM inbox WHERE body IS NOT NULL UNION"
            " SELECT lane, 0 FROM conversations WHERE turn_open AND lane IS NOT NULL"
        )
        for row in rows:
            self._wake(row["lane"], bool(row["urgent"]))
