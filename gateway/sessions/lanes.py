"""Runs each lane that has work: one at a time within a lane, also across processes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Protocol
from weakref import WeakValueDictionary

from agent_core.core import Core
from config.errors import KeryxError
from config.locks import NumberedLocks
from gateway.sessions.burst_limit import BurstLimit
from gateway.sessions.conversations import current_conversation
from gateway.workers import Workers
from memory.journal.store import Journal
from memory.queues.lanes import find_lane

_LOCK_POLL_SECONDS = 0.1


class Work(Protocol):
    async def work_queue(
        self, lane: int, let_next_start: Callable[[], None], *, inherited: bool
    ) -> None: ...

    async def work_urgent(self, lane: int) -> None: ...


class Lanes:
    """Until it is given its work it wakes nothing, and what is stored waits for the daemon."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._work: Work | None = None
        self._queued = Workers(self._work_queue, core.clock)
        self._urgent = Workers(self._work_urgent, core.clock)
        self._in_process: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._across_processes = NumberedLocks(core.config.home.run / "lanes.lock")
        self._burst_limit = BurstLimit()
        self._alarms: dict[int, asyncio.Task[None]] = {}
        self._started_here: set[int] = set()

    @property
    def busy(self) -> int:
        return self._queued.busy + self._urgent.busy

    @property
    def draining(self) -> bool:
        return self._queued.closing

    def work_with(self, work: Work | None) -> None:
        self._work = work

    def wake(self, lane: int, urgent: bool = False) -> None:
        if self._work is None:
            return
        (self._urgent if urgent else self._queued).wake(lane)

    def wake_at(self, lane: int, when: float) -> None:
        async def ring() -> None:
            await self._core.clock.sleep(when - self._core.clock.now())
            self.wake(lane)

        self._alarms[lane] = asyncio.create_task(ring())

    @contextlib.asynccontextmanager
    async def interrupted(self, lane: int) -> AsyncIterator[Journal]:
        """Halt a lane and hold its journal. It carries on from whatever that then says."""
        async with self._held(lane, interrupt=True):
            try:
                if (found := await find_lane(self._core.db, lane)) is None:
                    raise KeryxError("That conversation no longer exists.")
                yield await current_conversation(self._core, found)
            finally:
                self.wake(lane)

    async def drain(self, grace: float) -> None:
        await asyncio.gather(self._queued.close(grace), self._urgent.close(grace))
        for alarm in self._alarms.values():
            alarm.cancel()

    async def aclose(self) -> None:
        self._across_processes.close()

    async def _work_queue(self, lane: int) -> None:
        async with self._held(lane), self._burst_limit.enter() as let_next_start:
            if alarm := self._alarms.pop(lane, None):
                alarm.cancel()
            # A turn that this process had to put down, as on a full disk, is no crash.
            inherited = lane not in self._started_here
            self._started_here.add(lane)
            assert self._work
            await self._work.work_queue(lane, let_next_start, inherited=inherited)
            self._started_here.discard(lane)

    async def _work_urgent(self, lane: int) -> None:
        assert self._work
        await self._work.work_urgent(lane)

    @contextlib.asynccontextmanager
    async def _held(self, lane: int, *, interrupt: bool = False) -> AsyncIterator[None]:
        lock = self._in_process.setdefault(lane, asyncio.Lock())
        while interrupt and lock.locked():
            await self._queued.cancel(lane)
            await asyncio.sleep(0.001)
        async with lock:
            while not self._across_processes.acquire(lane):  # noqa: ASYNC110
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            try:
                yield
            finally:
                self._across_processes.release(lane)
