"""The HTTP client for models, Telegram and MCP servers."""

from typing import Any

import httpx2
from socksio import SOCKSError


class HttpClient(httpx2.AsyncClient):
    """httpx2 lets the error of a broken SOCKS handshake through, which no caller expects."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await super().send(request, **options)
        except SOCKSError as error:
            cause = f"the SOCKS proxy broke off its handshake ({error})"
            raise httpx2.ProxyError(cause, request=request) from error
