"""Runs each lane that has work: one at a time within a lane, also across processes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from config.errors import KeryxError
from config.locks import NumberedLocks
from gateway.inbound.routing import find_lane
from gateway.sessions.burst_limit import BurstLimit
from gateway.sessions.conversations import current_conversation
from gateway.sessions.lane_work import LaneWork
from gateway.workers import Workers
from memory.journal import Journal

if TYPE_CHECKING:
    from gateway.app import Gateway

_LOCK_POLL_SECONDS = 0.1


class Lanes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._queued = Workers(self._work_queue, gateway.clock)
        self._urgent = Workers(self._work_urgent, gateway.clock)
        self._in_process: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._across_processes = NumberedLocks(gateway.config.home.run / "lanes.lock")
        self._burst_limit = BurstLimit()
        self._alarms: dict[int, asyncio.Task[None]] = {}
        self._carried: set[int] = set()

    @property
    def busy(self) -> int:
        return self._queued.busy + self._urgent.busy

    @property
    def draining(self) -> bool:
        return self._queued.closing

    def wake(self, lane: int, urgent: bool = False) -> None:
        (self._urgent if urgent else self._queued).wake(lane)

    def wake_at(self, lane: int, when: float) -> None:
        async def ring() -> None:
            await self._gateway.clock.sleep(when - self._gateway.clock.now())
            self.wake(lane)

        self._alarms[lane] = asyncio.create_task(ring())

    @contextlib.asynccontextmanager
    async def interrupted(self, lane: int) -> AsyncIterator[Journal]:
        """Halt a lane and hold its journal. It carries on from whatever that then says."""
        async with self._held(lane, pushing_in=True):
            try:
                if (found := await find_lane(self._gateway.db, lane)) is None:
                    raise KeryxError("That conversation no longer exists.")
                yield await current_conversation(self._gateway.core, found)
            finally:
                self.wake(lane)

    async def close(self, grace: float) -> None:
        await asyncio.gather(self._queued.close(grace), self._urgent.close(grace))
        for alarm in self._alarms.values():
            alarm.cancel()
        self._across_processes.close()

    async def _work_queue(self, lane: int) -> None:
        async with self._held(lane), self._burst_limit.enter() as pass_on:
            if alarm := self._alarms.pop(lane, None):
                alarm.cancel()
            # A turn that this process had to put down, as on a full disk, is no crash.
            inherited = lane not in self._carried
            self._carried.add(lane)
            await LaneWork(self._gateway, lane, pass_on).work_queue(inherited=inherited)
            self._carried.discard(lane)

    async def _work_urgent(self, lane: int) -> None:
        await LaneWork(self._gateway, lane).work_urgent()

    @contextlib.asynccontextmanager
    async def _held(self, lane: int, *, pushing_in: bool = False) -> AsyncIterator[None]:
        lock = self._in_process.setdefault(lane, asyncio.Lock())
        while pushing_in and lock.locked():
            await self._queued.cancel(lane)
            await asyncio.sleep(0.001)
        async with lock:
            while not self._across_processes.acquire(lane):  # noqa: ASYNC110
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            try:
                yield
            finally:
                self._across_processes.release(lane)
