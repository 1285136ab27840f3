"""Slack's events as envelopes."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any

import structlog
from slack_sdk.web.async_client import AsyncWebClient

from config.errors import KeryxError
from connectors.abilities import Posted
from connectors.contract import RetryLater, Undeliverable
from connectors.envelope import (
    Address,
    Attachment,
    Body,
    Choice,
    Edit,
    Envelope,
    Quote,
    Sender,
    Text,
)
from connectors.rest import Json
from connectors.slack import SlackSettings
from connectors.slack.api import calling
from connectors.slack.blocks import from_mrkdwn, text_in

log = structlog.get_logger()
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message")
_SLACK_ITSELF = ("USLACKBOT", "USLACK")
_USER = re.compile(r"<@(\w+)")
_THREAD_MESSAGES = 50


class Events:
    def __init__(
        self, web: AsyncWebClient, settings: SlackSettings, instance: str, me: str
    ) -> None:
        self._web, self._settings, self._instance, self.me = web, settings, instance, me
        self._names: dict[str, str] = {}

    async def from_press(self, press: Json) -> Envelope:
        action, channel = press["actions"][0], press["channel"]["id"]
        user, thread = press["user"]["id"], _thread_of(press["message"])
        key, body = f"choice:{user}:{action['action_ts']}", Choice(action["value"])
        return await self._envelope(key, channel, thread, user, body)

    async def from_message(self, channel: str, message: Json) -> Envelope | None:
        """One key and one envelope, whether it came as `message`, `app_mention` or history."""
        if not self._by_a_person(message) or message.get("subtype") not in _WRITTEN:
            return None
        quotes = [
            Quote(await self._plain(text_in(item)), item.get("author_name", ""), "forward")
            for item in message.get("attachments", ())
            if not item.get("from_url") or item.get("is_share") or item.get("is_msg_unfurl")
        ]
        if (thread := _thread_of(message)) and self._calls_on_us(message):
            quotes += await self._unheard(channel, thread, message["ts"])
        files = tuple([await self._attachment(file) for file in message.get("files", ())])
        body = Text(await self._words(message), tuple(quotes), files)
        if not (body.text or quotes or files):
            return None
        return await self._about(message, f"{channel}:{message['ts']}", channel, body)

    async def from_event(self, event: Json) -> Envelope | None:
        if event.get("edited"):
            return None
        if event.get("subtype") != "message_changed":
            return await self.from_message(event["channel"], event)
        message, before = event["message"], event.get("previous_message", {})
        # A link's preview, or a reply in its thread, changes a message too.
        changed = message.get("edited") and message.get("text") != before.get("text")
        if not changed or not self._by_a_person(message):
            return None
        key = f"edit:{event['channel']}:{message['ts']}:{message['edited']['ts']}"
        return await self._about(message, key, event["channel"], Edit(await self._words(message)))

    async def from_command(self, command: Json) -> Envelope:
        """`/keryx new` is `/new`."""
        user, channel = command["user_id"], command["channel_id"]
        if channel.startswith("D"):  # It may have been typed in their chat with someone else.
            with calling():
                channel = (await self._web.conversations_open(users=user))["channel"]["id"]
        words = (await self._plain(command["text"])).removeprefix("/") or "help"
        key = f"command:{command['trigger_id']}"
        return await self._envelope(key, channel, "", user, Text(f"/{words}"))

    async def history(self, address: Address, limit: int, before: str | None) -> list[Posted]:
        where: Json = {"channel": address.chat, "latest": before}
        if address.thread:  # A thread comes oldest first, and a channel newest first.
            replies = pages(self._web.conversations_replies, "messages", ts=address.thread, **where)
            messages = [message async for message in replies][-limit:]
        else:
            with calling():
                messages = (await self._web.conversations_history(**where, limit=limit))["messages"]
            messages.reverse()
        return [await self._as_posted(message) for message in messages]

    async def _attachment(self, file: Json) -> Attachment:
        if file.get("file_access") == "check_file_info":  # From a Slack Connect channel.
            try:
                with calling():
                    file = (await self._web.files_info(file=file["id"]))["file"]
            except Undeliverable as error:
                log.warning("file not found", connector="slack", reason=str(error))
        return Attachment.of_type(
            file.get("url_private_download", ""),
            file.get("name", "file"),
            file.get("mimetype", ""),
            file.get("size"),
            voice=file.get("subtype") == "slack_audio",
        )

    async def _as_posted(self, message: Json) -> Posted:
        user, replies = message.get("user"), message.get("reply_count")
        author = "Keryx" if user == self.me else await self._name(user) if user else "A bot"
        extras = [f"[File: {file.get('name')}]" for file in message.get("files", ())]
        if replies:
            extras.append(f"[Replies in its thread: {replies}]")
        lines = "\n".join([await self._plain(_shown(message)), *extras]).strip()
        return Posted(message["ts"], author, float(message["ts"]), lines)

    async def _about(self, message: Json, key: str, channel: str, body: Body) -> Envelope:
        envelope = await self._envelope(key, channel, _thread_of(message), message["user"], body)
        addressed = envelope.direct or self._calls_on_us(message)
        if addressed and not envelope.direct and not envelope.address.thread:
            envelope = replace(envelope, address=replace(envelope.address, thread=message["ts"]))
        return replace(
            envelope, at=float(message["ts"]), message_id=message["ts"], addressed=addressed
        )

    async def _envelope(
        self, key: str, channel: str, thread: str, user: str, body: Body
    ) -> Envelope:
        address = Address("slack", self._instance, channel, thread)
        sender = Sender(user, await self._name(user))
        return Envelope(key, address, sender, body, time.time(), direct=channel.startswith("D"))

    async def _unheard(self, channel: str, thread: str, before: str) -> list[Quote]:
        """What the thread's conversation lacks: its start, and words of people not admitted."""
        settings = self._settings
        if channel not in settings.allowed_groups:
            return []
        try:
            replies = pages(self._web.conversations_replies, "messages", channel=channel, ts=thread)
            earlier = [message async for message in replies if float(message["ts"]) < float(before)]
        except Undeliverable as error:
            log.warning("thread not read", connector="slack", reason=str(error))
            return []
        ours = [n for n, message in enumerate(earlier) if message.get("user") == self.me]
        asked = [n for n in range(max(ours, default=0)) if self._calls_on_us(earlier[n])]
        if asked:
            heard = {self.me, settings.owner, *settings.allowed_users} - {None}
            earlier = [m for m in earlier[asked[-1] + 1 :] if m.get("user") not in heard]
        return [
            Quote(
                await self._plain(_shown(m)),
                await self._name(m["user"]) if m.get("user") else m.get("username", ""),
                "bot" if m.get("user") == self.me else "other",
                m["ts"],
            )
            for m in earlier[:1] + earlier[1:][-_THREAD_MESSAGES:]
        ]

    def _by_a_person(self, message: Json) -> bool:
        return (
            message.get("user") not in (None, self.me, *_SLACK_ITSELF) and "bot_id" not in message
        )

    def _calls_on_us(self, message: Json) -> bool:
        return self.me in _USER.findall(_mrkdwn(message)) or (
            message.get("parent_user_id") == self.me
        )

    async def _words(self, message: Json) -> str:
        text = _mrkdwn(message)
        return await self._plain(text) or ("@Keryx" if text else "")

    async def _plain(self, text: str) -> str:
        names = {user: f"@{await self._name(user)}" for user in set(_USER.findall(text)[:20])}
        return from_mrkdwn(text, names | {self.me: ""})

    async def _name(self, user: str) -> str:
        if user not in self._names and user != self.me:
            try:
                with calling():
                    found = (await self._web.users_info(user=user))["user"]
                self._names[user] = found.get("real_name") or found["name"]
            except KeryxError as error:  # A name is not worth holding a message up for.
                log.debug("name not found", connector="slack", reason=str(error))
        return self._names.get(user, user)


async def pages(
    method: Callable[..., Awaitable[Any]], key: str, **arguments: object
) -> AsyncIterator[Json]:
    """Every item of a listing. A rate limit is waited out, or a long one would never end."""
    cursor = None
    while True:
        try:
            with calling():
                page = await method(**arguments, cursor=cursor, limit=200)
        except RetryLater as error:
            if error.after is None:
                raise
            await asyncio.sleep(error.after)
            continue
        for item in page[key]:
            yield item
        if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
            return


def _mrkdwn(message: Json) -> str:
    return text_in(message.get("text") or message.get("blocks"))


def _shown(message: Json) -> str:
    return text_in([_mrkdwn(message), message.get("attachments")])


def _thread_of(message: Json) -> str:
    """A thread's first message is not in it."""
    thread: str = message.get("thread_ts", "")
    return "" if thread == message["ts"] else thread
