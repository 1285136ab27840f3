"""Discord's messages and interactions as envelopes."""

import re
from typing import Any

import discord

from connectors.abilities import Posted
from connectors.envelope import Address, Attachment, Body, Choice, Envelope, Quote, Sender, Text

ARGUMENT = "text"
_MENTION = re.compile(r"<@[!&]?(\d+)>( ?)")


def sender_of(user: discord.abc.User) -> Sender:
    return Sender(str(user.id), user.display_name)


def calls_on(message: discord.Message, me: int) -> bool:
    replied = _replied(message)
    return any(user.id == me for user in message.mentions) or (
        bool(_own_roles(message, me)) or (replied is not None and replied.author.id == me)
    )


def words_of(message: discord.Message, me: int) -> str:
    """Without our own name, and with other people's in place of their ids."""
    names = {user.id: f"@{user.display_name}" for user in message.mentions}
    names |= {role.id: f"@{role.name}" for role in message.role_mentions}
    ours = {me, *_own_roles(message, me)}

    def named(found: re.Match[str]) -> str:
        number = int(found[1])
        return "" if number in ours else names.get(number, found[0].strip()) + found[2]

    extras = [f"[Sticker {sticker.name}]" for sticker in message.stickers]
    if poll := message.poll:
        extras.append(f"[Poll: {poll.question} {' / '.join(a.text for a in poll.answers)}]")
    text = "\n".join([_MENTION.sub(named, message.content), *extras]).strip()
    return text or ("@Keryx" if message.content else "")


def text_of(message: discord.Message, me: int) -> Text | None:
    quotes, files = [], list(message.attachments)
    for forwarded in message.message_snapshots:
        quotes.append(Quote(_shown(forwarded), source="forward"))
        files += forwarded.attachments
    if replied := _replied(message):
        text, author, number = _shown(replied), replied.author, str(replied.id)
        if author.id == me:
            quotes.append(Quote(text, source="bot", message_id=number))
        else:
            own = author.id == message.author.id
            quotes.append(Quote(text, author.display_name, "own" if own else "other", number))
            files += replied.attachments
    attachments = tuple(
        Attachment.of_type(
            file.url,
            file.filename,
            file.content_type or "",
            file.size,
            voice=file.is_voice_message(),
        )
        for file in files
    )
    words = words_of(message, me)
    return Text(words, tuple(quotes), attachments) if words or quotes or attachments else None


def as_posted(message: discord.Message) -> Posted:
    text = "\n".join([_shown(message), *(f"[File: {f.filename}]" for f in message.attachments)])
    names = {str(user.id): f"@{user.display_name}" for user in message.mentions}
    named = _MENTION.sub(lambda found: names.get(found[1], found[0].strip()) + found[2], text)
    at = message.created_at.timestamp()
    return Posted(str(message.id), message.author.display_name, at, named.strip())


def from_interaction(
    interaction: discord.Interaction, address: Address, *, direct: bool
) -> Envelope | None:
    data: dict[str, Any] = dict(interaction.data or {})
    body: Body
    if interaction.type is discord.InteractionType.component:
        body = Choice(data["custom_id"])
    elif interaction.type is discord.InteractionType.application_command:
        arguments = [str(option["value"]) for option in data.get("options", ())]
        body = Text(" ".join([f"/{data['name']}", *arguments]))
    else:
        return None
    at = interaction.created_at.timestamp()
    return Envelope(
        str(interaction.id), address, sender_of(interaction.user), body, at, direct=direct
    )


def _replied(message: discord.Message) -> discord.Message | None:
    replied = message.reference and message.reference.resolved
    return replied if isinstance(replied, discord.Message) else None


def _own_roles(message: discord.Message, me: int) -> list[int]:
    """A bot has a role of the same name, which people pick by mistake."""
    return [role.id for role in message.role_mentions if role.tags and role.tags.bot_id == me]


def _shown(message: discord.Message | discord.MessageSnapshot) -> str:
    embedded = (text for embed in message.embeds for text in (embed.title, embed.description))
    return "\n".join(filter(None, [message.content, *embedded]))
