"""The loop: a pure function names the next step, and this performs and records it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import assert_never

import structlog

from agent_core.hooks import hooks_of
from agent_core.loop.calls import act
from agent_core.loop.drafts import Drafts
from agent_core.loop.prompt import settle_epoch
from agent_core.loop.reading_ahead import opening_of
from agent_core.loop.request import build_request
from agent_core.loop.steps import Act, Think, Wait, next_step
from agent_core.loop.toolbox import Toolbox
from agent_core.models.contract import ContextOverflow, Request
from agent_core.models.ledger import Payer
from agent_core.turn import Turn
from config.errors import KeryxError
from config.general import General
from config.translation import _
from memory.db.database import StorageError
from memory.journal.entries import Answer, ApprovalAsked, Message, Outcome, ToolResult, TurnEnded

log = structlog.get_logger()
_SHRINK_ATTEMPTS = 3

Steer = Callable[[], Awaitable[None]]


async def with_context(turn: Turn, message: Message) -> Message:
    """A message as it will be stored and replayed: with the time, recall and the like."""
    context = list(message.context)
    for hook in hooks_of(turn.core):
        try:
            context += await hook.context(turn, message)
        except Exception:  # An answer without recall beats no answer.
            log.exception("context skipped", hook=type(hook).__name__)
    for hook in hooks_of(turn.core):
        context = list(await hook.still_needed(turn, context))
    return replace(message, context=tuple(context))


async def converse(turn: Turn, message: Message) -> TurnEnded | ApprovalAsked:
    """A whole turn, for callers with no inbox."""
    await turn.journal.append(await with_context(turn, message))
    return await advance(turn)


async def advance(turn: Turn, steer: Steer | None = None) -> TurnEnded | ApprovalAsked:
    """Carry the open turn on until it ends, or waits for an approval.

    `steer` may append messages between steps. A `StorageError` leaves the turn open.
    """
    try:
        ending = await _take_steps(turn, steer)
    except StorageError:
        raise
    except KeryxError as error:
        log.error("turn failed", conversation=turn.journal.conversation, reason=str(error))
        ending = await _end(turn, turn.core.config.secrets.mask(str(error)))
    except Exception as error:
        log.exception("turn failed", conversation=turn.journal.conversation)
        ending = await _end(
            turn,
            _("Keryx hit a fault of its own ({error}). Its log has more.").format(
                error=type(error).__name__
            ),
        )
    if isinstance(ending, TurnEnded):
        for hook in hooks_of(turn.core):
            try:
                await hook.turn_ended(turn, ending)
            except Exception:
                log.exception("hook failed", hook=type(hook).__name__)
    return ending


async def _take_steps(turn: Turn, steer: Steer | None) -> TurnEnded | ApprovalAsked:
    max_steps = turn.core.config.read(General).max_steps
    opening: Request | None = None
    while True:
        match step := next_step(turn.journal.turn, max_steps):
            case Think():
                if steer:
                    await steer()
                if not (answer := await _answer_of_hooks(turn)):
                    opening = opening or await opening_of(turn)
                    answer = await _think(turn, opening)
                if not answer.calls:  # One commit holds the answer, the end and the reply.
                    await turn.journal.append(answer, ending := TurnEnded(Outcome.ANSWERED))
                    return ending
                await turn.journal.append(answer)
            case Act(calls, approved):
                await act(turn, await Toolbox.of(turn), calls, approved=approved)
            case ToolResult():
                await turn.journal.append(step)
            case Wait(question):
                return question
            case TurnEnded():
                await turn.journal.append(step)
                return step
            case _:
                assert_never(step)


async def _answer_of_hooks(turn: Turn) -> Answer | None:
    for hook in hooks_of(turn.core):
        if answer := await hook.answer(turn):
            return answer
    return None


async def _think(turn: Turn, opening: Request | None) -> Answer:
    for _attempt in range(_SHRINK_ATTEMPTS):
        try:
            return await _ask(turn, opening)
        except ContextOverflow as overflow:
            if not any([await hook.make_room(turn, overflow) for hook in hooks_of(turn.core)]):
                raise
    return await _ask(turn, opening)


async def _ask(turn: Turn, opening: Request | None) -> Answer:
    core = turn.core
    for hook in hooks_of(core):
        await hook.before_model(turn)
    epoch = await settle_epoch(turn, await Toolbox.of(turn))
    request = replace(
        build_request(epoch, turn.journal),
        read_file=lambda file: core.blobs.get(turn.scopes.own, file.blob),
        opening=opening,
    )
    retry_seconds = turn.origin.patience or core.config.read(General).model_patience_seconds
    payer = Payer("turn", turn.origin.person, turn.journal.conversation)
    with core.shared(Drafts).following(turn.journal.conversation, turn.emit) as emit:
        return await core.models.answer(turn.model, request, emit, payer, retry_seconds)


async def _end(turn: Turn, reason: str) -> TurnEnded:
    await turn.journal.append(ending := TurnEnded(Outcome.FAILED, reason))
    return ending
