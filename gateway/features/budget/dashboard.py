"""Tokens and cost in the last 30 days."""

from dataclasses import asdict

from agent_core.core import Core
from agent_core.models.report import spent_by
from gateway.features.pages import Action, Asked

_DAYS = 30


def actions(core: Core) -> dict[str, Action]:
    return UsagePage(core).actions()


class UsagePage:
    def __init__(self, core: Core) -> None:
        self._core, self._db = core, core.db

    def actions(self) -> dict[str, Action]:
        return {"usage": self._usage}

    async def _usage(self, _: Asked) -> object:
        ledger = self._core.models.ledger
        report: dict[str, object] = {
            "days": [str(ledger.day(ledger.midnight(ago))) for ago in reversed(range(_DAYS))]
        }
        for group in ("day", "model", "purpose", "person"):
            sums = await spent_by(self._db, ledger, group, _DAYS)
            report[group] = {name: asdict(s) | {"dollars": s.dollars} for name, s in sums.items()}
        return report
