"""The ways to reach a server: a child process, streamable HTTP, or the older SSE."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, TextIO

import httpx2
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from agent_core.mcp.oauth import user_auth
from agent_core.mcp.settings import ServerSettings, expand
from config.proxies import Proxies
from config.settings import Config

MESSAGE_BYTES = 32 * 1024 * 1024
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")
_LAST_WORDS_BYTES = 1500


class _Bounded(httpx2.AsyncByteStream):
    """The SDK bounds each event of a stream, but not an answer that comes as plain JSON."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._body:
            if (size := size + len(piece)) > MESSAGE_BYTES:
                raise httpx2.StreamError(f"the answer is over {MESSAGE_BYTES:,} bytes")
            yield piece

    async def aclose(self) -> None:
        await self._body.aclose()


class Transport(asyncio.Protocol):
    """Also keeps what the far side last complained of, which the SDK's errors leave out."""

    def __init__(self, config: Config, name: str, settings: ServerSettings) -> None:
        self._config = config
        self._name = name
        self._settings = settings
        self.last_words = b""
        self.status: int | None = None

    def data_received(self, data: bytes) -> None:
        self.last_words = (self.last_words + data)[-_LAST_WORDS_BYTES:]

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        async with contextlib.AsyncExitStack() as stack:
            if self._settings.command:
                errors = await stack.enter_async_context(self._listening())
                yield await stack.enter_async_context(stdio_client(self._process(), errors))
            else:
                yield await self._connect(stack)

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
                sse_client(url, headers, 30, auth=auth, max_sse_event_size=MESSAGE_BYTES)
            )
        http = await asyncio.to_thread(  # It reads the certificates.
            httpx2.AsyncClient,
            headers=headers,
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_status, _bound]},
        )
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


async def _bound(response: httpx2.Response) -> None:
    events = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")
    if not events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream)
