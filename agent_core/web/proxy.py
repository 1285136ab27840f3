"""A SOCKS5 proxy (RFC 1928) that applies the web client's rules to the browser and to ddgs.

Checking their URLs would miss redirects, WebSockets and names that change their address.
"""

import asyncio
import contextlib
import ipaddress
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator

from agent_core.web.guard import CONNECT_SECONDS, Guard, Hosts, WebError

_CONNECT = b"\x05\x01\x00"
_NAME, _IPV4 = 3, 1


class Proxy:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._connections: set[asyncio.Task[None]] = set()
        self._private = Hosts()
        self._to_private: set[StreamWriter] = set()
        self.refusals: set[str] = set()

    def open_to(self, private: Hosts) -> None:
        """In place of those that were open, whose connections end."""
        self._private = private
        while self._to_private:
            self._to_private.pop().close()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        try:
            yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(lambda _: self._to_private.discard(writer))
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        # Whatever breaks a connection, the browser sees it closed and reports that.
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, ValueError):
            host, port = await asyncio.wait_for(_asked_for(reader, writer), CONNECT_SECONDS)
            if allowed := self._private.has(host, port):
                self._to_private.add(writer)
            try:
                answers, onward = await self._guard.connect(host, port, allowed=allowed)
            except WebError as error:
                if len(self.refusals) < 5:
                    self.refusals.add(str(error))
                return
            with contextlib.closing(onward):
                writer.write(bytes([5, 0, 0, _IPV4]) + bytes(6))
                await asyncio.gather(_pipe(reader, onward), _pipe(answers, writer))


async def _asked_for(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(b"\x05\x00")
    if await reader.readexactly(3) != _CONNECT:
        raise ValueError("not a CONNECT")
    (kind,) = await reader.readexactly(1)
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(4 if kind == _IPV4 else 16)))
    return host.strip("[]"), int.from_bytes(await reader.readexactly(2))


async def _pipe(source: StreamReader, sink: StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
