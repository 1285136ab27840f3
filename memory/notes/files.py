"""MEMORY.md and USER.md: each scope's pinned notes as files, whose hand edits become revisions.

A file names the revisions that it shows, so an edit is merged with whatever changed since the
editor opened it, and a crash between the database and the file loses nothing.
"""

import asyncio
import contextlib
import difflib
import functools
import json
import re
import zlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

from config.clock import Clock
from config.errors import KeryxError
from config.files import read_text, write_atomically
from config.home import Home
from config.settings import Config
from memory.db.database import Database, Transaction, Writing
from memory.notes.held import hold
from memory.notes.store import Change, Note, Notes, Target, to_note
from memory.scopes import Scopes

NOT_SAVED = "it was not saved"
"""Starts the reason of a held line that no one can allow."""
_HAND_EDIT = Change("hand edit")
_TITLES = {Target.USER: "# User", Target.MEMORY: "# Memory"}
_STAMP = re.compile(r"<!-- Keryx: .*?revisions:([\w\s:]*)-->", re.DOTALL)
_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])(?:\s+|$)")
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_RULE = re.compile(r"[-*_=§\s]*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SAME_NOTE = 0.5


def parse(text: str) -> list[str]:
    """One note for each list item or plain line. A subheading labels the notes under it."""
    items: list[str] = []
    label, in_item = "", False
    for line in _COLOUR.sub("", _STAMP.sub("", text)).split("\n"):
        if _RULE.fullmatch(line):
            in_item = False
        elif heading := _HEADING.fullmatch(line):
            label, in_item = f"{heading[2].strip(' :#')}: " if len(heading[1]) > 1 else "", False
        elif bullet := _BULLET.match(line):
            items.append(label + line[bullet.end() :])
            in_item = True
        elif in_item and line[0].isspace():
            items[-1] += line
        else:
            items.append(label + line)
    return list(dict.fromkeys(filter(None, (" ".join(item.split()) for item in items))))


def render(target: Target, notes: Sequence[Note], refused: Sequence[str]) -> str:
    shown = " ".join(f"{note.revision}:{_checksum(note.text)}" for note in notes)
    stamp = (
        "<!-- Keryx: the pinned notes, one to a line. Edit them freely, and keep this comment. "
        f"`keryx memory list` has the rest. Shows revisions: {shown} -->"
    )
    lines = [f"- {text}" for text in (*(note.text for note in notes), *refused)]
    return "\n".join([_TITLES[target], stamp, "", *lines, ""])


@functools.lru_cache(maxsize=1024)  # Each message asks, and pathlib is slow.
def _file_of(home: Home, scope: str, target: Target) -> Path:
    return home.scope(scope) / f"{target.upper()}.md"


class Notebook:
    """The notes of every scope, kept in step with their files."""

    def __init__(self, db: Database, clock: Clock, config: Config) -> None:
        self._db = db
        self._clock = clock
        self._config = config
        self._synced: dict[Path, object] = {}

    def of(self, scopes: Scopes) -> Notes:
        return Notes(self._db, self._clock, self._config.secrets, scopes)

    def path(self, scope: str, target: Target) -> Path:
        return _file_of(self._config.home, scope, target)

    @contextlib.asynccontextmanager
    async def writing(
        self, scopes: Scopes, within: Writing | None = None
    ) -> AsyncIterator[Transaction]:
        """A transaction that comes after any hand edit, and whose result reaches the files."""
        await self.sync(scopes)
        async with within or self._db.write() as tx:
            yield tx
        await self.sync(scopes)

    async def sync(self, scopes: Scopes) -> list[Note]:
        """Take in hand edits, bring the files up to date, and return the pinned notes."""
        pinned = await self.of(scopes).pinned()
        stale = [
            (scope, target)
            for scope in dict.fromkeys(scopes.readable)
            for target in Target
            if self._synced.get(self.path(scope, target), (None, []))
            != _state(self.path(scope, target), _part(pinned, scope, target))
        ]
        for scope, target in stale:
            await self._sync_file(scope, target)
        return await self.of(scopes).pinned() if stale else pinned

    async def _sync_file(self, scope: str, target: Target) -> None:
        path = self.path(scope, target)
        async with self._db.write() as tx:  # Which also keeps other processes off the file.
            as_read = _signature(path)
            refused = await self._take_in(tx, scope, target)
        # The file follows the commit, or it could name revisions that a crash then undid.
        async with self._db.write() as tx:
            if _signature(path) != as_read:  # Saved again just now: the next sync takes it.
                return
            pinned = _part(await self._within(tx, scope).pinned(), scope, target)
            if refused is not None and (pinned or as_read):
                await asyncio.to_thread(_rewrite, path, render(target, pinned, refused))
            self._synced[path] = _state(path, pinned)

    async def _take_in(self, tx: Transaction, scope: str, target: Target) -> list[str] | None:
        """The lines that cannot be notes, or None if the file must be left as it is."""
        path, notes = self.path(scope, target), self._within(tx, scope)
        try:
            text = await asyncio.to_thread(read_text, path) or ""
            if text.count("\0") * 10 > len(text):
                raise KeryxError(f"{path} is not text.", fix="Save it as UTF-8.")
        except KeryxError as error:
            await self._report(tx, scope, path, error, path.name)
            return None
        items, refused = [], []
        # A note that is stored stays, even if it would be refused today.
        stored = {note.text for note in await _shown(tx, scope, _stamp(text))}
        for item in parse(text):
            try:
                items.append(item if item in stored else notes.checked(item))
            except KeryxError as error:
                refused.append(item)
                await self._report(tx, scope, path, error, f"{item[:8]}…")
        await _apply(tx, notes, target, _stamp(text), items)
        return refused

    def _within(self, tx: Transaction, scope: str) -> Notes:
        return Notes(tx, self._clock, self._config.secrets, Scopes(scope))

    async def _report(
        self, tx: Transaction, scope: str, path: Path, error: KeryxError, excerpt: str
    ) -> None:
        await hold(tx, scope, str(path), f"{NOT_SAVED}. {error}", excerpt, self._clock.now())


def _stamp(text: str) -> dict[int, str]:
    """Each revision that the file showed, with a checksum that outlives its being forgotten."""
    stamp = _STAMP.search(text)
    pairs = re.findall(r"\b([0-9]{1,18}):(\w+)", stamp[1] if stamp else "")
    return {int(revision): checksum for revision, checksum in pairs}


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


async def _shown(tx: Transaction, scope: str, stamp: dict[int, str]) -> list[Note]:
    """The notes as they were when this file was written."""
    rows = await tx.all(
        "SELECT notes.*, r.id AS shown, r.text AS shown_text FROM note_revisions r"
        " JOIN notes ON notes.id = r.note"
        " WHERE r.scope = ? AND r.id IN (SELECT value FROM json_each(?))",
        *(scope, json.dumps(list(stamp))),
    )
    shown = (replace(to_note(row), revision=row["shown"], text=row["shown_text"]) for row in rows)
    return [note for note in shown if _checksum(note.text) == stamp[note.revision]]


async def _apply(
    tx: Transaction, notes: Notes, target: Target, stamp: dict[int, str], items: list[str]
) -> None:
    """Where a note has changed since it was shown, both that change and the hand's survive."""
    shown = await _shown(tx, notes.scopes.own, stamp)
    gone = {
        note.text: note
        for note in shown
        if note.text not in items and (await notes.get(note.id, tx)).revision == note.revision
    }
    # A forgotten note must not come back from the file that still shows it.
    missing = await tx.all(
        "SELECT value FROM json_each(?) WHERE value IN (SELECT id FROM forgotten_revisions)",
        json.dumps(list(stamp)),
    )
    known = {stamp[row[0]] for row in missing} | {_checksum(note.text) for note in shown}
    for item in (item for item in items if _checksum(item) not in known):
        if like := difflib.get_close_matches(item, gone, 1, _SAME_NOTE):
            await notes.edit(tx, gone.pop(like[0]), item, _HAND_EDIT)
        else:
            await notes.add(tx, item, _HAND_EDIT, target)
    for note in gone.values():
        await notes.remove(tx, note, _HAND_EDIT)


def _part(notes: Sequence[Note], scope: str, target: Target) -> list[Note]:
    return [note for note in notes if (note.scope, note.target) == (scope, target)]


def _rewrite(path: Path, text: str) -> None:
    if read_text(path) != text:
        write_atomically(path, text)


def _state(path: Path, notes: Sequence[Note]) -> object:
    return _signature(path), [note.revision for note in notes]


def _signature(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size
