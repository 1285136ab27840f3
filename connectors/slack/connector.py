"""Talks to Slack, through Bolt and its SDK."""

import re
from collections.abc import Sequence
from functools import cached_property

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from config.errors import SetupError
from config.settings import Config
from connectors.abilities import Posted
from connectors.bookmark import Bookmark
from connectors.contract import Capabilities, Inbox, Part, Rate, Undeliverable
from connectors.envelope import Address, Attachment
from connectors.files import bytes_of, check_size
from connectors.markup import RichText
from connectors.network import fetch_file, new_session, reaching, sending
from connectors.rest import Json
from connectors.slack import SlackSettings
from connectors.slack.api import TOKEN_FIXES, calling
from connectors.slack.blocks import to_message
from connectors.slack.events import Events
from connectors.slack.listener import Listener

SCOPES = {
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "users:read",
}
_PING_SECONDS = 30
_CAPABILITIES = Capabilities(
    max_length=3000,
    max_spans=100,
    max_file_bytes=50 * 2**20,
    buttons=True,
    pairing=True,
    chat_rate=Rate(20, 20),
)


class Slack:
    silence_limit: float | None = _PING_SECONDS * 3

    def __init__(self, config: Config) -> None:
        settings = self._settings = config.read(SlackSettings)
        self._token = settings.bot_token.get_secret_value()
        self._app_token = settings.app_token.get_secret_value()
        if not self._token.startswith("xoxb-"):
            raise SetupError(
                "SLACK_BOT_TOKEN is not a bot token.", fix=TOKEN_FIXES["SLACK_BOT_TOKEN"]
            )
        if not self._app_token.startswith("xapp-"):
            raise SetupError(
                "SLACK_APP_TOKEN is not an app-level token.", fix=TOKEN_FIXES["SLACK_APP_TOKEN"]
            )
        app = re.match(r"xapp-\d+-(\w+)-", self._app_token)
        self.instance = app[1] if app else "app"

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return new_session()

    @cached_property
    def _web(self) -> AsyncWebClient:
        # By default the SDK sends again after a dropped connection, which can post twice.
        return AsyncWebClient(
            self._token, f"{self._settings.api_base}/", session=self._session, retry_handlers=[]
        )

    def capabilities(self, address: Address) -> Capabilities:
        return _CAPABILITIES

    async def check(self) -> str:
        me, granted = await self._identity()
        await self._socket_url()
        if granted and (missing := SCOPES - granted):
            raise SetupError(
                f"The Slack app lacks the scopes {', '.join(sorted(missing))}.",
                fix="Add them under OAuth & Permissions, and reinstall the app.",
            )
        return f"@{me['user']} in {me['team']}"

    async def run(self, inbox: Inbox) -> None:
        me, _ = await self._identity()
        events = Events(self._web, self._settings, self.instance, me["user_id"])
        listener = Listener(self._web, self._settings, events, inbox, await Bookmark.load(inbox))
        while True:
            with reaching("Slack"):
                async with self._session.ws_connect(
                    await self._socket_url(), autoping=False, heartbeat=_PING_SECONDS
                ) as socket:
                    await listener.listen(socket)

    async def send(self, address: Address, part: Part) -> str:
        channel, thread = address.chat, address.thread or None
        with sending(), calling():
            for file in part.files:
                data = await bytes_of(file)
                uploaded = await self._web.files_upload_v2(
                    channel=channel, thread_ts=thread, filename=file.name, file=data
                )
                return str(uploaded["file"]["id"])
            # Slack fetches a link to unfurl it, which would carry out what a model put in it.
            sent = await self._web.chat_postMessage(
                channel=channel,
                thread_ts=thread,
                unfurl_links=False,
                unfurl_media=False,
                **to_message(part),
            )
            return str(sent["ts"])

    async def edit(self, address: Address, message_id: str, part: Part) -> None:
        with sending(), calling():
            await self._web.chat_update(channel=address.chat, ts=message_id, **to_message(part))

    async def delete(self, address: Address, message_id: str) -> None:
        with sending(), calling():
            await self._web.chat_delete(channel=address.chat, ts=message_id)

    async def history(self, address: Address, limit: int, before: str | None) -> Sequence[Posted]:
        me, _ = await self._identity()
        events = Events(self._web, self._settings, self.instance, me["user_id"])
        return await events.history(address, limit, before)

    async def react(self, address: Address, message_id: str, emoji: str) -> None:
        name = emoji.strip(":")
        with calling():
            await self._web.reactions_add(channel=address.chat, timestamp=message_id, name=name)

    async def pin(self, address: Address, message_id: str, *, pinned: bool) -> None:
        change = self._web.pins_add if pinned else self._web.pins_remove
        with calling():
            await change(channel=address.chat, timestamp=message_id)

    async def open_thread(self, address: Address, title: str) -> str:
        """Any message can start one."""
        return await self.send(address, Part("", RichText(title), title))

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        check_size(attachment.size, limit)
        url, api = URL(attachment.ref), URL(self._settings.api_base)
        # The token goes along, and a shared file's link may lead anywhere.
        if url.scheme != api.scheme or not f".{url.host}".endswith(f".{api.host}"):
            raise Undeliverable("It is not stored in Slack.", fix="Upload it, or send its link.")
        headers = {"Authorization": f"Bearer {self._token}"}
        data = await fetch_file("Slack", attachment.ref, limit, headers)
        if data[:15].lower() == b"<!doctype html>" and len(data) != attachment.size:
            raise Undeliverable(
                "Slack sent its login page instead.", fix="Give the app the files:read scope."
            )
        return data

    async def aclose(self) -> None:
        await self._session.close()

    async def _identity(self) -> tuple[Json, set[str]]:
        with calling():
            me = await self._web.auth_test()
        granted = set(re.findall(r"[^,\s]+", me.headers.get("x-oauth-scopes", "")))
        return {key: me[key] for key in ("user", "user_id", "team")}, granted

    async def _socket_url(self) -> str:
        try:
            with calling("SLACK_APP_TOKEN"):
                opened = await self._web.apps_connections_open(app_token=self._app_token)
        except Undeliverable as error:
            raise SetupError(
                f"SLACK_APP_TOKEN opens no socket. {error.cause}",
                fix=TOKEN_FIXES["SLACK_APP_TOKEN"],
            ) from error
        return str(opened["url"])
