"""The HTTP client for models, Telegram and MCP servers."""

from typing import Any

import httpx2
from socksio import SOCKSError

from config.http_bodies import Failure, bound_client


class HttpClient(httpx2.AsyncClient):
    def __init__(
        self, failure: Failure = httpx2.DecodingError, limit: int | None = None, **options: Any
    ) -> None:
        """An answer that is read whole raises `failure` past `limit` bytes, or the usual limit."""
        super().__init__(**options)
        bound_client(self, failure, limit)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """httpx2 lets the error of a broken SOCKS handshake through, which no caller expects."""
        try:
            return await super().send(request, **options)
        except SOCKSError as error:
            cause = f"the SOCKS proxy broke off its handshake ({error})"
            raise httpx2.ProxyError(cause, request=request) from error
