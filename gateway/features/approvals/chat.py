"""Answers the questions of `sessions/approvals.py`."""

import structlog

from agent_core.loop.steps import pending_question
from config.errors import KeryxError
from gateway.features.commands import Invocation, command
from memory.journal.entries import ApprovalAnswered, Verdict
from memory.people.grants import grant
from memory.queues.backlog import Pending, pending_questions

log = structlog.get_logger()
_DURATIONS = {
    "once": Verdict.ONCE,
    "conversation": Verdict.CONVERSATION,
    "session": Verdict.CONVERSATION,
    "always": Verdict.ALWAYS,
}
_NOT_PENDING = (
    "No question of that kind is waiting for you. It may have been answered, or have expired."
)


@command("approve", urgent=True)
async def approve(call: Invocation) -> None:
    """Allow what I asked about: once, for this `conversation`, or `always`"""
    words = [word for word in call.argument.lower().split() if not word.isdecimal()]
    if len(words) > 1 or (words and words[0] not in _DURATIONS):
        raise KeryxError("Say /approve, /approve conversation or /approve always.")
    await _answer(call, _DURATIONS[words[0]] if words else Verdict.ONCE)


@command("deny", urgent=True)
async def deny(call: Invocation) -> None:
    """Refuse what I asked about"""
    await _answer(call, Verdict.DENIED)


async def _answer(call: Invocation, verdict: Verdict) -> None:
    pending, person = await _meant(call), call.turn.origin.person
    async with call.host.lanes.interrupted(pending.lane) as journal:
        question, now = pending.question, call.host.clock.now()
        if (
            pending_question(journal.turn) != question
            or now >= question.expires_at
            or person is None
        ):
            raise KeryxError(_NOT_PENDING)
        # The turn answers where it was started, so someone who approves elsewhere hears this.
        elsewhere = journal.origin.place != call.turn.origin.place
        async with call.settle(
            ("Approved." if verdict.approves else "Denied.") if elsewhere else None
        ) as tx:
            if verdict is Verdict.ALWAYS:
                await grant(tx, person, journal.scope, question.rules, now)
            offered = (*question.rules, *filter(None, [question.wider]))
            rules = offered if verdict is Verdict.CONVERSATION else ()
            await journal.add(tx, ApprovalAnswered(question.call, verdict, rules, person))
        log.info(
            "tool approval",
            tool=question.tool,
            call=question.call,
            conversation=journal.conversation,
            person=person,
            decision=verdict.value,
        )


async def _meant(call: Invocation) -> Pending:
    waiting = await pending_questions(call.host.db, call.turn.origin.person)
    if numbers := [word for word in call.argument.split() if word.isdecimal()]:
        waiting = [pending for pending in waiting if str(pending.id) in numbers]
    if not waiting:
        raise KeryxError(_NOT_PENDING)
    if len(waiting) > 1:
        numbered = ", ".join(f"{pending.id} ({pending.question.tool})" for pending in waiting)
        raise KeryxError(
            f"Several questions are waiting: {numbered}.", fix="Add the number of one."
        )
    return waiting[0]
