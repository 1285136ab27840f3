"""The Bot API's objects, with only the fields that Keryx reads."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class _Object(BaseModel):
    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)


class User(_Object):
    id: int
    is_bot: bool
    first_name: str
    last_name: str = ""
    username: str = ""
    language_code: str = ""
    can_read_all_group_messages: bool = False

    @property
    def full_name(self) -> str:
        return f"{self.first_name} {self.last_name}" if self.last_name else self.first_name


class Chat(_Object):
    id: int
    type: str
    title: str = ""


class Entity(_Object):
    type: str
    url: str = ""
    user: User | None = None


class Origin(_Object):
    """Whose a forwarded or quoted message was."""

    sender_user: User | None = None
    sender_user_name: str = ""
    sender_chat: Chat | None = None
    chat: Chat | None = None


class Media(_Object):
    """A photo in one size, a voice note, a video, a document and the like."""

    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int | None = None


class Words(_Object):
    """A poll's option, a checklist's task, or the part of a message that a reply quotes."""

    text: str


class Location(_Object):
    latitude: float
    longitude: float


class Venue(_Object):
    title: str
    address: str


class Contact(_Object):
    phone_number: str
    first_name: str
    last_name: str = ""


class Poll(_Object):
    question: str
    options: list[Words]


class Checklist(_Object):
    title: str
    tasks: list[Words]


class Emoji(_Object):
    """A sticker, a die or a reaction. A custom or paid reaction has no emoji."""

    emoji: str = ""
    value: int = 0


class Contents(_Object):
    """What a message holds besides its text."""

    photo: list[Media] = []
    voice: Media | None = None
    video_note: Media | None = None
    audio: Media | None = None
    video: Media | None = None
    document: Media | None = None
    location: Location | None = None
    venue: Venue | None = None
    contact: Contact | None = None
    poll: Poll | None = None
    checklist: Checklist | None = None
    story: Any = None
    sticker: Emoji | None = None
    dice: Emoji | None = None


class ExternalReply(Contents):
    origin: Origin


class Message(Contents):
    id: int = Field(alias="message_id")
    date: int
    chat: Chat
    from_user: User | None = Field(None, alias="from")
    sender_chat: Chat | None = None
    message_thread_id: int | None = None
    is_topic_message: bool = False
    is_automatic_forward: bool = False
    media_group_id: str = ""
    text: str = ""
    caption: str = ""
    rich_message: Any = None
    entities: list[Entity] = []
    caption_entities: list[Entity] = []
    forward_origin: Origin | None = None
    reply_to_message: "Message | None" = None
    external_reply: ExternalReply | None = None
    reply_to_story: Any = None
    quote: Words | None = None
    forum_topic_created: Any = None
    migrate_to_chat_id: int | None = None
    migrate_from_chat_id: int | None = None


class CallbackQuery(_Object):
    id: str
    from_user: User = Field(alias="from")
    message: Message | None = None
    data: str = ""


class MessageReaction(_Object):
    chat: Chat
    message_id: int
    user: User | None = None
    new_reaction: list[Emoji]


class Update(_Object):
    update_id: int
    message: Message | None = None
    edited_message: Message | None = None
    callback_query: CallbackQuery | None = None
    message_reaction: MessageReaction | None = None
