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
from memory.scopes import OWNER_ID

SUMS = """count(*) AS calls, coalesce(sum(input_tokens), 0) AS input_tokens,
    coalesce(sum(output_tokens), 0) AS output_tokens,
    coalesce(sum(cached_tokens), 0) AS cached_tokens,
    total(cost) AS cost, count(*) - count(cost) AS unpriced"""
_TOKENS_OF_A_CALL = 20_000
"""What a picture or a transcription of unknown price counts as."""
# A ChatGPT plan bills no token, but it does run out.
_COUNTED = f"""total(cost), total(input_tokens + output_tokens),
    total(iif(input_tokens + output_tokens, input_tokens + output_tokens, {_TOKENS_OF_A_CALL}))
    FILTER (WHERE cost IS NULL OR model GLOB 'chatgpt:*')"""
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


@dataclass(frozen=True)
class Bill:
    """What a call counts towards, besides the day."""

    person: int | None = None
    job: int | None = None
    turn: str | None = None


@dataclass(frozen=True)
class Counted:
    dollars: float
    tokens: float
    unpriced_tokens: float


@dataclass(frozen=True)
class Spent:
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float
    """US dollars, of the calls whose price is known."""
    unpriced: int

    @property
    def dollars(self) -> str:
        if self.unpriced and not self.cost:
            return "unknown"
        digits = 4 if 0 < self.cost < 0.1 else 2
        return f"${self.cost:,.{digits}f}" + " + unknown" * bool(self.unpriced)


class Ledger:
    def __init__(self, config: Config, db: Database, clock: Clock) -> None:
        self._config = config
        self._db = db
        self._clock = clock
        self.root_of: Callable[[Reader, int], Awaitable[Root]] = _itself
        """Set by whoever starts subagents and jobs."""
        self.prices = Prices(config)
        self._pricing = asyncio.Lock()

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
        return await self._sum("conversation = ?", conversation)

    async def since(self, start: float, person: int | None = None) -> Spent:
        """Everyone's, or one person's. Call `price` first if the cost matters."""
        return await self._sum("at >= ?1 AND (?2 IS NULL OR person = ?2)", start, person)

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
        (row,) = await self._db.all(f"SELECT {_COUNTED} FROM usage WHERE turn = ?", turn)
        return Counted(*row)

    async def count_today(self, *, person: object, job: object, without: str | None) -> Counted:
        """Everyone's, or one person's or job's. `without` names a purpose."""
        (row,) = await self._db.all(
            f"SELECT {_COUNTED} FROM usage WHERE at >= ?1 AND (?2 IS NULL OR person = ?2)"
            " AND (?3 IS NULL OR job = ?3) AND purpose IS NOT ?4",
            *(self.midnight(), person, job, without),
        )
        return Counted(*row)

    async def top_spenders(self) -> list[Bill]:
        """Today's members and jobs with the most tokens."""
        bills = []
        for column, after in (("person", OWNER_ID), ("job", 0)):
            rows = await self._db.all(
                f"SELECT {column} FROM usage WHERE at >= ? AND {column} > ? GROUP BY 1"
                " ORDER BY total(input_tokens + output_tokens) DESC LIMIT ?",
                *(self.midnight(), after, _SHOWN_SPENDERS),
            )
            bills += [Bill(**row) for row in rows]
        return bills

    async def price(self, since: float = 0) -> None:
        """Fill in the missing costs. Prices are looked up only here, so a plain turn needs none."""
        async with self._pricing:
            # With a start, the index by time spares a look at all that never got a price.
            index = "usage_by_time" if since else "usage_unpriced"
            for model, latest in await self._db.all(
                f"SELECT model, max(at) FROM usage INDEXED BY {index}"
                " WHERE cost IS NULL AND at >= ? GROUP BY model",
                since,
            ):
                if await self.prices.rates(model, [latest]):
                    await self._price(model)

    async def _price(self, model: str) -> None:
        rows = await self._db.all(
            "SELECT id, at, input_tokens, output_tokens, cached_tokens, cache_write_tokens"
            " FROM usage WHERE cost IS NULL AND model = ?",
            model,
        )
        rates = await self.prices.rates(model, [row["at"] for row in rows]) or ()
        costs = (
            (cost_of(Usage(*tokens), rate), row)
            for (row, _, *tokens), rate in zip(rows, rates, strict=False)
        )
        async with self._db.write() as tx:  # The costs are worked out in the database's thread.
            await tx.run_many("UPDATE usage SET cost = ? WHERE id = ?", costs)

    @property
    def zone(self) -> ZoneInfo | None:
        return self._config.read(General).zone

    async def _sum(self, where: str, *values: object) -> Spent:
        (row,) = await self._db.all(f"SELECT {SUMS} FROM usage WHERE {where}", *values)
        return Spent(*row)

    async def _insert(self, tx: Transaction, payer: Payer, model: str, usage: Usage) -> None:
        bill = await self.bill(tx, payer)
        await tx.run(
            "INSERT INTO usage VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._clock.now(), payer.person, payer.conversation, payer.purpose, model),
            *(usage.input_tokens, usage.output_tokens, usage.cached_tokens),
            *(usage.cache_write_tokens, usage.cost, bill.turn, bill.job),
        )


async def _itself(db: Reader, conversation: int) -> Root:
    return Root(conversation)
