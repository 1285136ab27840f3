"""Throwaway folders: an archive unpacked, and a home to rehearse in."""

import contextlib
import shutil
import sqlite3
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from config.errors import KeryxError
from config.home import Home
from memory.db.schema import copy_database

_REHEARSED = ".env *.toml *.md personalities scripts scopes/owner/*.md scopes/owner/skills"
# A zip with a password raises RuntimeError, and a Python with no tar filters TypeError.
_UNFIT = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TypeError)


@contextlib.contextmanager
def rehearsal(home: Home) -> Iterator[Home]:
    """A copy to migrate into, so that a dry run reports exactly what a real one would."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Home(Path(folder))
        for path in (path for pattern in _REHEARSED.split() for path in home.root.glob(pattern)):
            there = copy.root / path.relative_to(home.root)
            there.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, there, ignore=_dangling)
            elif path.exists():
                shutil.copy2(path, there)
        if home.database.exists():
            with contextlib.closing(sqlite3.connect(home.database)) as connection:
                copy_database(connection, copy.database)
        yield copy


def _dangling(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not Path(folder, name).exists()]


@contextlib.contextmanager
def unpacked(path: Path, marks: tuple[str, ...]) -> Iterator[Path]:
    """The folder that holds one of `marks`: `path`, or the outermost such in that archive."""
    with tempfile.TemporaryDirectory() as folder:
        candidates = [path.absolute()]
        if path.is_file():
            _extract(path, Path(folder))
            candidates = sorted(Path(folder).glob("**/"), key=lambda p: (len(p.parts), p))
        for found in candidates:
            if any((found / mark).exists() for mark in marks):
                yield found
                return
    raise KeryxError(f"{path} holds none of {', '.join(marks)}.", fix="Give the home's folder.")


def _extract(path: Path, folder: Path) -> None:
    try:
        if tarfile.is_tarfile(path) or not zipfile.is_zipfile(path):
            with tarfile.open(path) as tar:
                if not hasattr(tarfile, "data_filter"):  # As in Debian 12's Python.
                    raise KeryxError(
                        f"Python before 3.11.4 cannot safely unpack {path}.",
                        fix="Unpack it yourself, and give the folder.",
                    )
                _need_room(folder, sum(member.size for member in tar))
                tar.extractall(folder, filter=_plain_data)
        else:
            with zipfile.ZipFile(path) as zipped:
                _need_room(folder, sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
    except _UNFIT as error:
        said = str(error).partition("\n")[0].rstrip(":")
        raise KeryxError(f"Cannot unpack {path}: {said}.", fix="Give the home's folder.") from None


def _plain_data(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """A home's virtual environment has links that lead out of it. Those are passed over."""
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
        print(f"{member.name!r} links to outside the archive, and is left out.", file=sys.stderr)
        return None


def _need_room(folder: Path, size: int) -> None:
    if size > shutil.disk_usage(folder).free / 2:
        raise KeryxError(f"Unpacked, that is {size:,} bytes.", fix="Unpack it yourself.")
