"""The approvals that wait for the owner, and everyone's standing grants."""

from dataclasses import asdict

from agent_core.core import Core
from gateway.features.grants.service import Grants
from gateway.features.pages import Action, Asked
from gateway.sessions.approvals import visible
from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID


def actions(core: Core) -> dict[str, Action]:
    return ApprovalsPage(core).actions()


class ApprovalsPage:
    def __init__(self, core: Core) -> None:
        self._db, self._grants = core.db, Grants.by_owner(core)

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
        return {"waiting": waiting, "grants": list(map(asdict, await self._grants.listed()))}

    async def _revoke(self, asked: Asked) -> None:
        async with self._db.write() as tx:
            await self._grants.revoke(tx, str(asked["id"]))
