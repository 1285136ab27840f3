"""Commands for past conversations, and for what a chat is used for."""

from config.errors import KeryxError
from connectors.envelope import Address
from connectors.markdown import escape_markdown
from gateway.features.commands import Invocation, command
from gateway.features.contract import commands_plugin
from gateway.inbound.routing import room_place
from memory.db.database import Row
from memory.scopes import Role

_LISTED = 15
_TITLE_CHARACTERS = 100
_RESUMABLE = "scope = ?1 AND kind IN ('chat', 'side', 'import')"


async def _recent(call: Invocation) -> list[Row]:
    return await call.host.db.all(
        "SELECT id, active_at, coalesce(title, (SELECT body ->> 'text' FROM entries"
        " WHERE conversation = conversations.id AND kind = 'message' ORDER BY id)) AS title"
        f" FROM conversations WHERE {_RESUMABLE} AND EXISTS (SELECT 1 FROM entries"
        " WHERE conversation = conversations.id) ORDER BY active_at DESC LIMIT ?2",
        *(call.lane.scope, _LISTED),
    )


@command("sessions", urgent=True)
async def sessions(call: Invocation) -> str:
    """List recent conversations"""
    now, lines = call.turn.local_time(), []
    for row in await _recent(call):
        when = now.fromtimestamp(row["active_at"], now.tzinfo)
        title = escape_markdown(" ".join((row["title"] or "Untitled").split())[:60])
        current = " (current)" * (row["id"] == call.turn.journal.conversation)
        lines.append(f"`/resume {row['id']}` {when:%d %b %H:%M} {title}{current}")
    return "\n".join(lines) or "There are no conversations yet."


@command("resume")
async def resume(call: Invocation) -> None:
    """Go back to the last conversation, or to one by number or title"""
    if call.turn.journal.turn:
        raise KeryxError(
            "This conversation is waiting for an approval.", fix="Answer it, or /stop."
        )
    wanted = await _wanted(call)
    async with call.settle(f"We are back in conversation {wanted}.") as tx:
        if await tx.value("SELECT turn_open FROM conversations WHERE id = ?", wanted):
            raise KeryxError(
                "That conversation is busy elsewhere.", fix="Try again when it has answered."
            )
        await tx.run("UPDATE lanes SET conversation = NULL WHERE conversation = ?", wanted)
        await tx.run("UPDATE lanes SET conversation = ? WHERE id = ?", wanted, call.lane.id)
        await tx.run(
            "UPDATE conversations SET lane = ?, resumed_at = ? WHERE id = ?",
            call.lane.id,
            call.host.clock.now(),
            wanted,
        )


async def _wanted(call: Invocation) -> int:
    if call.argument:
        wanted = await call.host.db.value(
            f"SELECT id FROM conversations WHERE {_RESUMABLE} AND (CAST(id AS TEXT) = ?2"
            " OR title = ?2 COLLATE NOCASE) ORDER BY active_at DESC",
            *(call.lane.scope, call.argument),
        )
    else:
        wanted = await call.host.db.value(
            "SELECT id FROM conversations WHERE scope = ? AND lane = ? AND id != ? AND EXISTS"
            " (SELECT 1 FROM entries WHERE conversation = conversations.id)"
            " ORDER BY active_at DESC",
            *(call.lane.scope, call.lane.id, call.turn.journal.conversation),
        )
    if wanted is None:
        raise KeryxError("There is no such conversation here.", fix="/sessions lists them.")
    return int(wanted)


@command("title")
async def title(call: Invocation) -> str | None:
    """Name this conversation"""
    conversation, name = call.turn.journal.conversation, " ".join(call.argument.split())
    if not name:
        current = await call.host.db.value(
            "SELECT title FROM conversations WHERE id = ?", conversation
        )
        return escape_markdown(current) if current else "It has no title. Send /title and a name."
    if len(name) > _TITLE_CHARACTERS:
        raise KeryxError(f"A title has at most {_TITLE_CHARACTERS} characters.")
    async with call.settle(f"This conversation is now “{escape_markdown(name)}”.") as tx:
        await tx.run("UPDATE conversations SET title = ? WHERE id = ?", name, conversation)
    return None


@command("sethome", role=Role.MEMBER)
async def sethome(call: Invocation) -> None:
    """Make this the chat for reports and notices"""
    origin = call.turn.origin
    async with call.settle("This chat is now your home: reports and notices come here.") as tx:
        await tx.run("UPDATE people SET home = ? WHERE id = ?", origin.place, origin.person)


@command("room", role=Role.OWNER)
async def room(call: Invocation) -> None:
    """Mark this group as `personal`, like your direct chat, or `shared`"""
    place, word = room_place(Address.parse(call.turn.origin.place or "")), call.argument.lower()
    replies = {
        "personal": "This room now reads as your direct chat, until anyone else speaks here. "
        "Whoever can read it will see your private answers.",
        "shared": "This room reads only its own records again.",
    }
    if word not in replies:
        raise KeryxError("Say /room personal or /room shared.")
    async with call.settle(replies[word]) as tx:
        if not await tx.value(
            "UPDATE rooms SET personal = ? WHERE place = ? RETURNING id", word == "personal", place
        ):
            raise KeryxError("This is not a group.")


PLUGIN = commands_plugin(
    "/sessions, /resume, /title, /sethome and /room", sessions, resume, title, sethome, room
)
