"""Keeps a checkpoint open for as long as a process that its call left running.

Files alone do not show who changed them. So once the turn is over, a change counts as surely the
turn's only if the process ends soon: a server runs on while the person edits.
"""

import asyncio
from collections.abc import Container, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from agent_core.checkpoints.service import Checkpoints, Watching
from agent_core.core import Core
from agent_core.sandboxes.command import Running
from agent_core.tools.background import Background
from agent_core.turn import Turn

SOON_SECONDS = 60


@dataclass(frozen=True)
class _Followed:
    running: Running
    watching: Watching
    turn: tuple[int, int]
    conversation: int


class ProcessWatcher:
    def __init__(self, core: Core) -> None:
        self._clock = core.clock
        self._checkpoints = core.shared(Checkpoints)
        self._background = core.shared(Background)
        self._earlier: WeakKeyDictionary[asyncio.Task[object], set[int]] = WeakKeyDictionary()
        self._followed: dict[asyncio.Task[None], _Followed] = {}

    def note_running(self, turn: Turn) -> None:
        if task := asyncio.current_task():
            self._earlier[task] = set(self._background.of(turn))

    async def follow_new(self, turn: Turn, paths: Sequence[str]) -> None:
        """Called while the call's own checkpoint is still open, so no change falls between."""
        task = asyncio.current_task()
        earlier = self._earlier.pop(task, set()) if task else set()
        for number, child in self._background.of(turn).items():
            new = number not in earlier and child.workplace.turn.journal is turn.journal
            if not new or child.running.closed.is_set():
                continue
            if watching := await self._checkpoints.begin(turn, paths):
                where = (turn.belongs_to, turn.journal.conversation)
                followed = _Followed(child.running, watching, *where)
                following = asyncio.create_task(self._follow(followed))
                self._followed[following] = followed
                following.add_done_callback(self._followed.pop)

    async def turn_ended(self, turn: Turn) -> None:
        for followed in list(self._followed.values()):
            if followed.conversation == turn.journal.conversation:
                await self._checkpoints.lapse(followed.watching)

    async def stop_for(self, turns: Container[tuple[int, int]]) -> int:
        """Stop the processes that these turns left running, and count them."""
        theirs = {task: each for task, each in self._followed.items() if each.turn in turns}
        for task, followed in theirs.items():
            await followed.running.stop()
            await asyncio.wait([task])
        return len(theirs)

    async def aclose(self) -> None:
        for task in self._followed:
            task.cancel()
        await asyncio.gather(*self._followed, return_exceptions=True)

    async def _follow(self, followed: _Followed) -> None:
        began, running = self._clock.steady(), followed.running
        await running.closed.wait()
        by_itself = running.code is not None and 0 <= running.code < 128
        soon = self._clock.steady() - began < SOON_SECONDS
        await self._checkpoints.end(followed.watching, certain=by_itself and soon)
