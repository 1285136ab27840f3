"""What a slow model can read before there is a message, and keep from one run to the next."""

from dataclasses import replace

from agent_core.loop.prompt import current_epoch, fixed_prompt, next_epoch
from agent_core.loop.request import build_request
from agent_core.loop.toolbox import Toolbox
from agent_core.models.contract import ReadsAhead, Request
from agent_core.turn import Turn
from memory.journal.store import Journal


async def opening_of(turn: Turn) -> Request | None:
    """Forgetting does not reach its file, so it has no notes, recipes or chat's instructions."""
    if not (isinstance(turn.model, ReadsAhead) and turn.lean):
        return None
    blank = replace(
        turn,
        journal=Journal(turn.core.journals, 0, turn.journal.scope),
        origin=replace(turn.origin, place=None),
    )
    toolbox = await Toolbox.of(blank)
    tools = tuple(tool.spec for tool in toolbox.declared((), lean=True))
    return Request(await fixed_prompt(blank, toolbox), (), tools)


async def read_ahead(turn: Turn) -> None:
    """Have the model read all that will come before this conversation's next message."""
    if isinstance(model := turn.model, ReadsAhead):
        epoch = await next_epoch(turn, await Toolbox.of(turn), current_epoch(turn.journal))
        request = build_request(epoch, turn.journal)
        await model.read_ahead(replace(request, opening=await opening_of(turn)))
