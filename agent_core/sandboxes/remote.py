"""Commands on another machine. Nothing observes them there, so their text must tell."""

import asyncio
import math
import time
from pathlib import PurePosixPath

from agent_core.calls import standing_of
from agent_core.confinement.analysis import Request
from agent_core.confinement.effects import download_in, only_reads
from agent_core.confinement.findings import Findings
from agent_core.confinement.marks import RECEIVED, marks_of
from agent_core.confinement.risks import command_caution
from agent_core.confinement.supervisor.marks import RECEIVED_SOURCE, Mark
from agent_core.policy import Effect, Intent, Reach
from agent_core.sandboxes.backends import Backends, Key
from agent_core.sandboxes.command import Command, Running, wait_for
from agent_core.turn import Turn

MOST_MARKED = 1000
_SEARCH_SECONDS = 10
_NOWHERE = "/nonexistent"  # So that no glob matches a file on this machine.


class Remote:
    def __init__(self, turn: Turn, backend: str) -> None:
        self._turn = turn
        self._key = Key(backend, turn.scopes.own)
        self._marks = marks_of(turn.core)

    async def intent(self, request: Request, reach: Reach) -> Intent:
        if reach is not Reach.HOST:
            return Intent(Effect.EXECUTE, reach)
        caution = await asyncio.to_thread(command_caution, request.text)
        script = await asyncio.to_thread(request.parse, _NOWHERE, _NOWHERE)
        if not caution and not only_reads(script) and (mark := await self._named(request)):
            caution = f"it uses {mark.description}"
        return Intent(Effect.EXECUTE, reach, caution=caution)

    async def findings(self, request: Request, running: Running, *, networked: bool) -> Findings:
        script = await asyncio.to_thread(request.parse, _NOWHERE, _NOWHERE)
        source = mark.description if (mark := await self._named(request)) else ""
        if f"{RECEIVED}/" in f"{running.command.directory}/\n{request.text}":
            source = RECEIVED_SOURCE
        if networked and not source:
            trusted = (await standing_of(self._turn)).trusted_hosts
            source = download_in(script, request.text, trusted)
        outside = self._turn.journal.taint or source
        if outside and running.code is not None and not only_reads(script):
            await self._mark_changes(running, outside)
        return Findings(source or None)

    async def _named(self, request: Request) -> Mark | None:
        marks = await self._marks.find_elsewhere(self._key.scope, f"{self._key.name}:")
        return next((m for m in marks if PurePosixPath(m.path).name in request.text), None)

    async def _mark_changes(self, ended: Running, source: str) -> None:
        """Those in its directory. `find` counts whole minutes, so it may take a few more."""
        minutes = math.ceil((time.monotonic() - ended.started) / 60)
        search = f'find "$PWD" -xdev -type f -mmin -{minutes} 2>/dev/null | head -n {MOST_MARKED}'
        command = Command(search, ended.command.directory)
        running = await self._turn.core.shared(Backends).start(self._key, command)
        try:
            await wait_for(running.closed, _SEARCH_SECONDS)
        finally:
            await running.stop()
        lines = running.output.take().splitlines()
        paths = [f"{self._key.name}:{line}" for line in lines if line.startswith("/")]
        await self._marks.mark_elsewhere(self._key.scope, paths, source)
