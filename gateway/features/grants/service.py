"""Lists, gives and withdraws standing grants."""

from dataclasses import dataclass

from agent_core.core import Core
from agent_core.policy import parse_rule
from config.clock import Clock
from memory.db.database import Reader, Transaction
from memory.people.grants import Grant, all_grants, grant, grants_of, revoke
from memory.scopes import OWNER_ID, OWNER_SCOPE


@dataclass(frozen=True)
class Grants:
    """As one person may manage them, in one scope."""

    db: Reader
    clock: Clock
    person: int
    scope: str
    manages_all: bool = False
    """Whether they also see and revoke other people's, and those of other scopes."""

    @classmethod
    def by_owner(cls, core: Core) -> "Grants":
        """For the command line and the dashboard."""
        return cls(core.db, core.clock, OWNER_ID, OWNER_SCOPE, manages_all=True)

    async def listed(self) -> list[Grant]:
        if self.manages_all:
            return await all_grants(self.db)
        return await grants_of(self.db, self.person, self.scope)

    async def add(self, tx: Transaction, typed: str) -> str:
        """Returns the rule as it is stored."""
        rule = parse_rule(typed)
        await grant(tx, self.person, self.scope, [rule], self.clock.now())
        return rule

    async def revoke(self, tx: Transaction, named: str) -> str:
        """By id or by rule. Returns the rule."""
        if self.manages_all:
            return await revoke(tx, named)
        return await revoke(tx, named, self.person, self.scope)
