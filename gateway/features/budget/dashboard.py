"""Tokens and cost in the last 30 days."""

from dataclasses import asdict
from functools import partial

from agent_core.core import Core
from agent_core.models.ledger import Ledger
from gateway.features.pages import Action, Asked

_DAYS = 30


def actions(core: Core) -> dict[str, Action]:
    return {"usage": partial(_usage, core.models.ledger)}


async def _usage(ledger: Ledger, _: Asked) -> object:
    report: dict[str, object] = {
        "days": [str(ledger.day(ledger.midnight(ago))) for ago in reversed(range(_DAYS))]
    }
    for group in ("day", "model", "purpose", "person"):
        sums = await ledger.spent_by(group, _DAYS)
        report[group] = {name: asdict(s) | {"dollars": s.dollars} for name, s in sums.items()}
    return report
