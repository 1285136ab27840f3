"""Commands as children of Keryx: bare, or inside a program that confines them."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from agent_core.sandboxes.command import end_marked
from agent_core.sandboxes.contract import Channel, Site
from agent_core.sandboxes.host_files import HostFiles
from config.errors import SetupError

_HARMLESS = {
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR"),
    *("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("SSH_AUTH_SOCK", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOPATH", "CARGO_HOME"),
}
_NO_TERMINAL = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self.pid = process.pid

    async def read(self) -> bytes:
        return await self._output.read(65536)

    async def write(self, data: bytes) -> None:
        self._input.write(data)
        await self._input.drain()

    async def close_input(self) -> None:
        self._input.close()

    async def aclose(self) -> None:
        self._input.close()
        if not self._output.at_eof():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while await self.read():
                    pass
                await self._process.wait()


class Local:
    isolated = False

    def __init__(self, site: Site) -> None:
        self._workspace = site.workspace
        self.files = HostFiles(site, confined=False)
        kept = {
            name: value
            for name, value in site.config.environ.items()
            if name in _HARMLESS or name.startswith(("LC_", "XDG_"))
        }
        self._environment = {"PATH": os.defpath, **kept, **_NO_TERMINAL}

    async def open(self, argv: Sequence[str]) -> Channel:
        await make_folder(self._workspace)
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                cwd=self._workspace,
                env=self._environment,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SetupError(
                f"{argv[0]} is not installed, or not on Keryx's PATH.",
                fix="Install it, or choose another backend.",
            ) from None
        return Child(process)

    async def end(self, token: str) -> None:
        await end_marked(self, token)

    async def aclose(self) -> None:
        pass


class Wrapped(ABC):
    """A sandbox that a program makes anew for each command, around the same folders."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.isolated = not site.settings.network
        self.files = HostFiles(site, confined=True)
        # Beside the workspace: inside it, a command could swap the folder for a link.
        self.scratch = site.workspace.with_name("tmp")
        self._host = Local(site)

    @abstractmethod
    def wrapper(self) -> Sequence[str]:
        """The confining program and its arguments, up to the command."""

    async def open(self, argv: Sequence[str]) -> Channel:
        await make_folder(self.scratch)
        return await self._host.open([*self.wrapper(), *argv])

    async def end(self, token: str) -> None:
        await self._host.end(token)

    async def aclose(self) -> None:
        await self._host.aclose()


async def make_folder(path: Path) -> None:
    await asyncio.to_thread(path.mkdir, parents=True, exist_ok=True)
