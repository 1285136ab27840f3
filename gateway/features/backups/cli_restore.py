"""Replace the home with a backup. What was under way in it is parked, so nothing old fires."""

import argparse
import asyncio
import contextlib
import os
import sys
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path

from config.errors import KeryxError
from config.home import Home
from config.settings import Config
from config.text import printable
from gateway.console.output import add_yes_flag, confirm
from gateway.features.backups.carry_over import carry_over
from gateway.features.backups.cli_backup import ask_passphrase
from gateway.features.backups.kept import passphrase_of, sole_copier
from gateway.features.backups.packing import SCRATCH
from gateway.features.backups.parking import park
from gateway.features.backups.schedule import BackupSettings
from gateway.features.backups.sealed import is_locked
from gateway.features.backups.unpacking import Backup, contents, swap_in, unused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("--check", action="store_true", help="only check the file")
    parser.add_argument(
        "--resume", action="store_true", help="park nothing: the old home has not run since"
    )
    add_yes_flag(parser)


async def run_on(args: argparse.Namespace, home: Home) -> None:
    backup = await open_backup(args.file, home)
    made = f"{datetime.fromtimestamp(backup.made_at).astimezone():%Y-%m-%d %H:%M}"
    if args.check:
        print(f"It is whole. Keryx {printable(backup.version)} made it on {made}.")
        return
    if any(path.name != "logs" for path in contents(home)):
        confirm(args, f"Replace what is in {home.root} with the backup of {made}?")
    await restore(backup, home, resume=args.resume)
    print(f"Restored the backup of {made} into {home.root}.")


async def open_backup(path: Path, home: Home) -> Backup:
    passphrase = None
    if is_locked(path):
        with contextlib.suppress(KeryxError):  # The home's settings may be what is broken.
            passphrase = passphrase_of(Config(home, os.environ))
        given = os.environ.get(BackupSettings.variable("passphrase"), "").strip()
        passphrase = given or passphrase or ask_passphrase()
    return await asyncio.to_thread(Backup.open, path, passphrase)


async def restore(backup: Backup, home: Home, *, resume: bool = False) -> None:
    with (
        unused(home),
        sole_copier(home),
        tempfile.TemporaryDirectory(dir=home.run, prefix=SCRATCH) as folder,
    ):
        restored, parked = Home(Path(folder)), Counter[str]()
        await asyncio.to_thread(backup.extract, restored.root)
        problems = await carry_over(home, restored, dict(os.environ))
        for each in () if resume else (restored, *restored.profiles.values()):
            if each.database.exists():
                parked += await park(each)
        kept = swap_in(home, restored.root)
    for problem in problems:
        print(printable(problem), file=sys.stderr)
    if parked:
        counts = ", ".join(f"{kind}: {count}" for kind, count in parked.items())
        print(f"Parked, so that nothing old fires. {counts.capitalize()}.", file=sys.stderr)
    if kept:
        print(f"What was there before is in {kept}.", file=sys.stderr)
