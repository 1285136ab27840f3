"""A model server's address, key and traits, and the HTTP that every wire format shares."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_core import PydanticSerializationError, to_json

from agent_core.models.contract import BadAnswer, ModelUnavailable
from agent_core.models.faults import Refusal, Whereabouts
from agent_core.models.settings import THINK_SECONDS
from config.http_client import HttpClient
from config.tls import certificates
from config.translation import _
from config.version import VERSION

_LOOKUP_SECONDS, _WHOLE_LOOKUP_SECONDS = 5, 30
_STREAM_BYTES = 128 * 1024 * 1024
_LINE_BYTES = 16 * 1024 * 1024
_NOT_DATA = (b":", b"event:", b"id:", b"retry:")
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

DONE = object()
"""Among a stream's events, its `[DONE]`."""

Key = str | Callable[[], Awaitable[str]] | None


@dataclass(frozen=True)
class Traits:
    prefix: str = ""
    """What comes before a model's own name in `KERYX_MODEL`."""
    lean: bool = False
    window: int | None = None
    """Known for certain, so the server is not asked."""
    usual_window: int | None = None
    """For a model whose server does not say."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """More fields for every request."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The owner's own, which go over ours."""
    quirks: frozenset[str] = frozenset()
    """What a model would otherwise learn from its first refusal."""
    effort: str | None = None
    text_only: tuple[str, ...] = ()
    stall_seconds: float = THINK_SECONDS
    think_seconds: float = THINK_SECONDS


class Server:
    listing_path = "/models"

    def __init__(
        self, url: str, key: Key, *, key_setting: str, url_setting: str, **traits: Any
    ) -> None:
        """The settings' names are for error messages. `traits` are the fields of `Traits`."""
        self.traits = Traits(**traits)
        timeout = httpx2.Timeout(None, connect=10)  # Whoever reads an answer keeps the time.
        self._key = key
        self.client = HttpClient(
            base_url=url,
            timeout=timeout,
            verify=certificates(),
            follow_redirects=True,
            limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
            headers={"Accept": "application/json", "User-Agent": f"keryx/{VERSION}"},
            event_hooks={"request": [self._keep_keys_home]},
        )
        self.where = Whereabouts(self.client.base_url.netloc.decode(), key_setting, url_setting)
        self.headers: dict[str, str] = {}
        self.key_headers = {"Authorization": "Bearer {}"}
        if self.client.base_url.host.endswith(".openai.com"):
            self.headers = {h: os.environ[v] for h, v in _OPENAI_HEADERS.items() if os.getenv(v)}

    async def aclose(self) -> None:
        await self.client.aclose()

    async def names(self) -> list[str]:
        try:
            return sorted(self.traits.prefix + name for name in await self.listing())
        except Refusal as refusal:
            raise self.where.explain(refusal, "") from None

    async def listing(self) -> dict[str, dict[str, Any]]:
        """What the server says of each of its models, by name."""
        found = await self.look_up(self.listing_path)
        try:
            items = found if isinstance(found, list) else found.get("data") or found["models"]
            return {(i.get("id") or i["slug"]).removeprefix("models/"): i for i in items}
        except (AttributeError, KeyError, TypeError):
            if isinstance(found, dict):
                return {}
            raise self.where.not_an_api() from None

    async def look_up(self, path: str) -> Any:
        try:
            async with asyncio.timeout(_WHOLE_LOOKUP_SECONDS):
                response = await self._get(path)
        except (httpx2.RequestError, TimeoutError) as error:
            raise self.where.unreachable() from error
        if not response.is_success:
            raise Refusal(response.status_code, _body_of(response))
        return _body_of(response)

    async def events(self, path: str, body: Mapping[str, object]) -> AsyncGenerator[Any, None]:
        """Each streamed event, or the whole answer of a server that does not stream."""
        response = await self._post(path, body)
        streamed, rest = False, bytearray()
        try:
            async for line in _lines(response):
                if line.startswith((b"data:", b"error:")):
                    streamed = True
                    if data := line.partition(b":")[2].strip():
                        yield DONE if data == b"[DONE]" else _event(data)
                elif not line.startswith(_NOT_DATA) and len(rest) < _LINE_BYTES:
                    rest += line
        except httpx2.RequestError as error:
            raise ModelUnavailable(_("The connection to the model broke.")) from error
        finally:
            await response.aclose()
        if not streamed and rest.strip():
            if not rest.lstrip().startswith(b"{"):
                raise self.where.not_an_api()
            yield _event(bytes(rest))

    async def _get(self, path: str) -> httpx2.Response:
        headers = await self._headers()
        request = self.client.build_request("GET", path, headers=headers, timeout=_LOOKUP_SECONDS)
        return await self._send(request, stream=False)

    async def _post(self, path: str, body: Mapping[str, object]) -> httpx2.Response:
        headers = await self._headers()
        headers["Content-Type"] = "application/json"
        request = self.client.build_request("POST", path, content=_as_json(body), headers=headers)
        try:
            response = await self._send(request, stream=True)
            if response.is_success:
                return response
            await response.aread()
        except httpx2.RequestError as error:
            raise self.where.unreachable() from error
        raise Refusal(response.status_code, _body_of(response), response.headers)

    async def _send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        try:
            return await self.client.send(request, stream=stream)
        except (httpx2.RemoteProtocolError, httpx2.ReadError):
            # A server may close a kept connection just as it is used again.
            return await self.client.send(request, stream=stream)

    async def _headers(self) -> httpx2.Headers:
        key = await self._key() if callable(self._key) else self._key
        keyed = {name: form.format(key or "none") for name, form in self.key_headers.items()}
        headers = httpx2.Headers(keyed | self.headers)
        headers.update(self.traits.headers)
        return headers

    async def _keep_keys_home(self, request: httpx2.Request) -> None:
        """On a redirect to another host, the client itself drops only `Authorization`."""
        if request.url.host != self.client.base_url.host:
            for name in (*self.key_headers, *self.traits.headers):
                request.headers.pop(name, None)


def _as_json(body: Mapping[str, object]) -> bytes:
    """`json` takes three times as long, which shows in a long conversation."""
    try:
        return to_json(body)
    except PydanticSerializationError:  # A lone surrogate, or very deep nesting.
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _body_of(response: httpx2.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text.strip()


async def _lines(response: httpx2.Response) -> AsyncGenerator[bytes, None]:
    """Split as bytes, since text would also split at a U+2028 inside a JSON string."""
    partial, size = b"", 0
    async for piece in response.aiter_bytes():
        if (size := size + len(piece)) > _STREAM_BYTES:
            raise BadAnswer(f"The model's server sent over {_STREAM_BYTES:,} bytes.")
        *lines, partial = (partial + piece).split(b"\n")
        if len(partial) > _LINE_BYTES:
            raise BadAnswer("The model's server sent a line without an end.")
        for line in lines:
            yield line
    yield partial


def _event(data: bytes) -> Any:
    try:
        event = json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        raise BadAnswer(_("The model's answer was garbled.")) from None
    if isinstance(event, dict) and event.get("error"):
        raise Refusal(None, event)
    return event
