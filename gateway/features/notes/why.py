"""`/why`: what memory lay behind the last answer."""

from datetime import datetime

from agent_core.loop.prompt import current_epoch
from agent_core.turn import Turn
from connectors.markdown import escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import commands_plugin
from memory.db.database import Row
from memory.excerpts import opening
from memory.journal.entries import Answer, Entry, Message, ToolResult, TurnEnded
from memory.journal.store import Journal, to_record

_MEMORY_REFS = ("note:", "entry:", "document:")
_QUOTE_CHARACTERS = 200
_NOTES = (
    "SELECT n.id, n.text, r.author, r.at, n.entry FROM notes n"
    " JOIN note_revisions r ON r.id = n.revision WHERE n.scope IN (?, ?)"
)


@command("why")
async def why(call: Invocation) -> str:
    """Show what I recalled for my last answer, and where it came from"""
    turn = call.turn
    if not (entries := _last_answered(turn.journal)):
        return "There is no answer in this conversation yet."
    recalled, searched = [], []
    for entry in entries:
        if isinstance(entry, Message):
            for context in entry.context:
                if context.refs and context.refs[0].startswith(_MEMORY_REFS):
                    recalled.append(f"- {_plain(context.text)}{await _sources(turn, context.refs)}")
        elif isinstance(entry, ToolResult) and entry.name == "session_search" and entry.refs:
            searched += [f"- {_plain(line)}" for line in entry.text.splitlines() if line]
    parts = {
        "Recalled for my last answer": recalled or ["- Nothing."],
        "Found by searching": searched,
        "Pinned notes, which I always see": await _pinned(turn),
    }
    return "\n\n".join(
        "\n".join([f"**{title}**", *lines]) for title, lines in parts.items() if lines
    )


def _last_answered(journal: Journal) -> list[Entry]:
    answered: list[Entry] = []
    current: list[Entry] = []
    for record in journal.live:
        current.append(record.entry)
        if isinstance(record.entry, TurnEnded) and any(isinstance(e, Answer) for e in current):
            answered, current = current, []
    return answered


async def _pinned(turn: Turn) -> list[str]:
    epoch = current_epoch(turn.journal)
    rows = await turn.core.db.all(f"{_NOTES} AND n.pinned ORDER BY n.id", *turn.scopes.readable)
    return [
        f"- {_plain(row['text'])}{await _source(turn, row)}"
        for row in rows
        if epoch and row["text"] in epoch.system
    ]


async def _sources(turn: Turn, refs: tuple[str, ...]) -> str:
    kind, _, number = refs[0].partition(":")
    if kind != "note":
        return ""
    row = await turn.core.db.one(f"{_NOTES} AND n.id = ?", *turn.scopes.readable, int(number))
    return await _source(turn, row) if row else ""


async def _source(turn: Turn, note: Row) -> str:
    # A shared note may come from a message that this audience must not read.
    row = await turn.core.db.one(
        "SELECT id, at, kind, body FROM entries WHERE id = ? AND scope = ?",
        *(note["entry"], turn.scopes.own),
    )
    day = f"{datetime.fromtimestamp((row or note)['at'], turn.local_time().tzinfo):%Y-%m-%d}"
    if row and isinstance(message := to_record(row).entry, Message):
        quote = escape_markdown(opening(message.text, _QUOTE_CHARACTERS))
        return f" (note {note['id']}, from the message of {day}: “{quote}”)"
    return f" (note {note['id']}, {note['author']}, {day})"


def _plain(text: str) -> str:
    return escape_markdown(" ".join(text.split()))


PLUGIN = commands_plugin("/why", why)
