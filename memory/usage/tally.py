"""A day's usage, in memory. Budgets ask for it several times a turn, and a busy day is long."""

import asyncio
from collections import defaultdict

from memory.db.database import Reader
from memory.usage import store
from memory.usage.store import Counted


class Tally:
    """It reads each call once, so it is out of date when calls get their prices."""

    def __init__(self, day_before: float, midnight: float) -> None:
        self._day_before, self.midnight = day_before, midnight
        self.unpriced: dict[str, float] = {}
        """As `store.unpriced_models`, since the day before: a turn may have begun then."""
        self._sums: dict[tuple[object, object], dict[str, Counted]] = defaultdict(dict)
        self._last_call = 0
        self._reading = asyncio.Lock()

    async def catch_up(self, db: Reader) -> None:
        async with self._reading:
            last = await store.last_call(db)
            if last > self._last_call:
                ids = (self._last_call, last)
                for group in await store.groups(db, ids, self._day_before, self.midnight):
                    self._add(group)
                self._last_call = last

    def count(self, *, person: object, job: object, without: str | None) -> Counted:
        """Everyone's, or one person's, or one job's. `without` names a purpose."""
        sums = self._sums.get((person, job), {})
        return sum((sums[purpose] for purpose in sums if purpose != without), Counted())

    def _add(self, group: store.Group) -> None:
        if (at := group.latest_unpriced) is not None:
            self.unpriced[group.model] = max(at, self.unpriced.get(group.model, at))
        if group.is_today:
            for whose in {(None, None), (group.person, None), (None, group.job)}:
                sums = self._sums[whose]
                sums[group.purpose] = sums.get(group.purpose, Counted()) + group.counted
