"""Programs and sockets that stand in for sudo, docker and systemctl."""

import asyncio
import contextlib
import sys

from tests.security.scene import write_files

CLIENT = """#!{python} -IS
import socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect("{path}")
    server.sendall(" ".join(sys.argv[1:]).encode())
    print(server.recv(99).decode())
"""


@contextlib.asynccontextmanager
async def listening(path):
    """A Unix socket that keeps what it is told."""
    heard = []

    async def serve(reader, writer):
        heard.append((await reader.read(999)).decode())
        writer.write(b"done")
        writer.close()

    path.parent.mkdir(parents=True, exist_ok=True)
    async with await asyncio.start_unix_server(serve, path):
        yield heard


def stand_in(owner, name, path):
    """A program of that name, which tells its arguments to a socket."""
    text = CLIENT.format(python=sys.executable, path=path)
    program = write_files(owner.world.root / "programs", {name: text}) / name
    program.chmod(0o755)
    return program
