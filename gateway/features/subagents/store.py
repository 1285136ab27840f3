"""The table of subagents, and the report that a batch of them makes."""

from dataclasses import dataclass
from enum import StrEnum

from gateway.sessions.approvals import grants_lacked
from memory.db.database import Reader, Row
from memory.journal.entries import Answer, Message, Outcome, TurnEnded
from memory.journal.store import to_record

_GOAL_CHARACTERS = 200


class State(StrEnum):
    WORKING = "working"
    STOPPED = "stopped"
    ENDED = "ended"


@dataclass(frozen=True)
class Subagent:
    conversation: int
    parent: int
    lane: int
    batch: str
    depth: int
    person: int | None
    report_to: str | None
    state: State
    taint: str | None


@dataclass(frozen=True)
class Report:
    text: str
    failed: bool


async def find_subagent(db: Reader, conversation: int) -> Subagent | None:
    row = await db.one("SELECT * FROM subagents WHERE conversation = ?", conversation)
    return _to_subagent(row) if row else None


async def first_ancestor(db: Reader, conversation: int) -> tuple[int, float | None]:
    """The conversation that is no subagent, and when it started the one that led here."""
    started_at = None
    while row := await db.one(
        "SELECT parent, started_at FROM subagents JOIN conversations ON id = conversation"
        " WHERE conversation = ?",
        conversation,
    ):
        conversation, started_at = row
    return conversation, started_at


async def batch_of(db: Reader, parent: int, batch: str) -> list[Subagent]:
    query = "SELECT * FROM subagents WHERE parent = ? AND batch = ? ORDER BY conversation"
    return list(map(_to_subagent, await db.all(query, parent, batch)))


async def working_for(db: Reader, parent: int | None = None) -> list[Subagent]:
    """In the order of their queue. With no parent, everyone's."""
    query = "SELECT * FROM subagents WHERE parent = coalesce(?, parent) AND state = ? ORDER BY 1"
    return list(map(_to_subagent, await db.all(query, parent, State.WORKING)))


async def spending(db: Reader, conversation: int) -> tuple[int, int]:
    """Steps and tokens, counted in the table, since a summary hides steps from the journal."""
    ((steps, tokens),) = await db.all(
        "SELECT count(*), total(json_extract(body, '$.usage.input_tokens'))"
        " + total(json_extract(body, '$.usage.output_tokens'))"
        " - total(json_extract(body, '$.usage.cached_tokens'))"
        " FROM entries WHERE conversation = ? AND kind = ?",
        *(conversation, Answer.kind),
    )
    return steps, int(tokens)


async def report_of(db: Reader, subagent: Subagent) -> Report:
    rows = await db.all(
        "SELECT * FROM entries WHERE conversation = ?1 AND (kind IN (?2, ?3, ?4)"
        " OR json_extract(body, '$.status') = 'refused') ORDER BY id",
        *(subagent.conversation, Message.kind, Answer.kind, TurnEnded.kind),
    )
    entries = [to_record(row).entry for row in rows]
    goal, said, ending = "", "", TurnEnded(Outcome.STOPPED)
    for entry in entries:
        match entry:
            case Message(text):
                goal = goal or text.strip().partition("\n")[0][:_GOAL_CHARACTERS]
            case Answer(text, cut_off=cut_off) if text:
                said = text + "\n[Cut off at the model's length limit.]" * cut_off
            case TurnEnded() as ending:
                pass
    failed = ending.outcome is not Outcome.ANSWERED
    lines = [f"## {goal}", said]
    if failed:
        lines.append(f"[It did not finish: {ending.detail or 'it was stopped.'}]")
    if needs := grants_lacked(entries):
        lines.append(
            f"[Refused, since a subagent cannot ask for approval: {', '.join(needs)}. "
            "If that is still needed, make the call yourself.]"
        )
    return Report("\n".join(filter(None, lines)), failed)


def taint_among(batch: list[Subagent]) -> str | None:
    return next(filter(None, (subagent.taint for subagent in batch)), None)


def _to_subagent(row: Row) -> Subagent:
    return Subagent(**{**row, "state": State(row["state"])})
