import asyncio
import contextlib
import re

import pexpect
import pytest

from tests.fakes.server import until
from tests.world import PROGRAM

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


class Tty:
    """The real program on a pseudo-terminal."""

    def __init__(self, world, arguments):
        environ = {"TERM": "xterm-256color", **world.environ}
        self.child = pexpect.spawn(
            PROGRAM,
            list(arguments),
            env=environ,
            cwd=world.root,
            encoding="utf-8",
            dimensions=(40, 200),
        )
        self.child.delaybeforesend = None
        self.raw, self._seen = "", 0

    def type(self, keys):
        self.child.send(keys)

    def read(self):
        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                self.raw += self.child.read_nonblocking(65536, timeout=0)
        return _ESCAPES.sub("", self.raw)

    async def sees(self, text, seconds=40):
        """Wait for text that comes after whatever was last waited for."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while text not in self.read()[self._seen :] and not self.child.eof():
                    await asyncio.sleep(seconds / 2000)
        if text not in self.read()[self._seen :]:
            pytest.fail(f"{text!r} did not appear in:\n{self.read()[self._seen :][-3000:]}")
        self._seen = self.read().index(text, self._seen) + len(text)

    async def ended(self):
        await until(lambda: self.read() is not None and not self.child.isalive())
        assert "Traceback" not in self.read()
        return self.child.exitstatus


@pytest.fixture
def tty(idle_world):
    opened = []

    def open_tty(*arguments):
        opened.append(Tty(idle_world, arguments))
        return opened[-1]

    yield open_tty
    for terminal in opened:
        terminal.child.close(force=True)
