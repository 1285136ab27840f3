"""A lane's current conversation, and when it gives way to a new one."""

from agent_core.core import Core
from config.general import General
from memory.db.database import Reader, Transaction
from memory.journal.entries import Aside, Message, Record, TurnEnded
from memory.journal.store import Journal
from memory.queues.lanes import Lane

_CHATS = ("direct", "thread", "room")


async def start_conversation(tx: Transaction, core: Core, lane: Lane) -> Journal:
    kind = "chat" if lane.kind in _CHATS else lane.kind
    journal = await core.journals.start(tx, lane.scope, kind, lane.id)
    await tx.run("UPDATE lanes SET conversation = ? WHERE id = ?", journal.conversation, lane.id)
    return journal


async def current_conversation(core: Core, lane: Lane) -> Journal:
    conversation = lane.conversation
    if conversation is None:
        async with core.db.write() as tx:  # An urgent command may be here at the same moment.
            conversation = await tx.value("SELECT conversation FROM lanes WHERE id = ?", lane.id)
            conversation = conversation or (await start_conversation(tx, core, lane)).conversation
    return await core.journals.open(conversation)


async def roll_over(core: Core, lane: Lane, journal: Journal) -> bool:
    """Start afresh if a direct chat has been idle for long. Unread job output comes along."""
    hours = core.config.read(General).rollover_hours
    last = next((r for r in reversed(journal.live) if not isinstance(r.entry, Aside)), None)
    if (
        lane.kind != "direct"
        or not hours
        or last is None
        or core.clock.now() - last.at < hours * 3600
    ):
        return False
    resumed_at = await core.db.value(
        "SELECT resumed_at FROM conversations WHERE id = ?", journal.conversation
    )
    if core.clock.now() - resumed_at < hours * 3600:
        return False
    async with core.db.write() as tx:
        fresh = await start_conversation(tx, core, lane)
        await fresh.add(tx, *(record.entry for record in journal.live if record.id > last.id))
    return True


async def conversations_of_jobs(db: Reader, scope: str) -> set[int]:
    rows = await db.all("SELECT id FROM conversations WHERE scope = ? AND kind = 'job'", scope)
    return {row["id"] for row in rows}


def turns_of(journal: Journal) -> list[list[Record]]:
    """Each from its first message to its ending, or to the present if it is open."""
    turns: list[list[Record]] = []
    ended = True
    for record in journal.live:
        if isinstance(record.entry, Message) and ended:
            turns.append([])
            ended = False
        if not ended:
            turns[-1].append(record)
        ended = ended or isinstance(record.entry, TurnEnded)
    return turns
