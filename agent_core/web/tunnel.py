"""A connection through the operator's HTTP or SOCKS5 proxy."""

import asyncio
import ssl
from asyncio import StreamReader, StreamWriter
from urllib.parse import unquote, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy


async def tunnel(
    proxy: str, host: str, port: int, seconds: float
) -> tuple[StreamReader, StreamWriter]:
    url = urlsplit(proxy)
    tls = await asyncio.to_thread(ssl.create_default_context) if url.scheme == "https" else None
    try:
        stream = await Proxy(
            ProxyType.HTTP if url.scheme.startswith("http") else ProxyType.SOCKS5,
            url.hostname or "",
            url.port or 0,
            unquote(url.username or ""),
            unquote(url.password or ""),
            rdns=True,
            proxy_ssl=tls,
        ).connect(host, port, timeout=seconds)
    except (ProxyError, EOFError) as error:
        raise ConnectionRefusedError(str(error)) from error
    return stream.reader, stream.writer
