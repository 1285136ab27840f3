import asyncio
import contextlib
import socket


class FakeSocks:
    """A SOCKS5 proxy (RFC 1928) to a network where every name is loopback.

    Nothing else resolves a `.test` name, so whatever reaches one has come this way.
    """

    async def __aenter__(self):
        self.hosts, self.own_ends, self._tasks = [], set(), []
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.place = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"socks5://{self.place}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        self._tasks.append(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader, writer):
        read = reader.readexactly
        with contextlib.closing(writer):
            version, methods = await read(2)
            if version != 5:
                self.hosts.append("(not SOCKS)")
                return
            await read(methods)
            writer.write(b"\5\0")
            if (await read(4))[3] == 3:
                self.hosts.append((await read((await read(1))[0])).decode())
            else:
                self.hosts.append(socket.inet_ntoa(await read(4)))
            port = int.from_bytes(await read(2))
            answers, onward = await asyncio.open_connection("127.0.0.1", port)
            self.own_ends.add(onward.get_extra_info("sockname"))
            writer.write(b"\5\0\0\1" + bytes(6))
            await asyncio.gather(_copy(reader, onward), _copy(answers, writer))


async def _copy(source, sink):
    with contextlib.closing(sink):
        while data := await source.read(2**16):
            sink.write(data)
