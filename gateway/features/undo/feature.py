"""Joins /diff, and the checkpoints of background processes, to the gateway."""

from collections.abc import Sequence

from agent_core.turn import Turn
from config.plugins import Plugin, lazy
from gateway.features.commands import Invocation, command
from gateway.features.contract import Feature
from gateway.features.host import Host
from gateway.features.undo.processes import ProcessWatcher
from memory.journal.entries import TurnEnded


@command("diff")
async def diff(call: Invocation) -> str:
    """Show what the last turn did to files; also N, a checkpoint, or list"""
    return str(await lazy("gateway.features.undo.chat:show")(call))


class FileChanges(Feature):
    def __init__(self, host: Host) -> None:
        super().__init__(diff)
        self._processes = host.core.shared(ProcessWatcher)

    async def before_change(self, turn: Turn, paths: Sequence[str]) -> None:
        self._processes.note_running(turn)

    async def after_change(self, turn: Turn, paths: Sequence[str]) -> None:
        await self._processes.follow_new(turn, paths)

    async def turn_ended(self, turn: Turn, ending: TurnEnded) -> None:
        await self._processes.turn_ended(turn)


PLUGIN = Plugin("/diff, and checkpoints of background processes", FileChanges)
