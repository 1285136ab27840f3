"""Asks before a risky call. The gateway words the question, never the model."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import structlog

from agent_core.loop.calls import NEEDS
from agent_core.loop.steps import pending_question
from agent_core.policy import FOLDER, HARMLESS_CALLS, OPERATOR
from agent_core.web.intents import LINKS
from config.codec import decode
from config.errors import KeryxError
from config.plugins import Plugin
from connectors.contract import Button, Kind
from connectors.markdown import code_block, escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import GatewayFeature
from gateway.outbound.outbox import Reply
from memory.database import Reader, Transaction
from memory.entries import ApprovalAnswered, ApprovalAsked, Entry, ToolResult, Verdict
from memory.grants import grant
from memory.journal import Appended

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


@dataclass(frozen=True)
class Pending:
    id: int
    lane: int
    question: ApprovalAsked


async def pending_questions(db: Reader, person: int | None) -> list[Pending]:
    rows = await db.all(
        "SELECT entries.id, lane, body FROM conversations JOIN entries ON entries.id ="
        " (SELECT max(id) FROM entries WHERE conversation = conversations.id)"
        " WHERE turn_open AND lane IS NOT NULL AND entries.kind = ? AND person = ? ORDER BY 1",
        *(ApprovalAsked.kind, person),
    )
    return [Pending(row["id"], row["lane"], decode(ApprovalAsked, row["body"])) for row in rows]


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
    async with call.gateway.lanes.interrupted(pending.lane) as journal:
        question, now = pending.question, call.gateway.clock.now()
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
    waiting = await pending_questions(call.gateway.db, call.turn.origin.person)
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


def question_for(number: int, asked: ApprovalAsked) -> Reply:
    text = (
        f"May I run `{asked.tool}`? I ask because {escape_markdown(asked.reason)}.\n\n"
        f"{code_block(visible(asked.preview))}"
    )
    if wider := _in_words(asked.wider or ""):
        text += f"\n\n“For this conversation” also lets me {wider} without asking again."
    programs = (rule.removeprefix(OPERATOR) for rule in asked.rules if rule.startswith(OPERATOR))
    for program in (name for name in programs if name.replace("-", "").isalpha()):
        text += f"\n\n“Always” covers any command with `{program}` in a clean conversation."
    if any(rule.startswith("tool:") for rule in asked.rules):
        text += f"\n\n“Always” covers every use of `{asked.tool}`."
    buttons = (
        Button("Approve once", f"/approve {number}"),
        Button("For this conversation", f"/approve {number} conversation"),
        Button("Always", f"/approve {number} always"),
        Button("Deny", f"/deny {number}"),
    )
    return Reply(text, Kind.QUESTION, buttons)


def _in_words(wider: str) -> str | None:
    if wider.startswith(FOLDER):
        return f"change files in {escape_markdown(visible(wider.removeprefix(FOLDER)))}"
    if wider.startswith(HARMLESS_CALLS):
        return f"use `{wider.removeprefix(HARMLESS_CALLS)}` here"
    if wider == LINKS:
        return "follow links and search, which could give away what I have read,"
    return None


def grants_lacked(entries: Iterable[Entry]) -> tuple[str, ...]:
    """The grants that would have let the refused calls among these run."""
    refs = (ref for entry in entries if isinstance(entry, ToolResult) for ref in entry.refs)
    return tuple(dict.fromkeys(ref.removeprefix(NEEDS) for ref in refs if ref.startswith(NEEDS)))


def visible(text: str) -> str:
    """Control and direction characters could make a command look like another."""
    return "".join(
        ascii(character)[1:-1]
        if character not in "\n\t" and unicodedata.category(character)[0] == "C"
        else character
        for character in text
    )


class Approvals(GatewayFeature):
    commands = (approve, deny)

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        record = appended.record
        if isinstance(record.entry, ApprovalAsked):
            question = question_for(record.id, record.entry)
            await self._gateway.outbox.answer(tx, appended.origin, question, entry=record.id)


PLUGIN = Plugin("/approve and /deny", Approvals)
