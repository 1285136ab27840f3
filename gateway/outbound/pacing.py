"""Keeps writes under each platform's rate limits.

A rate of N is N slots. A write holds one, which rests from when the write ends: however late a
request leaves, the platform never sees more than N in its own window.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

from config.clock import Clock
from connectors.contract import Capabilities, Rate
from connectors.envelope import Address

_SWEEP_ABOVE = 1000
_LONGEST_HOLD_SECONDS = 5  # A write that hangs must not stop the other chats.


class Pacer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._slots: dict[tuple[str, str | None, Rate], _Slots] = {}

    @contextlib.asynccontextmanager
    async def turn(self, address: Address, capabilities: Capabilities) -> AsyncIterator[None]:
        """Enter when it is this write's turn."""
        async with contextlib.AsyncExitStack() as stack:
            for slots in self._limiting(address, capabilities):
                await stack.enter_async_context(slots.hold())
            yield

    def spare(self, address: Address, capabilities: Capabilities) -> bool:
        """Take a turn for something dispensable, if that leaves half the rate to answers."""
        limits = self._limiting(address, capabilities)
        if any(slots.ready <= slots.rate.count / 2 for slots in limits):
            return False
        for slots in limits:
            slots.use_at_once()
        return True

    def _limiting(self, address: Address, capabilities: Capabilities) -> list["_Slots"]:
        if len(self._slots) > _SWEEP_ABOVE:
            self._slots = {
                key: slots
                for key, slots in self._slots.items()
                if key[1] is None or slots.ready < slots.rate.count
            }
        rates = {address.chat: capabilities.chat_rate, None: capabilities.overall_rate}
        keys = [(address.connector, chat, rate) for chat, rate in rates.items() if rate]
        for key in keys:
            if key not in self._slots:
                self._slots[key] = _Slots(key[2], self._clock)
        return [self._slots[key] for key in keys]


class _Slots:
    def __init__(self, rate: Rate, clock: Clock) -> None:
        self.rate = rate
        self._clock = clock
        self._unheld = asyncio.Semaphore(rate.count)
        self._rested_at = deque([clock.steady()] * rate.count)

    @property
    def ready(self) -> int:
        now = self._clock.steady()
        return sum(rested_at <= now for rested_at in self._rested_at)

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        await self._unheld.acquire()
        wait = max(0, self._rested_at.popleft() - self._clock.steady())

        def release() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._rest()
                self._unheld.release()

        timer = asyncio.get_running_loop().call_later(wait + _LONGEST_HOLD_SECONDS, release)
        try:
            if wait:
                await self._clock.sleep(wait)
            yield
        finally:
            release()

    def use_at_once(self) -> None:
        self._rested_at.popleft()
        self._rest()

    def _rest(self) -> None:
        self._rested_at.append(self._clock.steady() + self.rate.seconds)
