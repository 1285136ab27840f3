"""Runs a `keryx` subcommand for this home, in a process of its own."""

import asyncio
import contextlib
import signal

from config.plugins import lazy
from config.settings import Config

_GRACE_SECONDS = 5
_target_of = lazy("gateway.service.contract:target_of")


async def run_subcommand(config: Config, *words: str) -> str:
    """Why it failed, or nothing."""
    return (await output_of(config, *words))[1]


async def output_of(config: Config, *words: str) -> tuple[bytes, str]:
    """What it printed, and why it failed, if it did."""
    target = _target_of(config.home, config.environ)
    try:
        process = await asyncio.create_subprocess_exec(
            *target.command(*words),
            env=config.environ | {"KERYX_HOME": str(target.base.root)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        return b"", f"`keryx {words[0]}` did not start: {error.strerror}."
    try:
        printed, complaints = await process.communicate()
    finally:
        if process.returncode is None:
            await _end(process)
    said = complaints.decode(errors="replace").strip()
    cause = said.rpartition("keryx: ")[2][-500:] or f"It ended with {process.returncode}."
    return printed, config.secrets.mask(cause) if process.returncode else ""


async def _end(process: asyncio.subprocess.Process) -> None:
    process.send_signal(signal.SIGINT)  # It clears its draft away.
    try:
        await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
    except TimeoutError:  # Python can lose the signal while it starts.
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
