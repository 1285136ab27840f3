"""Writes a home into a backup while it is in use. Never run it inside the daemon's process."""

import contextlib
import errno
import gzip
import io
import json
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from config.errors import KeryxError
from config.home import Home
from config.version import VERSION
from gateway.features.backups.sealed import sealing
from gateway.forgetting.wipe import has_deletion_under_way
from memory.db.faults import StorageError, explained
from memory.db.schema import applied_migrations, copy_database
from memory.db.whole_file import begin_snapshot
from memory.forget.tombstones import FILE as TOMBSTONES
from memory.forget.tombstones import Tombstones

MANIFEST = "keryx-backup.json"
FORMAT = 1
LEFT_OUT = ("run", "backups", "lost+found")
CHECKPOINTS = "checkpoints"
SCRATCH = "backup-"
_MIRRORS = ("scopes/*/MEMORY.md", "scopes/*/USER.md", "scopes/*/skills", TOMBSTONES)
_BULKY = {".git", ".venv", "venv", "node_modules"}
_SQLITE = b"SQLite format 3\0"
_DEEPEST = 100
_UNREADABLE = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG)
_SPARE_BYTES = 200 * 1024 * 1024
_SPOOL_BYTES = 16 * 1024 * 1024


def write_backup(
    home: Home,
    path: Path,
    passphrase: str | None,
    *others: Path,
    made_at: float | None = None,
    forgotten: Collection[str] = (),
) -> list[str]:
    """Returns what could not be read. `others` are left out, as is `path`.

    `made_at` and the ids of the tombstones that were applied are for a backup that is rewritten.
    """
    if not any(p.name not in (*LEFT_OUT, "logs") for p in home.root.iterdir()):
        raise KeryxError(f"{home.root} holds nothing to back up.", fix="Check KERYX_HOME.")
    homes = [home, *home.profiles.values()]
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "made_at": made_at or time.time(),
        "forgotten": sorted({*forgotten, *(id for each in homes for id in _forgotten(each))}),
        "migrations": sorted({name for each in homes for name in _migrations(each)}),
    }
    with (
        tempfile.TemporaryDirectory(dir=home.run, prefix=SCRATCH) as scratch,
        sealing(path, passphrase) as stream,
        gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream) as zipped,
        tarfile.open(fileobj=zipped, mode="w|", format=tarfile.PAX_FORMAT) as tar,
    ):
        info = tarfile.TarInfo(MANIFEST)
        info.size, info.mtime = len(data := json.dumps(manifest).encode()), int(time.time())
        tar.addfile(info, io.BytesIO(data))
        packer = _Packer(tar, home.root, Path(scratch), path, others)
        for each in homes:
            packer.add_home(each)
    return packer.problems


def is_half_forgotten(home: Home) -> bool:
    if not _migrations(home):
        return False
    with _connected(home.database) as connection:
        return has_deletion_under_way(connection)


def _forgotten(home: Home) -> list[str]:
    """None in the middle of a deletion, so that the scrub after it takes this backup in too."""
    ids = [tombstone.id for tombstone in Tombstones(home).all()]
    return [] if ids and is_half_forgotten(home) else ids


def _migrations(home: Home) -> set[str]:
    if not home.database.exists():
        return set()
    with _connected(home.database) as connection:
        return applied_migrations(connection)


@contextlib.contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as opened:
            yield opened
    except sqlite3.Error as error:
        try:
            with explained(path):
                raise
        except StorageError as fault:
            raise KeryxError(f"No backup was made. {fault.cause}", fix=fault.fix) from error
        except sqlite3.Error:
            raise KeryxError(f"Cannot copy {path}: {error}.", fix="No backup was made.") from error


class _Packer:
    def __init__(
        self, tar: tarfile.TarFile, root: Path, scratch: Path, to: Path, others: Collection[Path]
    ) -> None:
        self._tar, self._root, self._scratch = tar, root, scratch
        self._done = set[Path]()
        self._disks = (scratch, to.parent)
        self._skipped = {path.resolve() for path in (to, *others)}
        self._drafts = tuple(f"{path.parent}/.{path.name}." for path in self._skipped)
        self.problems: list[str] = []

    def add_home(self, home: Home) -> None:
        """Blobs come after the database, since each is on disk before anything names it."""
        self._done |= {home.root / name for name in (*LEFT_OUT, CHECKPOINTS, ".keryx.db.lock")}
        self._done |= {profile.root for profile in home.profiles.values()}
        if home.database.exists():
            with _connected(home.database) as reader:
                # Notes and skills reach their files inside transactions, so this holds them still.
                with _connected(home.database) as writer:
                    writer.execute("BEGIN IMMEDIATE")
                    begin_snapshot(reader)
                    for name in _MIRRORS:
                        for mirror in home.root.glob(name):
                            self._add(mirror, (), put_off=_BULKY)
                self._add_database(home.database, reader)
        for child in sorted(home.root.iterdir()):
            self._add(child, (home.root.resolve(),))

    def _add(self, path: Path, above: tuple[Path, ...], put_off: set[str] | None = None) -> None:
        if path in self._done or path.name in (put_off or ()):
            return
        real = os.path.realpath(path)  # `resolve` raises on a loop of links.
        if Path(real) in self._skipped or real.startswith(self._drafts):
            return
        if len((name := PurePosixPath(path.relative_to(self._root))).parts) > _DEEPEST:
            self.problems.append(f"{path} is over {_DEEPEST} folders deep.")
            return
        try:
            # A link into someone's dotfiles is followed. One that the agent made is not.
            as_link = path.is_symlink() and (
                _in_a_workspace(name) or not path.exists() or path.resolve() in above
            )
            status = path.stat(follow_symlinks=not as_link)
            if stat.S_ISDIR(status.st_mode):
                if not put_off:
                    self._tar.addfile(self._info(path, status, tarfile.DIRTYPE))
                for child in sorted(path.iterdir()):
                    self._add(child, (*above, path.resolve()), put_off)
            elif as_link:
                info = self._info(path, status, tarfile.SYMTYPE)
                info.linkname = str(path.readlink())
                self._tar.addfile(info)
                self._done.add(path)
            elif stat.S_ISREG(status.st_mode):
                self._add_file(path, name)
        except FileNotFoundError:
            return  # It went while we worked.
        except OSError as error:
            if error.errno not in _UNREADABLE:
                raise
            self.problems.append(f"{path} could not be read: {error.strerror}.")

    def _add_file(self, path: Path, name: PurePosixPath) -> None:
        self._need_room(path.stat().st_size)
        with path.open("rb") as file:
            if "scopes" in name.parts or "blobs" in name.parts or file.read(16) != _SQLITE:
                file.seek(0)
                # Through a copy, since its size must be known first and may change.
                with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(self._scratch)) as copy:
                    shutil.copyfileobj(file, copy)
                    info = self._info(path, os.fstat(file.fileno()), tarfile.REGTYPE)
                    info.size = copy.tell()
                    copy.seek(0)
                    self._tar.addfile(info, copy)
                self._done.add(path)
                return
        with _connected(path) as reader:
            self._add_database(path, reader)

    def _add_database(self, path: Path, reader: sqlite3.Connection) -> None:
        self._need_room(path.stat().st_size)
        copy_database(reader, copy := self._scratch / "copy.db")
        reader.rollback()  # A forget's wipe waits for each snapshot to end.
        info = self._info(path, path.stat(), tarfile.REGTYPE)
        info.size = copy.stat().st_size
        with copy.open("rb") as file:
            self._tar.addfile(info, file)
        copy.unlink()
        self._done |= {Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}

    def _need_room(self, size: int) -> None:
        """A backup that filled the disk would stop the agent that it is there to protect."""
        for folder in self._disks:
            disk = shutil.disk_usage(folder)
            # Some network drives state no size at all.
            if disk.total and disk.free - size < min(_SPARE_BYTES, disk.total // 20):
                raise KeryxError(
                    f"The disk of {folder} has too little room, so no backup was made.",
                    fix="Free some, lower `backup.keep`, or put `backup.folder` on another disk.",
                )

    def _info(self, path: Path, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
        info = tarfile.TarInfo(str(path.relative_to(self._root)))
        info.type, info.mode, info.mtime = kind, status.st_mode & 0o777, status.st_mtime
        return info


def _in_a_workspace(name: PurePosixPath) -> bool:
    parts = name.parts[2:] if name.parts[0] == "profiles" else name.parts
    return parts[:1] == ("scopes",) and len(parts) > 3 and parts[2] == "workspace"
