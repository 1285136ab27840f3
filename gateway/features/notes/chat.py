"""/memory, and the notice of whatever the injection scan holds back."""

from agent_core.external_memory.hook import chosen_provider, opt
from agent_core.notes.notebook import notebook_of
from config.errors import KeryxError
from config.plugins import Plugin
from connectors.contract import Kind
from connectors.markdown import escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import HostedFeature
from gateway.outbound.outbox import Reply
from memory.db.database import Row, Transaction
from memory.journal.entries import Answer
from memory.journal.store import Appended
from memory.notes.files import NOT_SAVED
from memory.notes.screening import visible
from memory.notes.store import Note
from memory.people.accounts import home_of
from memory.scopes import OWNER_ID, OWNER_SCOPE, SHARED_SCOPE, Role, Scopes

_LISTED = 60
_EXCERPT = 300
_USAGE = "/memory WORDS searches, /memory undo ID takes back a note's last change, /forget erases."


@command("memory")
async def memory(call: Invocation) -> str | None:
    """Show what I remember; also undo ID, share ID, external on or off"""
    notebook = notebook_of(call.host.core)
    await notebook.sync(call.turn.scopes)
    match call.argument.split():
        case ["undo" | "share" as action, number] if number.isdecimal() and len(number) < 19:
            return await _change(call, action, int(number))
        case ["external", "on" | "off" as choice]:
            return await _choose_external(call, choice)
    words = call.argument.casefold().split()
    notes = await notebook.of(call.turn.scopes).all()
    notes = [note for note in notes if all(word in note.text.casefold() for word in words)]
    if not notes:
        return "No note has those words." if words else "I have no notes yet."
    shown = sorted(notes, key=lambda note: (note.pinned, note.used_at))[-_LISTED:]
    lines = [_line(note) for note in sorted(shown, key=lambda note: note.id)]
    more = f"There are {len(notes) - len(shown):,} more. " * (len(notes) > len(shown))
    return "\n".join([*lines, "", more + _USAGE])


async def _change(call: Invocation, action: str, number: int) -> str:
    notebook, owner = notebook_of(call.host.core), call.turn.role is Role.OWNER
    if action == "share" and not owner:
        raise KeryxError("Only the owner can share a note.")
    note = await notebook.of(call.turn.scopes).get(number)
    notes = notebook.of(Scopes(note.scope) if owner else call.turn.scopes)
    author = call.turn.origin.name or str(call.turn.role)
    async with call.settle(None) as tx:
        if action == "share":
            note = await notes.share(tx, note, author)
        else:
            note = await notes.revert(tx, note, author)
    await notebook.sync(call.turn.scopes)
    return f"Done. It now reads:\n{_line(note)}" if note.active else f"Note {note.id} is removed."


async def _choose_external(call: Invocation, choice: str) -> str | None:
    if not call.turn.direct:
        return "A room's messages never go to an external memory provider."
    if (name := chosen_provider(call.host.core)) is None:
        return "No external memory provider is set up."
    reply = (
        f"From now on your messages and my answers also go to {name}, where /forget cannot reach."
        if choice == "on"
        else f"Nothing more of yours goes to {name}. What it has, it keeps."
    )
    async with call.settle(reply) as tx:
        await opt(tx, call.turn.scopes.own, choice)
    return None


def _line(note: Note) -> str:
    marks = ["shared"] * (note.scope == SHARED_SCOPE) + [note.project or ""] * bool(note.project)
    marks += ["recalled when needed"] * (not note.pinned)
    suffix = f" ({', '.join(marks)})" * bool(marks)
    return f"- \\#{note.id} {escape_markdown(note.text + suffix)}"


class Memory(HostedFeature):
    commands = (memory,)

    async def recorded(self, tx: Transaction, appended: Appended) -> None:
        if not isinstance(appended.record.entry, Answer):
            return
        if not (rows := await tx.all("SELECT * FROM held WHERE NOT told ORDER BY id")):
            return
        here = appended.origin.place if appended.journal.scope == OWNER_SCOPE else None
        if place := here or await home_of(tx, OWNER_ID):
            notices = [_notice(row) for row in rows[:5]]
            notices += ["`keryx memory held` lists the rest."] * (len(rows) > 5)
            await self._host.outbox.post(tx, place, Reply("\n\n".join(notices), Kind.NOTICE))
            await tx.run("UPDATE held SET told = 1 WHERE NOT told")


def _notice(held: Row) -> str:
    told = escape_markdown(f"I held back text from {held['source']}: {held['reason'].rstrip('.')}.")
    if held["scope"] in (OWNER_SCOPE, SHARED_SCOPE):  # Others' words are not pushed to the owner.
        told += f"\n> {escape_markdown(' '.join(visible(held['text']).split())[:_EXCERPT])}\n"
    if held["reason"].startswith(NOT_SAVED):
        return told
    return (
        f"{told}\n`keryx memory held` shows it, and `keryx memory allow {held['id']}` lets it in."
    )


PLUGIN = Plugin("/memory, and notices of text that was held back", Memory)
