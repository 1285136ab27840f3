"""Who has access, and who asks for it."""

from agent_core.core import Core
from gateway.control import tell_daemon
from gateway.features.pages import Action, Asked
from gateway.features.people import service
from gateway.inbound.access import platform_settings
from gateway.outbound.outbox import Outbox
from memory.scopes import Role


def actions(core: Core) -> dict[str, Action]:
    return PeoplePage(core).actions()


class PeoplePage:
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._home = core, core.db, core.config.home

    def actions(self) -> dict[str, Action]:
        return {"people": self._people, "person.change": self._change_person}

    async def _people(self, _: Asked) -> object:
        platforms = platform_settings(self._core.config.reloaded(), self._core.plugins)
        return {
            "known": await service.everyone(self._db, platforms),
            "asking": await service.asking(self._db, self._core.clock.now()),
        }

    async def _change_person(self, asked: Asked) -> None:
        clock, who = self._core.clock, str(asked["who"])
        async with self._db.write() as tx:
            match asked["change"]:
                case "approve":
                    await service.approve_code(tx, Outbox(clock), who, Role.MEMBER, clock.now())
                case "readmit":
                    await service.readmit(tx, who)
                case "remove":
                    await service.remove(tx, who)
                case "member" | "guest" as role:
                    await service.set_role(tx, who, Role(role))
        await tell_daemon(self._home)
