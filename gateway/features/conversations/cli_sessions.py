"""List, read, search, import and export your conversations."""

import argparse
import asyncio
import contextlib
import json
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from agent_core.recall.library import semantic_is_on, start_semantic
from agent_core.recall.settings import RecallSettings
from config.errors import KeryxError
from config.general import General
from config.settings import Config
from config.text import decode_text, printable
from gateway.console import numbers
from gateway.console.output import add_json_flag, print_listing
from memory.db.database import Database
from memory.journal.listing import (
    conversation_ids,
    find_conversation,
    list_conversations,
    message_counts,
)
from memory.scopes import OWNER_SCOPE, Scopes
from memory.search.embeddings import has_vectors
from memory.search.periods import between
from memory.search.query import Bounds, Query
from memory.search.searcher import Searcher
from memory.transcripts.files import exported_lines, read_transcripts
from memory.transcripts.importing import import_transcript

_hits = numbers.between(int, 1, 100)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="list them, the latest first")
    listing.add_argument("--limit", type=numbers.count, default=50, help="how many (default 50)")
    show = actions.add_parser("show", help="print one")
    show.add_argument("id", help="its id, or its name where it was imported from")
    search = actions.add_parser("search", help="find messages, notes and documents")
    search.add_argument("query", nargs="+", help="plain words, or - for a query a line on stdin")
    search.add_argument("--limit", type=_hits, default=10, help="hits, up to 100")
    search.add_argument("--since", default="", metavar="DATE", help="from this day on")
    search.add_argument("--until", default="", metavar="DATE", help="up to and including this day")
    importing = actions.add_parser("import", help="add conversations from a JSON Lines file")
    importing.add_argument("file", type=Path)
    importing.add_argument("--skip-bad", action="store_true", help="import the good lines anyway")
    export = actions.add_parser("export", help="print them whole, as JSON Lines")
    export.add_argument("ids", nargs="*", metavar="id", help="only these")
    for reader in (listing, show, search):
        add_json_flag(reader)


async def run(args: argparse.Namespace, config: Config) -> None:
    async with (
        Database.open(config.home.database) as db,
        contextlib.aclosing(Searcher(db)) as searcher,
    ):
        await _ACTIONS[args.action](args, config, searcher)


def _local(config: Config, at: float) -> str:
    return config.read(General).local(at).isoformat()


async def _list(args: argparse.Namespace, config: Config, searcher: Searcher) -> None:
    conversations = await list_conversations(searcher.db, OWNER_SCOPE, args.limit)
    counts = await message_counts(searcher.db, conversations)
    items = [
        {
            "id": each.id,
            "name": each.imported_as,
            "kind": each.kind,
            "started_at": _local(config, each.started_at),
            "active_at": _local(config, each.active_at),
            "title": each.label(100),
            "messages": counts[each.id],
        }
        for each in conversations
    ]
    columns = ["id", "active_at", "kind", "messages", "title"]
    print_listing(args, items, columns, "There are no conversations yet.")


async def _conversation(db: Database, name: str) -> int:
    if (found := await find_conversation(db, OWNER_SCOPE, name)) is None:
        raise KeryxError(f"You have no conversation {name!r}.", fix="See `keryx sessions list`.")
    return found.id


async def _show(args: argparse.Namespace, config: Config, searcher: Searcher) -> None:
    lines = await exported_lines(searcher.db, await _conversation(searcher.db, args.id))
    if args.json:
        print(json.dumps(lines, ensure_ascii=False))
        return
    for line in lines:
        time = datetime.fromisoformat(line["time"]).astimezone(config.read(General).zone)
        who = line.get("speaker") or line.get("tool") or line["role"]
        quoted = [f"> {part}" for part in line.get("quoted", "").splitlines()]
        calls = [f"→ {call['name']} {call['arguments']}" for call in line.get("calls", ())]
        parts = [f"{time:%Y-%m-%d %H:%M} {who}", *quoted, line["text"], *calls]
        print(printable("\n".join(filter(None, parts))), end="\n\n")


async def _export(args: argparse.Namespace, config: Config, searcher: Searcher) -> None:
    db = searcher.db
    chosen = [await _conversation(db, name) for name in args.ids]
    for conversation in chosen or await conversation_ids(db, OWNER_SCOPE):
        for line in await exported_lines(db, conversation):
            print(json.dumps(line, ensure_ascii=False))
    print(
        "This copy is whole, with any passwords that were said. "
        "For one to share, use `keryx trajectories export`.",
        file=sys.stderr,
    )


async def _search(args: argparse.Namespace, config: Config, searcher: Searcher) -> None:
    now, settings = datetime.now(config.read(General).zone), config.read(RecallSettings)
    bounds = Bounds(Scopes(OWNER_SCOPE).readable, within=between(args.since, args.until, now))
    await searcher.catch_up()
    if semantic_is_on(settings) and await has_vectors(searcher.db):
        try:
            await start_semantic(searcher, settings.embedding_model, download=False)
        except KeryxError as error:
            print(f"Searching by words alone. {error}", file=sys.stderr)

    async def answer(text: str) -> None:
        hits = await searcher.search(Query.parse(text, now), bounds, args.limit)
        items = [
            {**asdict(hit), "time": _local(config, hit.at), "from": where}
            for hit in hits
            for where in [f"{hit.file}, {hit.place}" if hit.file else hit.speaker or hit.role]
        ]
        print_listing(args, items, ["time", "conversation", "from", "text"], "Nothing found.")
        sys.stdout.flush()

    if args.query != ["-"]:
        return await answer(" ".join(args.query))
    for line in sys.stdin.buffer:
        await answer(decode_text(line))
    return None


def _many(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


async def _import(args: argparse.Namespace, config: Config, searcher: Searcher) -> None:
    parsed = await asyncio.to_thread(
        read_transcripts, args.file, config.read(General).zone, args.skip_bad
    )
    for problem in parsed.problems:
        print(f"Skipped. {problem}", file=sys.stderr)
    added = [await import_transcript(searcher.db, OWNER_SCOPE, each) for each in parsed.transcripts]
    await searcher.catch_up()
    known = sum(len(each.lines) for each in parsed.transcripts) - sum(added)
    conversations = _many(sum(map(bool, added)), "conversation")
    already = f" Already here: {known:,}." if known else ""
    print(f"Imported {_many(sum(added), 'message')} in {conversations}.{already}")
    if semantic_is_on(settings := config.read(RecallSettings)) and any(added):
        print("Embedding them. Ctrl-C leaves the rest to the gateway.", file=sys.stderr)
        try:
            semantic = await start_semantic(searcher, settings.embedding_model, download=True)
        except KeryxError as error:
            print(f"They can be found by their words alone for now. {error}", file=sys.stderr)
        else:
            await semantic.embed_waiting()


_ACTIONS = {"list": _list, "show": _show, "search": _search, "import": _import, "export": _export}
