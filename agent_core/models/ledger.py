"""Records what each answer used, and adds it up."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from agent_core.models.prices import Prices, cost_of
from config.clock import Clock
from config.general import General
from config.settings import Config
from memory.db.database import Database, Reader, Transaction
from memory.journal.entries import Answer, Usage
from memory.journal.store import Appended, last_ending
from memory.usage import store
from memory.usage.store import Bill, Call, Counted, Spent
from memory.usage.tally import Tally

_SHOWN_SPENDERS = 5


@dataclass(frozen=True)
class Payer:
    purpose: str = "turn"
    person: int | None = None
    conversation: int | None = None
    background: bool = False
    """It follows a turn. It counts for the person and the job, but only the day's end stops it."""


@dataclass(frozen=True)
class Root:
    """The conversation for which another works."""

    conversation: int
    asked_at: float | None = None
    """When it handed the work over, if it did."""
    job: int | None = None


class Ledger:
    def __init__(self, config: Config, db: Database, clock: Clock) -> None:
        self._config = config
        self._db = db
        self._clock = clock
        self.root_of: Callable[[Reader, int], Awaitable[Root]] = _itself
        """Set by whoever starts subagents and jobs."""
        self.prices = Prices(config)
        self._pricing = asyncio.Lock()
        self._tally: Tally | None = None

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        """A turn's usage shares its answer's commit."""
        answer = appended.record.entry
        if isinstance(answer, Answer) and answer.model and answer.usage != Usage():
            payer = Payer("turn", appended.origin.person, appended.journal.conversation)
            await self._insert(tx, payer, answer.model, answer.usage)

    async def record(self, payer: Payer, model: str, usage: Usage) -> None:
        """For an answer that no journal holds."""
        async with self._db.write() as tx:
            await self._insert(tx, payer, model, usage)

    async def of_conversation(self, conversation: int) -> Spent:
        await self.price()
        return await store.spent_in(self._db, conversation)

    async def since(self, start: float, person: int | None = None) -> Spent:
        """Everyone's, or one person's. Call `price` first if the cost matters."""
        return await store.spent_since(self._db, start, person)

    async def spent_by(self, group: str, days: int) -> dict[str, Spent]:
        """By day, person, job, model or purpose."""
        await self.price()
        sums: dict[str, Spent] = {}
        for key, spent in (await store.spent_by(self._db, group, self.midnight(days - 1))).items():
            label = str(self.day(float(key)) if group == "day" else key)
            sums[label] = sums[label] + spent if label in sums else spent
        return sums

    async def tokens_today(self, purpose: str) -> float:
        return await store.tokens_for(self._db, purpose, self.midnight())

    def day(self, at: float) -> date:
        return datetime.fromtimestamp(at, self.zone).date()

    def midnight(self, days_ago: int = 0) -> float:
        day = self.day(self._clock.now()) - timedelta(days_ago)
        return datetime.combine(day, time(), self.zone).timestamp()

    @property
    def today(self) -> str:
        return str(self.day(self._clock.now()))

    async def bill(self, db: Reader, payer: Payer) -> Bill:
        if payer.conversation is None:
            return Bill(payer.person)
        root = await self.root_of(db, payer.conversation)
        if payer.background:
            return Bill(payer.person, root.job)
        before = await last_ending(db, root.conversation, root.asked_at)
        return Bill(payer.person, root.job, f"{root.conversation}:{before}")

    async def count_turn(self, turn: str) -> Counted:
        return await store.count_turn(self._db, turn)

    async def tally(self) -> Tally:
        if self._tally is None or self._tally.midnight != self.midnight():
            self._tally = Tally(self.midnight(1), self.midnight())
        tally = self._tally
        await tally.catch_up(self._db)
        return tally

    async def top_spenders(self) -> list[Bill]:
        """Today's members and jobs with the most tokens."""
        return await store.top_spenders(self._db, self.midnight(), _SHOWN_SPENDERS)

    async def price(self, *, only_recent: bool = False) -> None:
        """Fill in the missing costs. Prices are looked up only here, so a plain turn needs none."""
        async with self._pricing:
            if only_recent:
                models = dict((await self.tally()).unpriced)
            else:
                models = await store.unpriced_models(self._db)
            for model, latest in models.items():
                if await self.prices.rates(model, [latest]):
                    await self._price(model)

    async def _price(self, model: str) -> None:
        calls = await store.unpriced_calls(self._db, model)
        rates = await self.prices.rates(model, [call.at for call in calls]) or ()
        costs = (
            (call.id, cost_of(call.usage, rate)) for call, rate in zip(calls, rates, strict=False)
        )
        async with self._db.write() as tx:
            await store.set_costs(tx, costs)
        self._tally = None

    @property
    def zone(self) -> ZoneInfo | None:
        return self._config.read(General).zone

    async def _insert(self, tx: Transaction, payer: Payer, model: str, usage: Usage) -> None:
        bill = await self.bill(tx, payer)
        now = self._clock.now()
        await store.add(tx, Call(now, payer.conversation, payer.purpose, model, usage, bill))


async def _itself(db: Reader, conversation: int) -> Root:
    return Root(conversation)
