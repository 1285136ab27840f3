import asyncio
import io
import logging
import os
from unittest import mock

import pytest
import structlog

from gateway.cli import main
from gateway.service.contract import Target
from gateway.service.detached import Detached
from tests.gateway.terminal.conftest import tty  # noqa: F401
from tests.world import Finished


@pytest.fixture
def keryx(idle_world, capsys):
    """The `keryx` command in this process, which spares each call a second of imports."""

    async def run(*words, piped=b""):
        capsys.readouterr()
        with (
            mock.patch.dict(os.environ, idle_world.environ, clear=True),
            mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(piped))),
        ):
            code = await asyncio.to_thread(main, list(map(str, words)))
        return Finished(code, *capsys.readouterr())

    handlers, logging_before = logging.root.handlers[:], structlog.get_config()
    yield run
    logging.basicConfig(handlers=handlers, force=True)
    structlog.configure(**logging_before)


@pytest.fixture
def bare(idle_world):
    """Nothing is set up. The fake Telegram's address stands in for the real one."""
    kept = ("PATH", "HOME", "LANG", "KERYX_HOME", "KERYX_RECALL_SEMANTIC", "TELEGRAM_API_BASE")
    for name in set(idle_world.environ) - set(kept):
        del idle_world.environ[name]
    return idle_world


@pytest.fixture
def programs(idle_world):
    """Puts stand-ins for programs on the PATH, and lists their calls."""
    folder = idle_world.root / "bin"
    folder.mkdir()
    idle_world.environ["PATH"] = f"{folder}:{idle_world.environ['PATH']}"

    def add(name, script=""):
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>"{folder}/calls"\n{script}\n')
        (folder / name).chmod(0o755)

    add.calls = lambda: (folder / "calls").read_text().splitlines()
    add("systemctl", "echo offline; exit 1")  # No test may reach this machine's own.
    return add


@pytest.fixture
async def detached(idle_world):
    """Ends the daemon that a test leaves in the background."""
    yield
    await Detached(Target(idle_world.home, "default")).stop()
