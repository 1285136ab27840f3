"""For hosts that sleep: when the gateway has nothing left to do, and when it next will."""

from __future__ import annotations

import asyncio
import math
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.app import Gateway

_LOOK_SECONDS = 0.1
_PLATFORM_PATIENCE_SECONDS = 60  # A platform that is down must not keep the host awake.
_TRY_AGAIN_SECONDS = 300


async def until_idle(gateway: Gateway, linger: float) -> None:
    """Return once nothing has happened for `linger` seconds."""
    clock, seen = gateway.clock, None
    worked = active = clock.now()
    while True:
        now, due = clock.now(), await _next_work(gateway)
        newest = await gateway.db.value("SELECT max(id) FROM inbox")
        if gateway.lanes.busy or newest != seen or (due is not None and due <= now):
            worked = active = now
        elif _waits_for_a_platform(gateway) and now - worked < _PLATFORM_PATIENCE_SECONDS:
            active = now
        elif now - active >= linger:
            return
        seen = newest
        await asyncio.sleep(_LOOK_SECONDS)


async def next_wake(gateway: Gateway) -> str | None:
    """In ISO 8601. None if only a message can bring more work."""
    when = await _next_work(gateway)
    if gateway.delivery.busy:
        when = min(math.inf if when is None else when, gateway.clock.now() + _TRY_AGAIN_SECONDS)
    if when is None:
        return None
    return datetime.fromtimestamp(math.ceil(max(when, gateway.clock.now())), UTC).isoformat()


async def _next_work(gateway: Gateway) -> float | None:
    times = [await feature.next_work() for feature in gateway.features]
    return min((when for when in times if when is not None), default=None)


def _waits_for_a_platform(gateway: Gateway) -> bool:
    states = {health.state for health in gateway.connectors.health.values()}
    return bool(gateway.delivery.busy or states & {"connecting", "reconnecting"})
