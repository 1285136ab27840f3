"""Reads finished turns out of the journal, a page at a time, with the feedback on each."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from agent_core.learning.tasks import Task
from memory.db.database import Reader, Row
from memory.forget.forgetting import FORGOTTEN
from memory.journal.entries import Answer, Epoch, Message, Record, TurnEnded
from memory.journal.store import to_record
from memory.scopes import OWNER_SCOPE

FEEDBACK = ("liked", "disliked", "corrected", "retried", "none")
_PAGE = 200
_REACTIONS = {
    **dict.fromkeys(
        [*"👍❤🔥🎉👏🙏💯✅👌😍🥰⭐", "+1", "heart", "tada", "white_check_mark"], "liked"
    ),
    **dict.fromkeys([*"👎💩❌😡🤬🤮😕", "-1", "x", "confused"], "disliked"),
}


@dataclass
class PastTurn:
    conversation: Row
    records: list[Record] = field(default_factory=list)
    epochs: list[Epoch] = field(default_factory=list)
    rejected: list[Record] = field(default_factory=list)
    """The answers that /retry replaced."""
    feedback: set[str] = field(default_factory=set)
    forgotten: bool = False
    """Part of it was, and the rest may give that part away."""
    follows_a_summary: bool = False

    @property
    def task(self) -> Task:
        number, kind, scope = self.conversation
        return Task(self.records[-1].id, number, kind, scope, True, tuple(self.records))

    @property
    def models(self) -> list[str]:
        return [record.entry.model for record in self.records if isinstance(record.entry, Answer)]


def conversations(db: Reader, since: float) -> AsyncIterator[Row]:
    """The owner's, and those of people who agreed. A room's have too many authors to ask."""
    return _paged(
        db,
        "SELECT id, kind, scope FROM conversations WHERE active_at >= ? AND kind != 'import'"
        " AND (scope = ? OR scope IN training_consents)",
        since,
        OWNER_SCOPE,
    )


async def turns_of(db: Reader, conversation: Row) -> AsyncIterator[PastTurn]:
    """Each is held back until the next shows whether it was corrected."""
    held = None
    async for turn in _turns(db, conversation):
        task = turn.task
        turn.feedback |= {"corrected"} if task.corrected_midway else set()
        if held:
            held.feedback |= {"corrected"} if task.corrects_the_last else set()
            yield held
        held = turn
    if held:
        yield held


async def _turns(db: Reader, conversation: Row) -> AsyncIterator[PastTurn]:
    marks = await db.all(
        "SELECT id, body ->> 'first' AS first, body ->> 'retry' AS retry, body ->> 'keep_from' AS"
        " cut FROM entries WHERE conversation = ? AND kind IN ('undone', 'summary')",
        conversation["id"],
    )
    undos, cuts = [mark for mark in marks if mark["first"]], [m["cut"] for m in marks if m["cut"]]
    turn, last_end = PastTurn(conversation), 0
    async for row in _entries(db, conversation["id"]):
        record = to_record(row)
        hidden_by = [undo for undo in undos if undo["first"] <= record.id <= undo["id"]]
        if isinstance(record.entry, Epoch):
            turn.epochs.append(record.entry)
        elif all(undo["retry"] for undo in hidden_by):
            _add(turn, row, record, retried=bool(hidden_by))
        if isinstance(record.entry, TurnEnded) and not hidden_by:
            turn.follows_a_summary = any(last_end < cut <= record.id for cut in cuts)
            if any(isinstance(kept.entry, Message) for kept in turn.records):
                yield turn
            turn, last_end = PastTurn(conversation, epochs=turn.epochs[-1:]), record.id


def _add(turn: PastTurn, row: Row, record: Record, *, retried: bool) -> None:
    turn.forgotten = turn.forgotten or FORGOTTEN in row["body"]
    if retried:
        turn.feedback.add("retried")
        turn.rejected += [record] * isinstance(record.entry, Answer)
    else:
        turn.records.append(record)
        emoji = (row["emoji"] or "").partition("::")[0]  # A skin tone may follow.
        if feeling := _REACTIONS.get(emoji if emoji.isascii() else emoji[0]):
            turn.feedback.add(feeling)


def _entries(db: Reader, conversation: int) -> AsyncIterator[Row]:
    return _paged(
        db,
        "SELECT id, at, kind, body, (SELECT emoji FROM reactions WHERE entry = id) AS emoji"
        " FROM entries WHERE conversation = ?",
        conversation,
    )


async def _paged(db: Reader, query: str, *values: object) -> AsyncIterator[Row]:
    """The rows of a query that ends in a condition, by id."""
    last = 0
    while rows := await db.all(f"{query} AND id > ? ORDER BY id LIMIT ?", *values, last, _PAGE):
        for row in rows:
            yield row
        last = rows[-1]["id"]
