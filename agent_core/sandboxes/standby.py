"""Keeps the next command's supervisor started, since Python takes longer to start than a shell."""

import asyncio
import contextlib
from collections.abc import Sequence

from agent_core.confinement.service import SUPERVISOR, Launch
from agent_core.sandboxes.contract import Backend, Channel

IDLE_SECONDS = 600


class Standby:
    """For one backend. It costs nothing before the first command, nor long after the last."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._ready: Channel | None = None
        self._waiting: asyncio.Task[None] | None = None
        self._leaving = asyncio.Event()

    async def open(self, launch: Launch, argv: Sequence[str]) -> Channel:
        channel, self._ready = self._ready, None
        order = launch.order(argv)
        if channel:
            self._leaving.set()
            with contextlib.suppress(ConnectionError):  # Someone has ended it.
                await channel.write(order)
                return channel
            await channel.aclose()
        channel = await self._backend.open(SUPERVISOR)
        await channel.write(order)
        return channel

    def prepare(self) -> None:
        """Call it when a command has ended, so that the two do not compete."""
        if self._waiting is None or self._waiting.done():
            self._leaving.clear()
            self._waiting = asyncio.create_task(self._wait())

    async def aclose(self) -> None:
        self._leaving.set()
        if self._waiting:
            await self._waiting

    async def _wait(self) -> None:
        with contextlib.suppress(OSError):  # The next command meets the same, and says so.
            self._ready = await self._backend.open(SUPERVISOR)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._leaving.wait(), IDLE_SECONDS)
        channel, self._ready = self._ready, None
        if channel:
            await channel.aclose()
