"""The ways to reach a server: a child process, streamable HTTP, or the older SSE."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO, cast

import anyio
import httpx2
from anyio.streams.text import TextReceiveStream
from mcp import StdioServerParameters
from mcp.client import stdio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agent_core.mcp.oauth import user_auth
from agent_core.mcp.settings import ServerSettings, expand
from config.http_client import HttpClient
from config.proxies import Proxies
from config.settings import Config

MESSAGE_BYTES = 32 * 1024 * 1024
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")
_LAST_WORDS_BYTES = 1500
_FLOOD_BYTES, _FLOOD_PAUSE_SECONDS = 32 * 1024, 0.01
_too_long: ContextVar[Callable[[], None] | None] = ContextVar("too_long", default=None)


class _BoundedText(TextReceiveStream):
    """A child's output, which ends at a line that is too long."""

    _line = 0

    async def receive(self) -> str:
        text = await super().receive()
        self._line += len(text.partition("\n")[0].encode(errors="replace"))
        if self._line > MESSAGE_BYTES and (tell := _too_long.get()):
            tell()
            raise anyio.EndOfStream
        if "\n" in text:
            self._line = len(text.rpartition("\n")[2].encode(errors="replace"))
        return text


# The SDK gathers a line without limit, and has no option for one.
vars(stdio)["TextReceiveStream"] = _BoundedText


class Transport(asyncio.Protocol):
    """Also keeps what the far side last complained of, which the SDK's errors leave out."""

    def __init__(
        self, config: Config, name: str, settings: ServerSettings, close: Callable[[], None]
    ) -> None:
        self._config = config
        self._name = name
        self._settings = settings
        self._close = close
        self.sent_too_much = False
        self.last_words = b""
        self.status: int | None = None

    def data_received(self, data: bytes) -> None:
        self.last_words = (self.last_words + data)[-_LAST_WORDS_BYTES:]
        if len(data) >= _FLOOD_BYTES:  # Or endless complaints would take a whole core.
            self._errors.pause_reading()
            asyncio.get_running_loop().call_later(_FLOOD_PAUSE_SECONDS, self._errors.resume_reading)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._errors = cast(asyncio.ReadTransport, transport)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        async with contextlib.AsyncExitStack() as stack:
            if self._settings.command:
                errors = await stack.enter_async_context(self._listening())
                _too_long.set(self._give_up)
                yield await stack.enter_async_context(stdio.stdio_client(self._process(), errors))
            else:
                yield await self._connect(stack)

    def _give_up(self) -> None:
        """Nothing tells whose answer it is, or that it will ever end."""
        self.sent_too_much = True
        self._close()

    def _process(self) -> StdioServerParameters:
        settings, environ = self._settings, self._config.environ
        inherited = {name: environ[name] for name in _INHERITED if name in environ}
        inherited |= Proxies.of(self._config).variables
        return StdioServerParameters(
            command=self._path(settings.command),
            args=list(map(self._path, settings.args)),
            env=inherited | {name: self._filled(value) for name, value in settings.env.items()},
            # Never Keryx's own directory: `python -m` and npx would run whatever lies there.
            cwd=self._path(settings.cwd or "~"),
        )

    async def _connect(self, stack: contextlib.AsyncExitStack) -> Any:
        settings, url = self._settings, self._filled(self._settings.url)
        headers = {name: self._filled(value) for name, value in settings.headers.items()}
        keyed = "authorization" in map(str.lower, headers) or "@" in url.split("/")[2]
        auth = None if keyed else user_auth(self._config, self._name, settings)
        if settings.transport == "sse":
            return await stack.enter_async_context(
                sse_client(
                    url,
                    headers,
                    30,
                    httpx_client_factory=_client,
                    auth=auth,
                    max_sse_event_size=MESSAGE_BYTES,
                )
            )
        timeout = httpx2.Timeout(30, read=None)
        http = await asyncio.to_thread(_client, headers, timeout, auth)  # It reads certificates.
        http.event_hooks["response"].append(self._note_status)
        return await stack.enter_async_context(
            streamable_http_client(
                url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MESSAGE_BYTES,
                keep_open_on_network_error=True,
            )
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.status = response.status_code if response.is_error else None

    @contextlib.asynccontextmanager
    async def _listening(self) -> AsyncIterator[TextIO]:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as source, os.fdopen(writing, "w") as errors:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: self, source)
            with contextlib.closing(pipe):
                yield errors

    def _filled(self, text: str) -> str:
        return expand(self._config, self._name, text)

    def _path(self, text: str) -> str:
        text = self._filled(text)
        if text == "~" or text.startswith("~/"):
            return f"{self._config.environ.get('HOME') or Path.home()}{text[1:]}"
        return text


def _client(
    headers: dict[str, str] | None = None,
    timeout: httpx2.Timeout | None = None,
    auth: httpx2.Auth | None = None,
) -> httpx2.AsyncClient:
    """The SDK bounds each event of a stream, but no answer that it reads whole."""
    return HttpClient(
        httpx2.StreamError, MESSAGE_BYTES, headers=headers, timeout=timeout, auth=auth
    )
