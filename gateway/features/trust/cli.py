"""Vouch for a file, a folder or a host, or see what outside text wrote."""

import argparse
from pathlib import Path

from agent_core.loop.opening import open_core
from agent_core.turn import Turn
from config.settings import Config
from config.text import printable
from gateway.features.trust.service import Trust
from memory.journal.entries import Origin
from memory.journal.store import Journal
from memory.scopes import OWNER_ID, OWNER_SCOPE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("named", nargs="?", default="", metavar="PATH_OR_HOST")
    parser.add_argument(
        "--why", action="store_true", help="only show what outside text wrote there"
    )


async def run(args: argparse.Namespace, config: Config) -> None:
    async with open_core(config) as core:
        origin = Origin(OWNER_ID, directory=str(Path.cwd()))
        trust = Trust(Turn(core, Journal(core.journals, 0, OWNER_SCOPE), origin))
        shows = args.why or not args.named
        for line in await trust.explain(args.named) if shows else [await trust.vouch(args.named)]:
            print(printable(line))
