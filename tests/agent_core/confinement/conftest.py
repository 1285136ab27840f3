import contextlib
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

from agent_core.confinement.analysis import Request
from agent_core.confinement.marks import marks_of
from agent_core.confinement.service import SUPERVISOR, Confinement
from agent_core.loop.opening import open_core
from agent_core.sandboxes.workplace import Workplace
from agent_core.turn import Turn
from config.home import Home
from config.settings import Config
from memory.journal.entries import Message, Origin
from tests.needs import need

KEY = "sk-a-key-of-the-home"


class Machine:
    """A user's folder with Keryx's home and a project in it, and a core to run commands."""

    def __init__(self, user):
        self.user, self.project, self.home = user, user / "project", Home(user / ".keryx")
        self.workspace = self.home.workspace("owner")
        for folder in (self.project, self.workspace):
            folder.mkdir(parents=True)
        self.home.secrets_file.write_text(f"OPENAI_API_KEY={KEY}\n")
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        self.environ = {"PATH": path, "HOME": str(user), "KERYX_HOME": str(self.home.root)}
        self._stack = contextlib.AsyncExitStack()

    async def start(self, mechanism="landlock"):
        await self.close()
        self.environ["KERYX_CONFINEMENT_MECHANISM"] = mechanism
        self.core = await self._stack.enter_async_context(
            open_core(Config(self.home, self.environ))
        )
        confinement = self.core.shared(Confinement)
        works = mechanism == "none" or await confinement.mechanism()
        need(works, f"{mechanism} does not work here: {confinement.problems}")
        return self

    async def workplace(self, taint=None, scope="owner", **turn):
        async with self.core.db.write() as tx:
            journal = await self.core.journals.start(tx, scope, "chat")
        origin = Origin(1, directory=str(self.project))
        await journal.append(Message("Go", origin, taint=taint))
        return await Workplace.of(Turn(self.core, journal, origin, **turn))

    async def clean(self, command):
        return await (await self.workplace()).run(command)

    async def tainted(self, command):
        return await (await self.workplace("a web page")).run(command)

    async def intent(self, command, taint=None, **request):
        return await (await self.workplace(taint)).intent(Request(command, **request))

    async def source_of(self, path):
        return await marks_of(self.core).source_of("owner", str(path))

    def supervisors(self):
        """Those that this core has started, known by their directory."""
        found = psutil.process_iter(["cmdline", "cwd"])
        ours = (process for process in found if process.info["cwd"] == str(self.workspace))
        return [process for process in ours if SUPERVISOR[-2] in (process.info["cmdline"] or ())]

    async def close(self):
        await self._stack.aclose()


@pytest.fixture
async def idle_machine(tmp_path, cheap_starts):
    machine = Machine(tmp_path.resolve())
    yield machine
    await machine.close()


@pytest.fixture
async def machine(idle_machine):
    return await idle_machine.start()


@pytest.fixture(params=["landlock", "bubblewrap"])
async def held(idle_machine, request):
    """The same under each mechanism of Linux."""
    return await idle_machine.start(request.param)


class Listener:
    """Answers each connection with a page, and counts them."""

    def __init__(self, family, address):
        self.socket, self.heard = socket.socket(family), 0
        self.socket.bind(address)
        self.socket.listen()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.socket.getsockname()[1]}"

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self.socket.accept()[0] as connection, contextlib.suppress(OSError):
                    self.heard += 1
                    connection.recv(65536)
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + b"A page from outside. " * 3)

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.socket.close()


@pytest.fixture
def listen():
    """With a path, on a Unix socket. Otherwise on loopback."""
    with contextlib.ExitStack() as stack:

        def start(path=None):
            where = (socket.AF_UNIX, str(path)) if path else (socket.AF_INET, ("127.0.0.1", 0))
            return stack.enter_context(contextlib.closing(Listener(*where)))

        yield start
