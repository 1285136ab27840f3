"""Merge your persona, notes and skills with a git repository that your other machines share."""

import argparse
import os
import sys

from agent_core.loop.opening import open_core
from config.catalog import Setting
from config.editing import save_variables
from config.errors import KeryxError
from config.locks import FileLock
from config.settings import Config
from config.text import printable
from gateway.control import tell_daemon
from gateway.features.backups.schedule import SyncSettings
from gateway.features.sync.merging import sync


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "remote", nargs="?", type=_address, help="the repository, which is then remembered"
    )


def _address(text: str) -> str:
    return os.path.abspath(text) if os.path.isdir(text) else text  # noqa: PTH100, PTH112


async def run(args: argparse.Namespace, config: Config) -> None:
    settings, lock = config.read(SyncSettings), FileLock(config.home.run / "sync.lock")
    if not (remote := args.remote or settings.remote):
        raise KeryxError("No repository is set.", fix="Run `keryx sync URL` with a private one.")
    if not lock.acquire():
        raise KeryxError("Another sync is running.")
    try:
        async with open_core(config) as core:
            outcome = await sync(core, remote, settings.branch)
    finally:
        lock.release()
    if remote != settings.remote and config.secrets.mask(remote) != remote:
        save_variables(config.home, {SyncSettings.variable("remote"): remote})
    elif remote != settings.remote:
        Setting(SyncSettings, "remote").save(config, remote)
    await tell_daemon(config.home)
    for remark in outcome.remarks:
        print(printable(remark), file=sys.stderr)
    print(f"Changes sent: {outcome.sent}. Received: {outcome.received}.")
