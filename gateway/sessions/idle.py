"""For hosts that sleep: when the gateway has nothing left to do, and when it next will."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from config.clock import Clock
from gateway.outbound.delivery import Delivery
from gateway.platforms.supervisor import Connectors
from gateway.sessions.lanes import Lanes
from memory.db.database import Database
from memory.queues.inbox import newest_message

_LOOK_SECONDS = 0.1
_WAIT_FOR_A_PLATFORM_SECONDS = 60  # A platform that is down must not keep the host awake.
_TRY_AGAIN_SECONDS = 300


@dataclass(frozen=True)
class Idle:
    db: Database
    clock: Clock
    connectors: Connectors
    lanes: Lanes
    delivery: Delivery
    next_work: Callable[[], Awaitable[float | None]]

    async def wait(self, linger: float) -> None:
        """Return once nothing has happened for `linger` seconds."""
        seen = None
        worked = active = self.clock.now()
        while True:
            now, due = self.clock.now(), await self.next_work()
            newest = await newest_message(self.db)
            if self.lanes.busy or newest != seen or (due is not None and due <= now):
                worked = active = now
            elif self._waits_for_a_platform and now - worked < _WAIT_FOR_A_PLATFORM_SECONDS:
                active = now
            elif now - active >= linger:
                return
            seen = newest
            await asyncio.sleep(_LOOK_SECONDS)

    async def next_wake(self) -> str | None:
        """In ISO 8601. None if only a message can bring more work."""
        when = await self.next_work()
        if self.delivery.busy:
            when = min(math.inf if when is None else when, self.clock.now() + _TRY_AGAIN_SECONDS)
        if when is None:
            return None
        return datetime.fromtimestamp(math.ceil(max(when, self.clock.now())), UTC).isoformat()

    @property
    def _waits_for_a_platform(self) -> bool:
        states = {health.state for health in self.connectors.health.values()}
        return bool(self.delivery.busy or states & {"connecting", "reconnecting"})
