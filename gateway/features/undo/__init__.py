"""/undo and /diff, and the checkpoints of what outlasts its call."""

from collections.abc import Sequence

from agent_core.turn import Turn
from config.plugins import Plugin, lazy
from gateway.features.commands import Invocation, command
from gateway.features.contract import Feature
from gateway.features.host import Host
from gateway.features.undo.following import Following
from memory.journal.entries import TurnEnded


@command("diff")
async def diff(call: Invocation) -> str:
    """Show what the last turn did to files; also N, a checkpoint, or list"""
    return str(await lazy("gateway.features.undo.chat:show")(call))


class Changes(Feature):
    def __init__(self, host: Host) -> None:
        super().__init__(diff)
        self._following = host.core.shared(Following)

    async def before_change(self, turn: Turn, paths: Sequence[str]) -> None:
        self._following.note_running(turn)

    async def after_change(self, turn: Turn, paths: Sequence[str]) -> None:
        await self._following.follow_new(turn, paths)

    async def turn_ended(self, turn: Turn, ending: TurnEnded) -> None:
        await self._following.turn_ended(turn)


PLUGIN = Plugin("/diff, and checkpoints of background processes", Changes)
