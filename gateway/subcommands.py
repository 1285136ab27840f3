"""Runs a `keryx` subcommand for this home, in a process of its own."""

import asyncio
import signal

from config.plugins import lazy
from config.settings import Config

_target_of = lazy("gateway.service.contract:target_of")


async def run_subcommand(config: Config, *words: str) -> str:
    """Why it failed, or nothing."""
    target = _target_of(config.home, config.environ)
    try:
        process = await asyncio.create_subprocess_exec(
            *target.command(*words),
            env=config.environ | {"KERYX_HOME": str(target.base.root)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        return f"`keryx {words[0]}` did not start: {error.strerror}."
    try:
        said = (await process.communicate())[1].decode(errors="replace").strip()
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGINT)  # It clears its draft away.
            await process.wait()
    cause = said.rpartition("keryx: ")[2][-500:] or f"It ended with {process.returncode}."
    return config.secrets.mask(cause) if process.returncode else ""
