"""Write the whole home to one checked file, while it runs."""

import argparse
import getpass
import json
import signal
import sys
import threading
from pathlib import Path

from config.errors import KeryxError
from config.home import DEFAULT_PROFILE
from config.settings import Config
from config.text import printable
from gateway.console.output import add_json_flag, add_yes_flag, confirm
from gateway.features.backups.kept import back_up, passphrase_of
from gateway.features.backups.scrubbing import scrub
from gateway.features.backups.sealed import is_sealed
from gateway.service.contract import target_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        help="left out, a dated one in `backup.folder`, which is pruned",
    )
    parser.add_argument(
        "--encrypt", action="store_true", help="ask for a passphrase, if none is set"
    )
    parser.add_argument(
        "--scrub", action="store_true", help="only take what was forgotten out of the kept ones"
    )
    add_json_flag(parser)
    add_yes_flag(parser)


async def run(args: argparse.Namespace, config: Config) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's waits for the end.
    if args.scrub:
        if args.file:
            raise KeryxError("`--scrub` rewrites the kept backups, and takes no file.")
        await _scrub(config)
        return
    passphrase = _ask_twice() if args.encrypt and not passphrase_of(config) else None
    if args.file and args.file.is_dir():
        raise KeryxError(f"{args.file} is a folder.", fix="Name the file.")
    if args.file and not args.file.absolute().parent.is_dir():
        raise KeryxError(f"There is no folder {args.file.parent}.", fix="Make it first.")
    if args.file and args.file.exists() and not is_sealed(args.file):
        if args.file.resolve().is_relative_to(target_of(config.home).base.root.resolve()):
            raise KeryxError(f"{args.file} is part of the home.", fix="Name another file.")
        confirm(args, f"{args.file} is not a backup. Replace it?")
    path, left_out = back_up(config, args.file, passphrase)
    if args.json:
        print(json.dumps({"path": str(path), "left_out": left_out}))
    else:
        print(printable(f"Wrote and checked {path} ({path.stat().st_size / 1e6:,.2f} MB)."))
    if (profile := target_of(config.home).profile) != DEFAULT_PROFILE:
        print(f"It holds only {profile}. `keryx -p default backup` takes all.", file=sys.stderr)


async def _scrub(config: Config) -> None:
    """A backup of the default profile also holds the others."""
    base = target_of(config.home).base
    problems = await scrub(config)
    if base != config.home:
        problems += await scrub(Config(base, config.environ))
    if problems:
        raise KeryxError(
            f"Some copies still hold what was forgotten. {' '.join(problems)}",
            fix="Delete them, or mend that and run `keryx backup --scrub`.",
        )
    print("No backup that Keryx keeps holds anything that was forgotten.")


def ask_passphrase(question: str = "Passphrase: ") -> str:
    if not sys.stdin.isatty():
        raise KeryxError("That takes a passphrase.", fix="Set KERYX_BACKUP_PASSPHRASE.")
    return getpass.getpass(question).strip()


def _ask_twice() -> str:
    if not (passphrase := ask_passphrase()) or ask_passphrase("Again: ") != passphrase:
        raise KeryxError("The passphrases are empty or differ, so no backup was made.")
    return passphrase
