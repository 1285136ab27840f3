"""Put back the files that the last turn changed."""

import argparse
from pathlib import Path

from agent_core.loop.opening import open_core
from config.settings import Config
from gateway.features.undo.service import Undo, Which
from gateway.features.undo.wording import Wording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "which",
        nargs="?",
        default="1",
        metavar="N",
        help="the last N turns that changed files, or a checkpoint such as c12",
    )
    parser.add_argument(
        "--force", action="store_true", help="also the files that others have changed since"
    )


async def run(args: argparse.Namespace, config: Config) -> int:
    which = Which.parse(args.which)
    async with open_core(config) as core:
        result = await Undo.by_owner(core).undo_and_record(which, force=args.force)
    print(Wording(str(Path.cwd()), chat=False).outcome(result))
    return 1 if result.restored.left or result.restored.failed else 0
