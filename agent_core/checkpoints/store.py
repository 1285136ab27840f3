"""One scope's checkpoints, in a SQLite file of their own. Everything here blocks.

Apart from keryx.db, so that copying a project holds up no message and swells no backup.
"""

import contextlib
import errno
import hashlib
import json
import os
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import zstandard

from agent_core.checkpoints.states import Author, Change, Checkpoint, Extent, State
from config.errors import KeryxError

FORMAT = 1
UNSURE = 0
"""The stamp of a file that must be read again."""
_BUSY_SECONDS = 120
_PAGE_BYTES = 16384
_DIGEST_BYTES = 32
_SWEPT_AT_ONCE = 16_000_000  # The journal holds what is deleted, and the disk may be nearly full.
_STATE = struct.Struct("<IQqIII?")
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA auto_vacuum = FULL;
BEGIN EXCLUSIVE;
-- Pieces of files, compressed, each stored once.
CREATE TABLE IF NOT EXISTS chunks (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
-- Each file as it was last seen. Paths are bytes, since not every name is text.
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, stamp INTEGER NOT NULL, state BLOB NOT NULL, at REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checkpoints (
    number INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL,
    conversation INTEGER, entry INTEGER, person INTEGER,
    undoes TEXT NOT NULL,  -- for an undo, the numbers of those that it puts back
    finished INTEGER NOT NULL,
    pruned INTEGER NOT NULL DEFAULT 0  -- only this row is left, so that an undo can say so
);
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY, checkpoint INTEGER NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    path BLOB NOT NULL, before BLOB, after BLOB, certain INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS changes_by_checkpoint ON changes (checkpoint);
CREATE TABLE IF NOT EXISTS missed (
    checkpoint INTEGER NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    path BLOB NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (checkpoint, path)
) WITHOUT ROWID;
-- Calls and background processes that have not ended.
CREATE TABLE IF NOT EXISTS watches (
    name TEXT NOT NULL UNIQUE, conversation INTEGER NOT NULL, entry INTEGER NOT NULL,
    person INTEGER, roots TEXT NOT NULL, gaps TEXT NOT NULL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class StoreError(KeryxError):
    pass


@dataclass(frozen=True)
class Watch:
    name: str
    author: Author
    extent: Extent


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self._run_many = connection.executemany
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path) -> Iterator["Store"]:
        """In a transaction. Other processes wait until it is closed."""
        try:
            path.parent.mkdir(0o700, exist_ok=True)
            connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            with contextlib.closing(connection):
                connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise StoreError(f"{path} was written by a newer Keryx.", fix="Upgrade Keryx.")
                if not version:
                    path.chmod(0o600)
                    connection.executescript(_SCHEMA)
                connection.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE")
                yield cls(connection)
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot use the checkpoints in {path}: {error}.",
                fix="Free some space on that disk, or delete the file if it is damaged.",
            ) from error

    def commit(self) -> None:
        self._run("COMMIT")
        self._run("BEGIN EXCLUSIVE")

    @property
    def size(self) -> int:
        pages, free = (self._run(f"PRAGMA {n}_count").fetchone()[0] for n in ("page", "freelist"))
        return int(pages - free) * _PAGE_BYTES

    def keep(self, chunks: Iterable[bytes], capacity: int) -> bytes | None:
        """Store a file's bytes, and return its `State.content`: None if it does not fit."""
        digests = []
        for chunk in chunks:
            digests.append(digest := hashlib.sha256(chunk).digest())
            if not self._run("SELECT 1 FROM chunks WHERE digest = ?", (digest,)).fetchone():
                data = self._compressor.compress(chunk)
                if self.size + len(data) > capacity:
                    return None
                self._run("INSERT INTO chunks VALUES (?, ?)", (digest, data))
        return b"".join(digests)

    def read(self, content: bytes | None) -> Iterator[bytes]:
        for digest in _digests(content):
            row = self._run("SELECT data FROM chunks WHERE digest = ?", (digest,)).fetchone()
            try:
                chunk = self._decompressor.decompress(row[0]) if row else b""
            except zstandard.ZstdError:
                chunk = b""
            if hashlib.sha256(chunk).digest() != digest:
                raise OSError(errno.EIO, "Its copy is damaged")
            yield chunk

    def sweep(self) -> None:
        """Delete the chunks that nothing names."""
        named: set[bytes] = set()
        for (packed,) in self._run(
            "SELECT state FROM files UNION ALL SELECT before FROM changes"
            " UNION ALL SELECT after FROM changes"
        ):
            if (state := _unpack(packed)) and state.is_file:
                named.update(_digests(state.content))
        unnamed = [row for row in self._run("SELECT digest FROM chunks") if row[0] not in named]
        size = self.size
        for row in unnamed:
            self._run("DELETE FROM chunks WHERE digest = ?", row)
            if size - self.size > _SWEPT_AT_ONCE:
                self.commit()
                size = self.size

    def stamps(self, roots: Iterable[str]) -> dict[str, int]:
        stamps: dict[str, int] = {}
        for root in map(os.fsencode, roots):
            stem = root.rstrip(b"/")
            rows = self._run(
                "SELECT path, stamp FROM files WHERE path = ? OR (path > ? AND path < ?)",
                (root, stem + b"/", stem + b"0"),  # "0" is the character after "/".
            )
            stamps.update((os.fsdecode(path), stamp) for path, stamp in rows)
        return stamps

    def last_seen(self, path: str) -> State | None:
        row = self._run("SELECT state FROM files WHERE path = ?", (os.fsencode(path),)).fetchone()
        return _unpack(row[0]) if row else None

    def see(self, path: str, state: State | None, stamp: int, at: float) -> None:
        if state is None:
            self.drop_files([path])
        else:
            row = (os.fsencode(path), stamp, _pack(state), at)
            self._run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", row)

    def files_seen_before(self, at: float) -> list[str]:
        rows = self._run("SELECT path FROM files WHERE at < ?", (at,))
        return [os.fsdecode(path) for (path,) in rows]

    def drop_files(self, paths: Iterable[str]) -> None:
        self._run_many("DELETE FROM files WHERE path = ?", ((os.fsencode(p),) for p in paths))

    def watches(self) -> list[Watch]:
        """The oldest first."""
        rows = self._run("SELECT * FROM watches ORDER BY rowid")
        return [
            Watch(name, Author(*author), Extent(_paths(roots), _paths(gaps)))
            for name, *author, roots, gaps in rows
        ]

    def add_watch(self, watch: Watch) -> None:
        author, extent = watch.author, watch.extent
        paths = (json.dumps(sorted(extent.roots)), json.dumps(sorted(extent.gaps)))
        self._run(
            "INSERT INTO watches VALUES (?, ?, ?, ?, ?, ?)",
            (watch.name, author.conversation, author.entry, author.person, *paths),
        )

    def drop_watch(self, name: str) -> None:
        self._run("DELETE FROM watches WHERE name = ?", (name,))

    def checkpoints(self) -> list[Checkpoint]:
        """The oldest first."""
        watching = set(self._run("SELECT conversation, entry FROM watches"))
        found, undone = [], set[int]()
        for number, at, *turn, person, undoes, finished, pruned in self._run(
            "SELECT * FROM checkpoints ORDER BY number DESC"
        ):
            flags = (number in undone, tuple(turn) in watching, bool(pruned))
            found.append(Checkpoint(number, at, turn[0], turn[1], person, *flags))
            if finished and number not in undone:
                undone.update(json.loads(undoes))
        return found[::-1]

    def checkpoint_of(self, author: Author, at: float) -> int:
        """Made on first use."""
        key = (author.conversation, author.entry, author.person)
        row = self._run(
            "SELECT number FROM checkpoints WHERE (conversation, entry, person) IS (?, ?, ?)",
            key,
        ).fetchone()
        return int(row[0]) if row else self._add_checkpoint(at, *key, "[]", True)

    def unfinished_undo(self, numbers: Sequence[int]) -> int | None:
        query = "SELECT number FROM checkpoints WHERE undoes = ? AND NOT finished"
        row = self._run(query, (json.dumps(numbers),)).fetchone()
        return int(row[0]) if row else None

    def begin_undo(self, numbers: Sequence[int], person: int | None, at: float) -> int:
        return self._add_checkpoint(at, None, None, person, json.dumps(numbers), False)

    def finish_undo(self, number: int) -> None:
        self._run("UPDATE checkpoints SET finished = 1 WHERE number = ?", (number,))

    def _add_checkpoint(self, *row: object) -> int:
        query = "INSERT INTO checkpoints VALUES (NULL, ?, ?, ?, ?, ?, ?, 0)"
        return int(self._run(query, row).lastrowid or 0)

    def prune_checkpoints(self, numbers: Iterable[int]) -> None:
        rows = [(number,) for number in numbers]
        self._run_many("DELETE FROM changes WHERE checkpoint = ?", rows)
        self._run_many("DELETE FROM missed WHERE checkpoint = ?", rows)
        self._run_many("UPDATE checkpoints SET pruned = 1 WHERE number = ?", rows)

    def drop_pruned(self, kept: int) -> None:
        self._run(
            "DELETE FROM checkpoints WHERE number IN"
            " (SELECT number FROM checkpoints WHERE pruned ORDER BY number DESC LIMIT -1 OFFSET ?)",
            (kept,),
        )

    def add_change(self, checkpoint: int, change: Change) -> None:
        states = (_pack(change.before), _pack(change.after))
        self._run(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)",
            (checkpoint, os.fsencode(change.path), *states, change.certain),
        )

    def changes(self, numbers: Sequence[int]) -> dict[int, Change]:
        """By id, in the order in which they were made."""
        rows = self._run(
            "SELECT id, path, before, after, certain FROM changes"
            " WHERE checkpoint IN (SELECT value FROM json_each(?)) ORDER BY id",
            (json.dumps(numbers),),
        )
        return {
            row: Change(os.fsdecode(path), _unpack(before), _unpack(after), bool(certain))
            for row, path, before, after, certain in rows
        }

    def drop_change(self, row: int) -> None:
        self._run("DELETE FROM changes WHERE id = ?", (row,))

    def set_states(self, row: int, before: State | None, after: State | None) -> None:
        query = "UPDATE changes SET before = ?, after = ? WHERE id = ?"
        self._run(query, (_pack(before), _pack(after), row))

    def add_missed(self, checkpoint: int, missed: Mapping[str, str]) -> None:
        rows = ((checkpoint, os.fsencode(path), reason) for path, reason in missed.items())
        self._run_many("INSERT OR REPLACE INTO missed VALUES (?, ?, ?)", rows)

    def missed(self, numbers: Sequence[int]) -> dict[str, str]:
        rows = self._run(
            "SELECT path, reason FROM missed WHERE checkpoint IN (SELECT value FROM json_each(?))",
            (json.dumps(numbers),),
        )
        return {os.fsdecode(path): reason for path, reason in rows}

    def drop_missed(self, paths: Iterable[str]) -> None:
        self._run_many("DELETE FROM missed WHERE path = ?", ((os.fsencode(p),) for p in paths))


def row_bytes(path: str) -> int:
    """About what it takes to list a file."""
    return 2 * len(path) + 200


def erase_store(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-journal"), path):
        file.unlink(missing_ok=True)


def _paths(listed: str) -> frozenset[str]:
    return frozenset(json.loads(listed))


def _pack(state: State | None) -> bytes | None:
    if state is None:
        return None
    seconds, fraction = divmod(state.modified, 10**9)  # Nanoseconds outgrow 64 bits in 2262.
    fields = (state.mode, state.size, seconds, fraction, state.user, state.group)
    return _STATE.pack(*fields, state.content is not None) + (state.content or b"")


def _unpack(packed: bytes | None) -> State | None:
    if packed is None:
        return None
    mode, size, seconds, fraction, user, group, kept = _STATE.unpack_from(packed)
    content = packed[_STATE.size :] if kept else None
    return State(mode, size, seconds * 10**9 + fraction, user, group, content)


def _digests(content: bytes | None) -> Iterator[bytes]:
    content = content or b""
    return (content[at : at + _DIGEST_BYTES] for at in range(0, len(content), _DIGEST_BYTES))
