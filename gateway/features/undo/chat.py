"""/undo and /diff."""

import asyncio
import os
from collections.abc import Callable

from agent_core.checkpoints.service import Checkpoints
from config.files import well_formed
from config.plugins import lazy
from gateway.features.commands import Invocation
from gateway.features.undo.following import Following
from gateway.features.undo.service import Undoing, Which
from gateway.features.undo.wording import Wording

_DIFF_CHARACTERS = 3000
_TERMINAL_DIFF_CHARACTERS = 30_000
_LISTED = 15
_EARLIER = "`/diff list` shows the earlier turns that changed files."


async def take_back(call: Invocation) -> None:
    words = call.argument.lower().split()
    which = Which.parse(" ".join(word for word in words if word not in ("force", "--force")))
    undoing, journal = _undoing(call), call.turn.journal
    selection = await undoing.select(which, journal)
    if not selection.exchanges and not selection.checkpoints:
        async with call.settle(await _nothing(undoing, "There is nothing to undo.")):
            return
    undid = await undoing.undo(selection, force="force" in words or "--force" in words)
    wording = await _wording(call)
    async with call.settle(await _worded(call, lambda: wording.undid(undid))) as tx:
        await undoing.record(tx, undid, journal)


async def show(call: Invocation) -> str:
    undoing, wording = _undoing(call), await _wording(call)
    if call.argument.lower() == "list":
        listed, zone = (await undoing.listed())[:_LISTED], call.turn.local_time().tzinfo
        return await _worded(call, lambda: wording.listing(listed, zone))
    selection = await undoing.select(Which.parse(call.argument), call.turn.journal)
    if not selection.checkpoints:
        return await _nothing(undoing, "No files were changed.")
    diff = await undoing.diff(selection)
    return await _worded(call, lambda: wording.diff(diff))


def _undoing(call: Invocation) -> Undoing:
    turn, core = call.turn, call.turn.core
    crew = lazy("gateway.features.subagents.service:Crew")(call.host)
    stoppers = (crew.stop_for, core.shared(Following).stop_for)
    who = (turn.scopes.own, turn.origin.person, turn.role)
    return Undoing(core.shared(Checkpoints), core.journals, *who, stoppers)


async def _wording(call: Invocation) -> Wording:
    turn = call.turn
    directory = turn.origin.directory if turn.direct else None
    folder = await asyncio.to_thread(os.path.realpath, directory or turn.workspace)
    characters = _TERMINAL_DIFF_CHARACTERS if directory else _DIFF_CHARACTERS
    return Wording(folder, private=turn.direct, characters=characters)


async def _nothing(undoing: Undoing, text: str) -> str:
    listed = (each.checkpoint for each in await undoing.listed())
    earlier = any(checkpoint.conversation and not checkpoint.undone for checkpoint in listed)
    return f"{text} {_EARLIER}" if earlier else text


async def _worded(call: Invocation, word: Callable[[], str]) -> str:
    """In a thread, since a turn may have changed many thousands of files."""
    return await asyncio.to_thread(lambda: call.host.config.secrets.mask(well_formed(word())))
