"""The store of `usage`: one row for each call of a model."""

import asyncio
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from config.translation import _, number
from memory.db.database import Reader, Transaction
from memory.journal.entries import Usage
from memory.scopes import OWNER_ID

_SUMS = """count(*) AS calls, coalesce(sum(input_tokens), 0) AS input_tokens,
    coalesce(sum(output_tokens), 0) AS output_tokens,
    coalesce(sum(cached_tokens), 0) AS cached_tokens,
    total(cost) AS cost, count(*) - count(cost) AS unpriced"""
_TOKENS_OF_A_CALL = 20_000
"""What a picture or a transcription of unknown price counts as."""
# A ChatGPT plan bills no token, but it does run out.
_COUNTED = f"""total(cost), total(input_tokens + output_tokens),
    total(iif(input_tokens + output_tokens, input_tokens + output_tokens, {_TOKENS_OF_A_CALL}))
    FILTER (WHERE cost IS NULL OR model GLOB 'chatgpt:*')"""
_LABELS = {
    "day": "CAST(at / 900 AS INTEGER) * 900",  # Every time zone's midnight is on a quarter-hour.
    "person": "coalesce((SELECT name || ' (' || id || ')' FROM people WHERE id = person),"
    " 'a removed person (' || person || ')', 'Keryx itself, or an erased person')",
    "job": "(SELECT coalesce(c.title, l.key, 'conversation ' || c.id) FROM conversations c"
    " LEFT JOIN lanes l ON l.id = c.lane WHERE c.id = usage.conversation AND c.kind = 'job')",
    "model": "model",
    "purpose": "purpose",
}
GROUPS = tuple(_LABELS)


@dataclass(frozen=True)
class Bill:
    """What a call counts towards, besides the day."""

    person: int | None = None
    job: int | None = None
    turn: str | None = None


@dataclass(frozen=True)
class Counted:
    dollars: float = 0
    tokens: float = 0
    unpriced_tokens: float = 0

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(
            self.dollars + other.dollars,
            self.tokens + other.tokens,
            self.unpriced_tokens + other.unpriced_tokens,
        )


@dataclass(frozen=True)
class Group:
    """The calls that are alike in its first five fields."""

    person: int | None
    job: int | None
    purpose: str
    model: str
    is_today: bool
    latest_unpriced: float | None
    counted: Counted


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
            return _("unknown")
        digits = 4 if 0 < self.cost < 0.1 else 2
        known = "$" + number(self.cost, f",.{digits}f")
        return known + " + " + _("unknown") if self.unpriced else known

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Call:
    at: float
    conversation: int | None
    purpose: str
    model: str
    usage: Usage
    bill: Bill


@dataclass(frozen=True)
class Unpriced:
    id: int
    at: float
    usage: Usage


async def add(tx: Transaction, call: Call) -> None:
    usage, bill = call.usage, call.bill
    await tx.write_row(
        "INSERT INTO usage VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(call.at, bill.person, call.conversation, call.purpose, call.model),
        *(usage.input_tokens, usage.output_tokens, usage.cached_tokens),
        *(usage.cache_write_tokens, usage.cost, bill.turn, bill.job, usage.hour_write_tokens),
    )


async def spent_in(db: Reader, conversation: int) -> Spent:
    return await _sum(db, "conversation = ?", conversation)


async def spent_since(db: Reader, start: float, person: int | None) -> Spent:
    return await _sum(db, "at >= ?1 AND (?2 IS NULL OR person = ?2)", start, person)


async def _sum(db: Reader, where: str, *values: object) -> Spent:
    (row,) = await db.all(f"SELECT {_SUMS} FROM usage WHERE {where}", *values)
    return Spent(*row)


async def spent_by(db: Reader, group: str, start: float) -> dict[str | int, Spent]:
    """By one of `GROUPS`. For "day", each key is the start of a quarter-hour."""
    rows = await db.all(
        f"SELECT {_LABELS[group]} AS label, {_SUMS} FROM usage WHERE at >= ?"
        " GROUP BY 1 HAVING label IS NOT NULL ORDER BY 1",
        start,
    )
    return {label: Spent(*sums) for label, *sums in rows}


async def tokens_for(db: Reader, purpose: str, start: float) -> float:
    tokens: float = await db.value(
        "SELECT total(input_tokens + output_tokens) FROM usage WHERE at >= ? AND purpose = ?",
        *(start, purpose),
    )
    return tokens


async def count_turn(db: Reader, turn: str) -> Counted:
    (row,) = await db.all(f"SELECT {_COUNTED} FROM usage WHERE turn = ?", turn)
    return Counted(*row)


async def last_call(db: Reader) -> int:
    return await db.value("SELECT max(id) FROM usage") or 0


async def groups(db: Reader, ids: tuple[int, int], start: float, midnight: float) -> list[Group]:
    """Of the calls since `start`, after the first id and up to the second."""
    index = "NOT INDEXED" if ids[0] else "INDEXED BY usage_by_time"
    rows = await db.all(
        "SELECT person, job, purpose, model, at >= ?4, max(at) FILTER (WHERE cost IS NULL),"
        f" {_COUNTED} FROM usage {index} WHERE id > ?1 AND id <= ?2 AND at >= ?3"
        " GROUP BY 1, 2, 3, 4, 5",
        *(*ids, start, midnight),
    )
    return [
        Group(person, job, purpose, model, bool(today), latest, Counted(*sums))
        for person, job, purpose, model, today, latest, *sums in rows
    ]


async def top_spenders(db: Reader, start: float, limit: int) -> list[Bill]:
    """The members, then the jobs, with the most tokens."""
    bills = []
    for column, after in (("person", OWNER_ID), ("job", 0)):
        rows = await db.all(
            f"SELECT {column} FROM usage WHERE at >= ? AND {column} > ? GROUP BY 1"
            " ORDER BY total(input_tokens + output_tokens) DESC LIMIT ?",
            *(start, after, limit),
        )
        bills += [Bill(**row) for row in rows]
    return bills


async def unpriced_models(db: Reader) -> dict[str, float]:
    """Each with the time of its latest call that has no cost."""
    rows = await db.all(
        "SELECT model, max(at) AS latest FROM usage INDEXED BY usage_unpriced"
        " WHERE cost IS NULL GROUP BY model"
    )
    return {row["model"]: row["latest"] for row in rows}


async def unpriced_calls(db: Reader, model: str) -> list[Unpriced]:
    rows = await db.all(
        "SELECT id, at, input_tokens, output_tokens, cached_tokens, cache_write_tokens, cost,"
        " hour_write_tokens FROM usage WHERE cost IS NULL AND model = ?",
        model,
    )
    return await asyncio.to_thread(  # There may be a year of them.
        lambda: [Unpriced(call, at, Usage(*tokens)) for call, at, *tokens in rows]
    )


async def set_costs(tx: Transaction, costs: Iterable[tuple[int, float]]) -> None:
    """Pairs of a call's id and its cost. They are drawn in the database's thread."""
    await tx.run_many("UPDATE usage SET cost = ?2 WHERE id = ?1", costs)


async def anonymise(tx: Transaction, person: int, scope: str) -> None:
    """Their calls still count towards the totals."""
    await tx.run("UPDATE usage SET person = NULL WHERE person = ?", person)
