"""Calls to the Bot API."""

import asyncio
import json
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from config.http_client import HttpClient
from config.text import well_formed
from config.tls import certificates

PATIENCE_SECONDS = 30
_CONNECT_SECONDS, _UPLOAD_SECONDS = 5, 120
_CONNECTIONS = 64


class Refused(Exception):
    """Any answer but a result, from the Bot API or from a proxy on the way."""

    def __init__(self, status: int, answer: Mapping[str, Any]) -> None:
        said = str(answer.get("description") or f"HTTP {status}")
        super().__init__(said.removeprefix("Bad Request: ").capitalize() if status == 400 else said)
        parameters = answer.get("parameters") or {}
        self.status = status
        self.retry_after: float | None = parameters.get("retry_after")
        self.moved_to: int | None = parameters.get("migrate_to_chat_id")

    @property
    def is_bad_request(self) -> bool:
        """The call itself is at fault, so another form of it may pass."""
        return self.status == HTTPStatus.BAD_REQUEST and not (self.moved_to or self.retry_after)


class BotApi:
    """Its methods raise `Refused`, or `httpx2.RequestError` where no answer came."""

    def __init__(self, base: str, token: str) -> None:
        self._methods, self._files = f"{base}/bot{token}", f"{base}/file/bot{token}"
        self._client = HttpClient(
            verify=certificates(),
            timeout=_timeout(),
            limits=httpx2.Limits(max_connections=_CONNECTIONS),
        )

    async def call(
        self, method: str, *, patience: float = PATIENCE_SECONDS, **arguments: object
    ) -> Any:
        """An argument that is None is left out."""
        return await self._post(method, data=_form(arguments), timeout=_timeout(read=patience))

    async def upload(
        self, method: str, field: str, name: str, data: bytes, **arguments: object
    ) -> Any:
        files = {field: (well_formed(name), data)}
        # The server answers only once it has passed the file on.
        timeout = _timeout(read=_UPLOAD_SECONDS, write=_UPLOAD_SECONDS)
        return await self._post(method, data=_form(arguments), files=files, timeout=timeout)

    async def download(self, file_path: str) -> bytes:
        """A server of one's own that runs with `--local` names a file on its machine."""
        if (path := Path(file_path)).is_absolute() and await asyncio.to_thread(path.is_file):
            return await asyncio.to_thread(path.read_bytes)
        response = await self._client.get(f"{self._files}/{quote(file_path)}")
        if not response.is_success:
            raise Refused(response.status_code, _parsed(response))
        return response.content

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, method: str, **options: Any) -> Any:
        response = await self._client.post(f"{self._methods}/{method}", **options)
        answer = _parsed(response)
        if not response.is_success or "result" not in answer:
            raise Refused(response.status_code, answer)
        return answer["result"]


def _timeout(read: float = PATIENCE_SECONDS, write: float = PATIENCE_SECONDS) -> httpx2.Timeout:
    return httpx2.Timeout(PATIENCE_SECONDS, connect=_CONNECT_SECONDS, read=read, write=write)


def _form(arguments: Mapping[str, object]) -> dict[str, str]:
    return {
        name: well_formed(value) if isinstance(value, str) else json.dumps(value)
        for name, value in arguments.items()
        if value is not None
    }


def _parsed(response: httpx2.Response) -> dict[str, Any]:
    try:
        answer = json.loads(response.content.decode(errors="replace"))
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
