"""Telegram's updates as envelopes."""

import re
import time

from connectors.envelope import (
    Address,
    Attachment,
    AttachmentKind,
    Body,
    Choice,
    Edit,
    Envelope,
    Moved,
    Quote,
    Reaction,
    Sender,
    Text,
)
from connectors.telegram.objects import Chat, Contents, Message, Origin, Update, User

WANTED = ("message", "edited_message", "callback_query", "message_reaction")
_SPLIT_PASTE_LENGTH = 4000
_STORY = "[A story, which Telegram does not show to bots]"
_RICH_TEXTS = ("summary", "text", "expression", "caption")
_COMMAND_FOR = re.compile(r"(/\w+)@(\w+)")


def moved(group: Address, chat: str) -> Envelope:
    key, nobody = f"moved:{group.chat}", Sender("", "")
    return Envelope(key, group, nobody, Moved(chat), time.time(), direct=False)


def to_envelope(update: Update, me: User) -> Envelope | None:
    chat, user, message = _setting(update)
    if (said := update.message) and (said.migrate_to_chat_id or said.migrate_from_chat_id):
        old, new = (
            said.migrate_from_chat_id or said.chat.id,
            said.migrate_to_chat_id or said.chat.id,
        )
        return moved(Address("telegram", str(me.id), str(old)), str(new))
    if chat is None or (sender := _sender(update.message or update.edited_message, user)) is None:
        return None
    thread = str(message.message_thread_id) if message and message.is_topic_message else ""
    body: Body | None = None
    addressed, at = True, time.time()
    if query := update.callback_query:
        held_by = str(query.message.id) if query.message else None
        body = Choice(query.data, message_id=held_by)
        key, message_id = f"choice:{query.id}", None
    elif reacted := update.message_reaction:
        emoji = [r.emoji for r in reacted.new_reaction if r.emoji]
        key, message_id = f"reaction:{update.update_id}", reacted.message_id
        body = Reaction(emoji[-1]) if emoji else None
    elif message and (heard := _words(message, me)):
        text, addressed = heard
        key, message_id, at = f"{chat.id}:{message.id}", message.id, message.date
        if not update.edited_message:
            body = _text(message, text, me)
        elif text and not message.forward_origin:  # A forward's words are not its sender's.
            key, body = f"edit:{update.update_id}", Edit(text)
    if body is None:
        return None
    direct = chat.type == "private"
    return Envelope(
        key,
        Address("telegram", str(me.id), str(chat.id), thread),
        sender,
        body,
        at,
        message_id=None if message_id is None else str(message_id),
        direct=direct,
        addressed=direct or addressed,
    )


def _setting(update: Update) -> tuple[Chat | None, User | None, Message | None]:
    """Where it happened, who did it, and the message that was written or holds the button."""
    if message := update.message or update.edited_message:
        return message.chat, message.from_user, message
    if (query := update.callback_query) and query.message:
        return query.message.chat, query.from_user, query.message
    if reacted := update.message_reaction:
        return reacted.chat, reacted.user, None
    return None, None, None


def _same(one: User | None, other: User | None) -> bool:
    return one is not None and other is not None and one.id == other.id


def _sender(message: Message | None, user: User | None) -> Sender | None:
    """An anonymous admin writes as the group, and a channel's owner may write as the channel."""
    if message and (chat := message.sender_chat):
        if message.is_automatic_forward:
            return None  # A post of the channel that the group discusses.
        name = "An anonymous admin" if chat.id == message.chat.id else chat.title or "A channel"
        return Sender(str(chat.id), name, anonymous=True)
    if user is None or user.is_bot:
        return None
    return Sender(str(user.id), user.full_name, language=user.language_code)


def _words(message: Message, me: User) -> tuple[str, bool] | None:
    """The text without our own name, and whether it is meant for us. None for another bot's."""
    text, name = _written(message), me.username.lower()
    if command := _COMMAND_FOR.match(text):
        return (command[1] + text[command.end() :], True) if command[2].lower() == name else None
    text, mentions = re.subn(rf"(?<!\w)@{re.escape(name)}\b ?", "", text, flags=re.IGNORECASE)
    entities = (*message.entities, *message.caption_entities)
    links = [entity.url for entity in entities if entity.type == "text_link"]
    replied = _replied(message)
    addressed = (
        mentions > 0
        or (replied is not None and _same(replied.from_user, me))
        or any(_same(entity.user, me) for entity in entities)
    )
    return "\n".join([text, *filter(None, links)]).strip() or message.text, addressed


def _written(message: Message) -> str:
    return _flattened(message.rich_message) or message.text or message.caption


def _flattened(node: object, between: str = "\n") -> str:
    if isinstance(node, list):
        return between.join(filter(None, (_flattened(item, between) for item in node)))
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    line = "".join(_flattened(node.get(key), "") for key in _RICH_TEXTS)
    link = f" ({node['url']})" if "url" in node else ""
    rows = [_flattened(row, " | ") for row in node.get("cells", ())]
    return _flattened([line + link, *rows, node.get("items"), node.get("blocks")])


def _replied(message: Message) -> Message | None:
    """In a forum every message "replies" to its topic's first, which is no reply."""
    replied = message.reply_to_message
    return None if replied is None or replied.forum_topic_created else replied


def _text(message: Message, text: str, me: User) -> Text | None:
    text = "\n".join(filter(None, [text, _described(message)]))
    attachments = attachments_of(message)
    if not text and not attachments:
        return None  # Someone joined, a message was pinned, and the like.
    more_follows = bool(message.media_group_id) or len(text) >= _SPLIT_PASTE_LENGTH
    quotes = []
    if origin := message.forward_origin:
        quotes.append(Quote(text, _author(origin), "forward"))
        text, more_follows = "", True
    if replied := _replied(message):
        quotes.append(_quote(message, replied, me))
        ours = _same(replied.from_user, me)  # What our own voice said is in the conversation.
        attachments += tuple(a for a in attachments_of(replied) if not ours or a.kind == "image")
    elif elsewhere := message.external_reply:
        words = message.quote.text if message.quote else ""
        quotes.append(Quote(_with_contents(words, elsewhere), _author(elsewhere.origin)))
        attachments += attachments_of(elsewhere)
    elif message.reply_to_story:
        quotes.append(Quote(_STORY))
    return Text(text, tuple(quotes), attachments, more_follows)


def _author(origin: Origin) -> str:
    if origin.sender_user:
        return origin.sender_user.full_name
    chat = origin.chat or origin.sender_chat
    return chat.title if chat else origin.sender_user_name


def _quote(message: Message, replied: Message, me: User) -> Quote:
    text = _with_contents(message.quote.text if message.quote else _written(replied), replied)
    author = replied.from_user.full_name if replied.from_user else ""
    if chat := replied.sender_chat:
        return Quote(text, chat.title, "other", str(replied.id))
    if replied.forward_origin:
        return Quote(text, "", "forward", str(replied.id))
    if _same(replied.from_user, me):
        return Quote(text, author, "bot", str(replied.id))
    own = _same(replied.from_user, message.from_user)
    return Quote(text, author, "own" if own else "other", str(replied.id))


def _with_contents(text: str, message: Contents) -> str:
    files = (f"[{file.kind.capitalize()}: {file.name}]" for file in attachments_of(message))
    return "\n".join(filter(None, [text, _described(message), *files]))


def _described(message: Contents) -> str:
    """Words for what has no text and no file."""
    if place := message.location:
        venue = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"[Location: {venue}{place.latitude}, {place.longitude}]"
    if contact := message.contact:
        return f"[Contact: {contact.first_name} {contact.last_name} {contact.phone_number}]"
    if poll := message.poll:
        return f"[Poll: {poll.question} {' / '.join(option.text for option in poll.options)}]"
    if checklist := message.checklist:
        return f"[Checklist: {checklist.title} {' / '.join(task.text for task in checklist.tasks)}]"
    if message.story:
        return _STORY
    if message.sticker:
        return f"[Sticker {message.sticker.emoji}]"
    return f"[{message.dice.emoji} {message.dice.value}]" if message.dice else ""


def attachments_of(message: Contents) -> tuple[Attachment, ...]:
    if message.photo:
        photo = message.photo[-1]
        return (Attachment(photo.file_id, "image", "photo.jpg", "image/jpeg", photo.file_size),)
    if voice := message.voice:
        return (Attachment(voice.file_id, "voice", "voice.ogg", "audio/ogg", voice.file_size),)
    if note := message.video_note:
        return (Attachment(note.file_id, "video", "video.mp4", "video/mp4", note.file_size),)
    if file := message.audio or message.video or message.document:
        name, media_type = file.file_name or "file", file.mime_type
        if message.document:
            return (Attachment.of_type(file.file_id, name, media_type, file.file_size),)
        kind: AttachmentKind = "audio" if message.audio else "video"
        return (Attachment(file.file_id, kind, name, media_type, file.file_size),)
    return ()
