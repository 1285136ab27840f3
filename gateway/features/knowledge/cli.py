"""Name the folders whose documents Keryx recalls."""

import argparse
import contextlib
import sys
from pathlib import Path

from agent_core.recall.knowledge import folders_of, scan_folders
from agent_core.recall.settings import RecallSettings
from config.editing import save_settings
from config.errors import KeryxError
from config.settings import Config
from gateway.console.output import add_json_flag, print_listing
from memory.db.database import Database
from memory.search.documents import all_documents
from memory.search.searcher import Searcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("add", help="index a folder").add_argument("folder", type=Path)
    actions.add_parser("remove", help="stop using one").add_argument("folder", type=Path)
    actions.add_parser("sync", help="take in changes now")
    add_json_flag(actions.add_parser("list", help="list the documents"))


async def run(args: argparse.Namespace, config: Config) -> None:
    if args.action in ("add", "remove"):
        _change_folders(config, args.folder, add=args.action == "add")
    async with (
        Database.open(config.home.database) as db,
        contextlib.aclosing(Searcher(db)) as searcher,
    ):
        if args.action == "list":
            items = [{"path": d.path, "problem": d.problem} for d in await all_documents(db)]
            empty = "There are no documents. Add some with `keryx knowledge add FOLDER`."
            print_listing(args, items, ["path", "problem"], empty)
            return
        scan = await scan_folders(db, config.reloaded())
        await searcher.catch_up()
    for problem in scan.problems:
        print(f"Left out: {problem}", file=sys.stderr)
    print(f"Documents: {scan.indexed:,} indexed, {scan.dropped:,} dropped.")


def _change_folders(config: Config, folder: Path, *, add: bool) -> None:
    folder, before = folder.expanduser().resolve(), folders_of(config)
    others = [str(other) for other in before if other.resolve() != folder]
    if config.variable(variable := RecallSettings.variable("folders")):
        raise KeryxError(f"{variable} names the folders.", fix="Change or unset it.")
    if add and not folder.is_dir():
        raise KeryxError(f"{folder} is not a folder.", fix="Check its name.")
    if not add and len(others) == len(before):
        raise KeryxError(f"{folder} is no knowledge folder.", fix="See `recall.folders`.")
    save_settings(config.home, {"recall.folders": [*others, str(folder)] if add else others})
