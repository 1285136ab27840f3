"""The approvals that wait for the owner, and everyone's standing grants."""

from dataclasses import asdict

from agent_core.core import Core
from gateway.features.pages import Action, Asked
from gateway.sessions.approvals import visible
from memory.people.grants import revoke
from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID


def actions(core: Core) -> dict[str, Action]:
    return ApprovalsPage(core).actions()


class ApprovalsPage:
    def __init__(self, core: Core) -> None:
        self._db = core.db

    def actions(self) -> dict[str, Action]:
        return {"approvals": self._approvals, "grant.revoke": self._revoke}

    async def _approvals(self, _: Asked) -> object:
        waiting = [
            {
                **asdict(pending.question),
                "id": pending.id,
                "preview": visible(pending.question.preview),
            }
            for pending in await pending_questions(self._db, OWNER_ID)
        ]
        grants = await self._db.all(
            "SELECT grants.id, rule, scope, at, name FROM grants JOIN people ON people.id = person"
        )
        return {"waiting": waiting, "grants": list(map(dict, grants))}

    async def _revoke(self, asked: Asked) -> None:
        async with self._db.write() as tx:
            await revoke(tx, str(asked["id"]))
