"""/undo and /diff, and the checkpoints of what outlasts its call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_core.turn import Turn
from config.plugins import Plugin, lazy
from gateway.checkpoints.following import Following
from gateway.command import Invocation, command
from gateway.feature import Feature
from memory.entries import TurnEnded

if TYPE_CHECKING:
    from gateway.gateway import Gateway


@command("diff")
async def diff(call: Invocation) -> str:
    """Show what the last turn did to files; also N, a checkpoint, or list"""
    return str(await lazy("gateway.checkpoints.chat:show")(call))


class Changes(Feature):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(diff)
        self._following = gateway.core.shared(Following)

    async def before_change(self, turn: Turn, paths: Sequence[str]) -> None:
        self._following.note_running(turn)

    async def after_change(self, turn: Turn, paths: Sequence[str]) -> None:
        await self._following.follow_new(turn, paths)

    async def turn_ended(self, turn: Turn, ending: TurnEnded) -> None:
        await self._following.turn_ended(turn)


PLUGIN = Plugin("/diff, and checkpoints of background processes", Changes)
