"""Whether a skill suits this system and this turn's tools."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from agent_core.core import Core
from agent_core.loop.toolbox import Toolbox
from agent_core.skills.settings import SkillSettings
from agent_core.turn import Turn
from config.settings import Config
from memory.journal.entries import Origin
from memory.journal.store import Journal
from memory.scopes import OWNER_SCOPE, SHARED_SCOPE, Role
from memory.skills.format import SYSTEMS
from memory.skills.revisions import Revision
from memory.skills.store import BUNDLED

_SYSTEM = SYSTEMS.get(sys.platform, sys.platform)


@dataclass(frozen=True)
class Conditions:
    config: Config
    toolbox: Toolbox

    @classmethod
    async def of(cls, turn: Turn) -> "Conditions":
        return cls(turn.core.config, await Toolbox.of(turn))

    @classmethod
    async def outside_a_turn(cls, core: Core, scope: str) -> "Conditions":
        """As a new conversation in this scope would find them."""
        role = Role.OWNER if scope in (OWNER_SCOPE, SHARED_SCOPE) else Role.MEMBER
        return await cls.of(Turn(core, Journal(core.journals, 0, scope), Origin(), role))

    async def active(self, skills: Sequence[Revision]) -> list[Revision]:
        return await asyncio.to_thread(lambda: [s for s in skills if not self.obstacle(s)])

    def obstacle(self, skill: Revision) -> str:
        """Why it is not offered, or nothing. It may search the PATH."""
        lists = skill.card.lists
        if reason := unusable(self.config, skill):
            return reason
        if not lists:
            return ""
        if _SYSTEM not in lists.get("platforms", [_SYSTEM]):
            return f"It is for {', '.join(lists['platforms'])}."
        offered = {*self.toolbox.tools, *(toolset.name for toolset in self.toolbox.toolsets)}
        for key in ("fallback-for-tools", "fallback-for-toolsets"):
            if better := offered.intersection(lists.get(key, ())):
                return f"It stands in for {', '.join(sorted(better))}, which is available."
        tools = (*lists.get("requires-tools", ()), *lists.get("requires-toolsets", ()))
        missing = [name for name in tools if name not in offered]
        missing += [n for n in lists.get("requires-env", ()) if not self.config.variable(n)]
        missing += [n for n in lists.get("requires-programs", ()) if not self._installed(n)]
        if (any_of := lists.get("requires-any-program")) and not any(map(self._installed, any_of)):
            missing.append(" or ".join(any_of))
        return f"It needs {', '.join(missing)}." if missing else ""

    def _installed(self, program: str) -> bool:
        return bool(shutil.which(program, path=self.config.environ.get("PATH", os.defpath)))


def unusable(config: Config, skill: Revision) -> str:
    """Why it cannot be used even when it is asked for by name, or nothing."""
    settings = config.read(SkillSettings)
    if skill.name in settings.disabled or (skill.scope == BUNDLED and not settings.bundled):
        return "The settings switch it off."
    return skill.card.error
