"""Lets a burst of lanes start a few at a time.

All at once, 500 lanes would all reach the model late. A few at a time, the first answers leave
while the last lanes still wait, which the platform's rate limit would make them do anyway.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

_AT_A_TIME = 3
_LONGEST_SECONDS = 0.1  # A lane that fetches a file must not hold up the rest.


class BurstLimit:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_A_TIME)

    @contextlib.asynccontextmanager
    async def enter(self) -> AsyncIterator[Callable[[], None]]:
        """Gives a function to call once the next lane may start."""
        await self._places.acquire()

        def let_next_start() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._places.release()

        timer = asyncio.get_running_loop().call_later(_LONGEST_SECONDS, let_next_start)
        try:
            yield let_next_start
        finally:
            let_next_start()
