"""Back up, upgrade Keryx the way that it was installed, and restart what is running."""

import argparse
import asyncio
import os
import shlex
import sys

from config.errors import KeryxError
from config.home import DEFAULT_PROFILE, Home
from config.proxies import export_proxies, given_environ
from config.settings import Config
from config.version import VERSION
from gateway.console.loading import load
from gateway.console.output import add_yes_flag
from gateway.control import daemon_status
from gateway.features.backups.kept import back_up
from gateway.features.backups.unpacking import contents
from gateway.service.contract import Target, attempt, program
from gateway.service.detached import Detached
from gateway.service.upgrading import plan_upgrade


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only print the commands")
    parser.add_argument("--no-backup", action="store_true", help="skip the backup of the home")
    add_yes_flag(parser)


async def run_on(args: argparse.Namespace, home: Home) -> None:
    """Every profile runs the same code, so this is for all of them."""
    upgrade, base = plan_upgrade(), Home.base(os.environ)
    print(f"Keryx {VERSION} is installed as {upgrade.installed_as}.", file=sys.stderr)
    if args.dry_run:
        print(*map(shlex.join, upgrade.commands), sep="\n")
        return
    if not args.no_backup and any(path.name != "logs" for path in contents(base)):
        path, _ = await asyncio.to_thread(back_up, load(args, base))
        print(f"Backed up to {path}.", file=sys.stderr)
    export_proxies(Config(base, given_environ()))  # For git and the installer.
    # From here on the code on disk is new, so nothing more may be imported.
    for command in upgrade.commands:
        print(shlex.join(command), file=sys.stderr, flush=True)
        await _must(command, "The upgrade stopped.")
    version = await _must([str(program()), "--version"], "The new version does not start.")
    for name in (DEFAULT_PROFILE, *base.profiles):
        if await daemon_status((target := Target(base, name)).home):
            await _must(target.command("config", "check"), f"{name} was not restarted.")
            await Detached(target).restart()  # Which also works under a system unit, without sudo.
            print(f"Restarted {name}.", file=sys.stderr)
    print(f"Now at {version}.")


async def _must(command: list[str], otherwise: str) -> str:
    code, said = await attempt(*command)
    if code:
        raise KeryxError(f"{otherwise}\n{said[-2000:]}\n", fix="Mend that, and update again.")
    return said
