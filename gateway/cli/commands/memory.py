"""List, add, edit, revert and forget notes."""

import argparse
import asyncio
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from agent_core.loop.opening import open_core
from config.clock import Clock
from config.errors import KeryxError
from config.files import printable, read_text
from config.general import General
from config.settings import Config
from gateway.console.numbers import number_listed
from gateway.console.output import (
    add_json_flag,
    add_yes_flag,
    confirm,
    edit_file,
    print_listing,
    read_piped,
)
from gateway.console.scopes import add_scope_flag, existing_scope
from gateway.control import tell_daemon
from gateway.features.backups.schedule import scrub_backups
from gateway.features.loading import load_features
from gateway.forgetting.service import forget, outcome, plan, preview
from memory.db.database import Database, Transaction
from memory.notes.files import NOT_SAVED, Notebook
from memory.notes.screening import scan, visible
from memory.notes.store import Change, Note, Notes, Target, project_of
from memory.scopes import OWNER_SCOPE, SHARED_SCOPE, Scopes

_AUTHOR = "owner"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        add_scope_flag(added)
        return added

    add_json_flag(listing := action("list", "list the notes"))
    listing.add_argument("--all", action="store_true", help="removed and held ones too")
    add = action("add", "add a note")
    add.add_argument("text", nargs="+")
    add.add_argument("--target", choices=list(Target), default=Target.MEMORY)
    add.add_argument("--project", nargs="?", const=".", metavar="DIR", help="only for this folder")
    edit = action("edit", "give a note new text: from here, from a pipe or in $EDITOR")
    edit.add_argument("id", type=number_listed)
    edit.add_argument("text", nargs="*")
    action("remove", "retire a note, in a way that can be reverted").add_argument(
        "id", type=number_listed
    )
    action("share", "let everyone read a note").add_argument("id", type=number_listed)
    add_json_flag(history := action("history", "list the revisions, of one note or of all"))
    history.add_argument("id", type=number_listed, nargs="?")
    add_yes_flag(revert := action("revert", "undo a note's last change, or the last of any note"))
    revert.add_argument("id", type=number_listed, nargs="?")
    revert.add_argument(
        "--to", type=number_listed, metavar="REVISION", help="go back to this revision"
    )
    add_yes_flag(erase := action("forget", "erase a note, or any text, from everywhere"))
    erase.add_argument("what", metavar="ID_OR_TEXT", nargs="+")
    add_json_flag(actions.add_parser("held", help="list what the injection scan held back"))
    actions.add_parser("allow", help="let held text into prompts").add_argument(
        "id", type=number_listed
    )


async def run(args: argparse.Namespace, config: Config) -> None:
    if args.action == "forget":
        await _forget(args, config)
        return
    async with Database.open(config.home.database) as db:
        notebook, general = Notebook(db, Clock(), config), config.read(General)
        scopes = Scopes(await existing_scope(db, getattr(args, "scope", OWNER_SCOPE)))
        await notebook.sync(scopes)
        if args.action != "held" and await db.value("SELECT 1 FROM held WHERE NOT told"):
            print("Some text was held back: see `keryx memory held`.", file=sys.stderr)
        match args.action:
            case "list":
                notes = await notebook.of(scopes).all(removed=args.all)
                columns = ["id", "target", "state", "text"]
                print_listing(
                    args, [_item(n, general) for n in notes], columns, "There are no notes."
                )
            case "history":
                await _history(args, notebook.of(scopes), general)
            case "held":
                await _held(args, db)
            case "allow":
                await _allow(args.id, db, notebook)
            case _:
                await _write(args, notebook, scopes)


def _item(note: Note, general: General) -> dict[str, object]:
    state = "pinned" if note.pinned else "recallable" if note.active else "removed"
    marks = [state, *["shared"] * (note.scope == SHARED_SCOPE), *["project"] * bool(note.project)]
    return {
        **asdict(note),
        "state": ", ".join(marks),
        "changed_at": general.local(note.changed_at).isoformat(),
        "used_at": general.local(note.used_at).isoformat(),
    }


async def _history(args: argparse.Namespace, notes: Notes, general: General) -> None:
    items = [
        {
            **dict(row),
            "revision": row["id"],
            "at": general.local(row["at"]).isoformat(),
            "entries": json.loads(row["entries"]),
            "active": bool(row["active"]),
        }
        for row in await notes.history(args.id)
    ]
    columns = ["note", "revision", "at", "author", "reason", "active", "text"]
    print_listing(args, items, columns, "There are no revisions.")


async def _write(args: argparse.Namespace, notebook: Notebook, scopes: Scopes) -> None:
    notes, text = notebook.of(scopes), " ".join(getattr(args, "text", ()))
    if args.action == "add":
        if args.project and not await asyncio.to_thread(Path(args.project).is_dir):
            raise KeryxError(f"{args.project} is not a folder.", fix="Put --project last.")
        async with notebook.writing(scopes) as tx:
            note = await notes.add(tx, text, Change(_AUTHOR), args.target, project_of(args.project))
    else:
        parent = await notes.get(args.id or await _last_changed(notes, args.to))
        if args.action == "edit" and not text:
            text = await asyncio.to_thread(_ask_for_text, parent.text)
        async with notebook.writing(scopes) as tx:
            note = await _revise(args, tx, notebook.of(Scopes(parent.scope)), parent, text)
    if not note.active and args.action in ("add", "edit"):
        raise KeryxError(
            f"Note {note.id} is stored but held back, since {scan(note.text)}.",
            fix="See `keryx memory held` and `keryx memory allow`.",
        )
    print(
        f"Note {note.id}: {printable(note.text)}" if note.active else f"Note {note.id} is removed."
    )


async def _revise(
    args: argparse.Namespace, tx: Transaction, notes: Notes, parent: Note, text: str
) -> Note:
    match args.action:
        case "edit":
            return await notes.edit(tx, parent, text, Change(_AUTHOR))
        case "remove":
            return await notes.remove(tx, parent, Change(_AUTHOR))
        case "share":
            return await notes.share(tx, parent, _AUTHOR)
    return await notes.revert(tx, parent, _AUTHOR, args.to)


async def _last_changed(notes: Notes, revision: int | None) -> int:
    rows = [row for row in await notes.history() if revision in (None, row["id"])]
    if not rows:
        raise KeryxError("There is no such change to revert.", fix="See `keryx memory history`.")
    return int(rows[-1]["note"])


def _ask_for_text(text: str) -> str:
    if not sys.stdin.isatty():
        return read_piped()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "note.md")
        path.write_text(f"{text}\n", encoding="utf-8")
        edit_file(path)
        return read_text(path) or ""


async def _held(args: argparse.Namespace, db: Database) -> None:
    rows = await db.all("SELECT id, scope, source, reason, text FROM held WHERE NOT allowed")
    await db.run("UPDATE held SET told = 1 WHERE NOT told")
    items = [dict(row) | {"text": visible(row["text"])} for row in rows]
    if args.json or not items:
        print_listing(args, items, [], "Nothing is held back.")
        return
    for item in items:  # Whole, since a table would cut off what is to be judged.
        print(printable("{id}. From {source} ({scope}): {reason}\n{text}\n".format_map(item)))


async def _allow(number: int, db: Database, notebook: Notebook) -> None:
    held = await db.one("SELECT * FROM held WHERE id = ?", number)
    if held is None or held["reason"].startswith(NOT_SAVED):
        raise KeryxError(f"Nothing to allow has the id {number}.", fix="See `keryx memory held`.")
    notes = notebook.of(scopes := Scopes(held["scope"]))
    async with notebook.writing(scopes) as tx:
        await tx.run("UPDATE held SET allowed = 1, told = 1 WHERE id = ?", number)
        if held["note"] and (note := await notes.get(held["note"], tx)).text == held["text"]:
            entries = (note.entry,) if note.entry else ()
            await notes.edit(tx, note, note.text, Change(_AUTHOR, "allowed", entries))
    print("Allowed.")


async def _forget(args: argparse.Namespace, config: Config) -> None:
    async with open_core(config) as core:
        load_features(core)
        what, shared = " ".join(args.what), args.scope == OWNER_SCOPE
        planned = await plan(core, args.scope, what, shared=shared)
        if planned.empty:
            print("No note or message has those words.", file=sys.stderr)
        lines = [f"- {printable(line)}" for line in preview(planned)]
        print("This goes for good:", *lines, sep="\n", flush=True)
        confirm(args, "Forget it?")
        left = await forget(core, planned)
        await tell_daemon(config.home)
        error = await scrub_backups(core)
    print(outcome(planned))
    for path in left:
        print(f"This file of yours still holds it: {printable(str(path))}")
    if error:
        raise KeryxError(error)
