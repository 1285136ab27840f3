import asyncio
import os

import pytest

from gateway.service import subcommands
from gateway.service.contract import Target
from tests.fakes.server import until


async def test_a_subcommand_that_misses_its_interrupt_does_not_hold_up_a_stop(
    idle_world, tmp_path, monkeypatch
):
    pid = tmp_path / "pid"
    deaf = ["sh", "-c", 'trap "" INT; echo $$ > "$0"; exec sleep 600', str(pid)]
    monkeypatch.setattr(Target, "command", lambda *_: deaf)
    monkeypatch.setattr(subcommands, "_GRACE_SECONDS", 0.05)
    running = asyncio.create_task(subcommands.run_subcommand(idle_world.config, "backup"))
    await until(lambda: pid.exists() and pid.read_text())
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
