"""Whether the gateway runs, and how its connectors fare."""

from agent_core.core import Core
from gateway.control import daemon_status
from gateway.features.pages import Action, Asked
from memory.queues.backlog import pending_questions
from memory.scopes import OWNER_ID, OWNER_SCOPE


def actions(core: Core) -> dict[str, Action]:
    return HealthPage(core).actions()


class HealthPage:
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._home = core, core.db, core.config.home

    def actions(self) -> dict[str, Action]:
        return {"health": self._health}

    async def _health(self, _: Asked) -> object:
        models = self._core.models
        return {
            "daemon": await daemon_status(self._home),
            "model": models.choices.get(OWNER_SCOPE) or models.configured,
            "approvals": len(await pending_questions(self._db, OWNER_ID)),
        }
