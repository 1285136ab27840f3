"""The table of subagents."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from config.codec import decode, encode
from memory.db.database import Reader, Row, Transaction
from memory.journal.entries import Answer, Entry, Message, Origin, TurnEnded
from memory.journal.store import to_record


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
    report_to: Origin | None
    """Whom a background batch answers."""
    state: State = State.WORKING
    taint: str | None = None


async def add_subagent(tx: Transaction, new: Subagent) -> None:
    await tx.run(
        "INSERT INTO subagents (conversation, parent, lane, batch, depth, person, report_to)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(new.conversation, new.parent, new.lane, new.batch, new.depth, new.person),
        new.report_to and encode(new.report_to),
    )


async def save_ending(tx: Transaction, subagent: Subagent, state: State, taint: str | None) -> None:
    await tx.run(
        "UPDATE subagents SET state = ?, taint = ? WHERE conversation = ?",
        *(state, taint, subagent.conversation),
    )


async def mark_stopped(tx: Transaction, subagents: Iterable[Subagent]) -> None:
    await tx.run_many(
        "UPDATE subagents SET state = ? WHERE conversation = ?",
        [(State.STOPPED, subagent.conversation) for subagent in subagents],
    )


async def end_all_subagents(tx: Transaction) -> None:
    """With no report."""
    await tx.run("UPDATE subagents SET state = ?1 WHERE state != ?1", State.ENDED)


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


async def working_for_lane(db: Reader, lane: int) -> list[Subagent]:
    """For any conversation that this lane has had."""
    rows = await db.all(
        "SELECT subagents.* FROM subagents JOIN conversations c ON c.id = parent"
        " WHERE c.lane = ? AND state = ? ORDER BY 1",
        *(lane, State.WORKING),
    )
    return list(map(_to_subagent, rows))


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


async def outline_of(db: Reader, subagent: Subagent) -> list[Entry]:
    """Its messages, answers, endings and refused calls."""
    rows = await db.all(
        "SELECT * FROM entries WHERE conversation = ?1 AND (kind IN (?2, ?3, ?4)"
        " OR json_extract(body, '$.status') = 'refused') ORDER BY id",
        *(subagent.conversation, Message.kind, Answer.kind, TurnEnded.kind),
    )
    return [to_record(row).entry for row in rows]


def _to_subagent(row: Row) -> Subagent:
    report_to = decode(Origin, row["report_to"]) if row["report_to"] else None
    return Subagent(**{**row, "state": State(row["state"]), "report_to": report_to})
