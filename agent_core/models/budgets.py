"""Bounds what a turn, a job, a member and a day may spend, and says when one nears its end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from agent_core.models.contract import ModelError
from agent_core.models.ledger import Ledger, Payer
from agent_core.models.settings import UsageSettings
from config.settings import Config
from config.translation import _, number
from memory.db.database import Database, Transaction
from memory.scopes import OWNER_ID
from memory.usage.budget_changes import ALL, Changes, changes_on, save_change
from memory.usage.store import Bill, Counted

PAUSED = _("Paused")
"""Opens the message of a budget that has stopped something, which is fit for anyone to read."""
WARNING_SHARE = 0.8
TOKENS_PER_DOLLAR = 1_000_000
"""Where no price is known."""
BULK = "compress"
"""The purpose of the operator's own bulk work, which only a day's budget that they set bounds."""
_DEAREST_PRICE = 600
"""Dollars for a million tokens, which no published price exceeds."""


class Kind(StrEnum):
    DAY = "day"
    MEMBER = "member"
    JOB = "job"
    TURN = "turn"


class Unit(StrEnum):
    DOLLARS = "dollars"
    TOKENS = "tokens"

    def spell(self, amount: float) -> str:
        if self is Unit.TOKENS:
            return _("{amount:,.0f} tokens").format(amount=amount)
        spec = "g" if amount < 0.01 else ",.0f" if f"{amount:.2f}".endswith(".00") else ",.2f"
        return "$" + number(amount, spec)


_SETTINGS = {
    Kind.DAY: "daily",
    Kind.MEMBER: "person_daily",
    Kind.JOB: "job_daily",
    Kind.TURN: "turn",
}
_WHOSE = {Kind.DAY: _("everyone"), Kind.MEMBER: _("one person"), Kind.JOB: _("one job")}


class CapReached(ModelError):
    """A budget is spent. Background work should try again tomorrow."""


@dataclass(frozen=True)
class Budget:
    kind: Kind
    subject: int | str | None
    """The person, the job or the turn."""
    unit: Unit
    limit: float
    used: float
    counted: Counted

    @property
    def share(self) -> float:
        return round(self.used / self.limit, 9) if self.limit else float("inf")

    @property
    def in_tokens(self) -> bool:
        """Nothing that it counts has a price."""
        return self.unit is Unit.DOLLARS and self.used > 0 and not self.counted.dollars

    @property
    def setting(self) -> str:
        return f"usage.{_SETTINGS[self.kind]}_{self.unit}"

    def spell(self, amount: float) -> str:
        if self.in_tokens:
            return Unit.TOKENS.spell(amount * TOKENS_PER_DOLLAR)
        return self.unit.spell(amount)


@dataclass(frozen=True)
class Alert:
    budget: Budget
    stopped: Payer | None = None
    """With none, it is only near its end."""


class Budgets:
    def __init__(self, config: Config, db: Database, ledger: Ledger) -> None:
        self._config, self._db, self._ledger = config, db, ledger
        self.listeners: list[Callable[[Alert], Awaitable[None]]] = []
        """Each hears of an alert every time that it holds."""

    async def check(self, payer: Payer, *, leeway: float = 1) -> None:
        """Raises `CapReached` if a call for this payer must not start."""
        if payer.purpose == BULK and not self._day_is_set:
            return
        bill = Bill() if payer.background else await self._ledger.bill(self._db, payer)
        await self.check_bill(bill, payer, leeway=leeway)

    async def check_bill(self, bill: Bill, payer: Payer, *, leeway: float = 1) -> None:
        budgets = await self.of(bill, roughly=True)
        if spent := next((budget for budget in budgets if budget.share >= leeway), None):
            await self._alert(Alert(spent, payer))
            raise _refusal(spent)
        await self._warn(budgets)

    async def review(self, payer: Payer) -> None:
        """After a turn, whose last answer no check has counted."""
        await self._warn(await self.of(await self._ledger.bill(self._db, payer), roughly=True))

    async def of(self, bill: Bill, *, roughly: bool = False) -> list[Budget]:
        """Those that a call counts towards. `roughly` spares a look-up of prices where it can."""
        subjects: dict[Kind, int | str | None] = {
            Kind.DAY: None,
            Kind.MEMBER: None if bill.person == OWNER_ID else bill.person,
            Kind.JOB: bill.job,
            Kind.TURN: bill.turn,
        }
        subjects = {kind: s for kind, s in subjects.items() if s or kind is Kind.DAY}
        if roughly:
            budgets = await self._measure(subjects)
            if not any(map(self._price_matters, budgets)):
                return budgets
        await self._ledger.price(only_recent=True)
        return await self._measure(subjects)

    async def limits(self, kind: Kind, subject: int | str | None = None) -> dict[Unit, float]:
        return self._limits(kind, subject, await self._changes())

    async def change(
        self, tx: Transaction, kind: Kind, subject: int | None, unit: Unit, amount: float
    ) -> None:
        """Until midnight. With no subject, for every job or member."""
        await save_change(tx, self._ledger.today, kind, subject, unit, amount)

    @cached_property
    def _day_is_set(self) -> bool:
        return (
            not self._config.found(UsageSettings)
            .keys()
            .isdisjoint(("daily_dollars", "daily_tokens"))
        )

    async def _changes(self) -> Changes:
        return await changes_on(self._db, self._ledger.today)

    def _limits(self, kind: Kind, subject: object, changes: Changes) -> dict[Unit, float]:
        settings, limits = self._config.read(UsageSettings), {}
        for unit in Unit:
            usual = changes.get((kind, ALL, unit), getattr(settings, f"{_SETTINGS[kind]}_{unit}"))
            if (limit := changes.get((kind, subject, unit), usual)) is not None:
                limits[unit] = limit
        return limits

    async def _measure(self, subjects: dict[Kind, int | str | None]) -> list[Budget]:
        changes, budgets = await self._changes(), []
        for kind, subject in subjects.items():
            counted, limits = await self._count(kind, subject), self._limits(kind, subject, changes)
            # A cap on tokens, where one is set, is the owner's own measure for unknown prices.
            unpriced = 0 if Unit.TOKENS in limits else counted.unpriced_tokens / TOKENS_PER_DOLLAR
            used = {Unit.DOLLARS: counted.dollars + unpriced, Unit.TOKENS: counted.tokens}
            budgets += [Budget(kind, subject, u, n, used[u], counted) for u, n in limits.items()]
        return budgets

    async def _count(self, kind: Kind, subject: int | str | None) -> Counted:
        if kind is Kind.TURN:
            return await self._ledger.count_turn(str(subject))
        return (await self._ledger.tally()).count(
            person=subject if kind is Kind.MEMBER else None,
            job=subject if kind is Kind.JOB else None,
            without=None if self._day_is_set else BULK,
        )

    def _price_matters(self, budget: Budget) -> bool:
        """Whether the tokens that have no price yet could bring it near its end."""
        own = self._config.read(UsageSettings).prices.values()
        dearest = max([_DEAREST_PRICE, *(rate or 0 for price in own for _, rate in price)])
        at_most = budget.counted.dollars + budget.counted.unpriced_tokens * dearest / 1_000_000
        near = budget.unit is Unit.DOLLARS and at_most >= WARNING_SHARE * budget.limit
        return near and budget.counted.unpriced_tokens > 0

    async def _warn(self, budgets: list[Budget]) -> None:
        for budget in budgets:
            if WARNING_SHARE <= budget.share < 1:
                await self._alert(Alert(budget))

    async def _alert(self, alert: Alert) -> None:
        for listener in self.listeners:
            await listener(alert)


def _refusal(budget: Budget) -> CapReached:
    limit = budget.spell(budget.limit)
    fix = _("The owner can raise it with /budget, or for good with `{setting}`.")
    cause = _("{paused} until midnight: today's budget of {limit} for {whose} is used up.")
    if budget.kind is Kind.TURN:
        cause = _("{paused}: the budget of {limit} for one turn is used up.")
    return CapReached(
        cause.format(paused=PAUSED, limit=limit, whose=_WHOSE.get(budget.kind)),
        fix=fix.format(setting=budget.setting),
    )
