"""Show what the last turn did to files."""

import argparse
from datetime import datetime
from pathlib import Path

from agent_core.loop.opening import open_core
from config.settings import Config
from config.text import printable
from gateway.console.output import add_json_flag, print_listing
from gateway.features.undo.service import Undo, Which
from gateway.features.undo.wording import Wording, legible, verb_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "which",
        nargs="?",
        default="1",
        metavar="N",
        help="the last N turns that changed files, a checkpoint such as c12, or `list`",
    )
    add_json_flag(parser)


async def run(args: argparse.Namespace, config: Config) -> None:
    wording = Wording(str(Path.cwd()), chat=False)
    async with open_core(config) as core:
        service = Undo.by_owner(core)
        if args.which == "list":
            turns = [
                {
                    "checkpoint": f"c{each.checkpoint.number}",
                    "at": f"{datetime.fromtimestamp(each.checkpoint.at).astimezone():%F %R%z}",
                    "files": wording.summary(each),
                }
                for each in await service.listed()
            ]
            print_listing(args, turns, ("checkpoint", "at", "files"), "No turn has changed files.")
            return
        diff = await service.diff(await service.select(Which.parse(args.which)))
    if args.json:
        files = [
            {"path": legible(f.change.path), "change": verb_of(f.change), "lines": f.lines}
            for f in diff.files
        ]
        print_listing(args, files, (), "")
    else:
        print(printable(wording.diff(diff)))
