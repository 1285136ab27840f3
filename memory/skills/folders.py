"""Skills as folders on disk. Everything here blocks."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from config.files import read_text, write_atomically
from config.text import decode_text
from memory.skills.format import MAIN_FILE, Package, SkillError, check_size

_SKIPPED = frozenset(
    {".git", ".hub", ".archive", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX"}
    | {".DS_Store"}
)
_DEPTH = 8


def find_skills(root: Path, depth: int = _DEPTH) -> Iterator[Path]:
    """Each folder that holds a SKILL.md. What lies below one is its support files."""
    entries = _entries(str(root))
    if any(entry.name.lower() == MAIN_FILE.lower() and entry.is_file() for entry in entries):
        yield root
    elif depth:
        for entry in entries:
            if entry.is_dir() and not (entry.is_symlink() and _loops(Path(entry.path))):
                yield from find_skills(Path(entry.path), depth - 1)


def stamps(root: Path) -> dict[str, str]:
    """By folder, a value that changes when any file of its skill does. It opens no file."""
    found = {}
    for top in _entries(str(root)):
        for folder in map(str, find_skills(Path(top.path)) if top.is_dir() else ()):
            found[folder[len(str(root)) + 1 :]] = stamp(folder)
    return found


def stamp(folder: str) -> str:
    listing = [(path, s.st_size, s.st_mtime_ns) for path, s in _files(folder)]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def read_folder(folder: Path, within: Path | None = None) -> Package:
    """With `within`, a link that leads out of that folder is an error."""
    sizes = {path: status.st_size for path, status in _files(str(folder))}
    check_size(sizes)
    for path in sizes:
        if within and not (folder / path).resolve().is_relative_to(within.resolve()):
            raise SkillError(f"{path} is a link that leads outside the skill's source.")
    main = next((path for path in sizes if path.lower() == MAIN_FILE.lower()), MAIN_FILE)
    try:
        files = {path: (folder / path).read_bytes() for path in sizes if path != main}
        package = Package(decode_text((folder / main).read_bytes()), files)
    except OSError as error:
        raise SkillError(f"Cannot read {error.filename}: {error.strerror}.") from error
    package.check()
    return package


def main_file(folder: Path) -> Path:
    names = (entry.name for entry in _entries(str(folder)))
    return folder / next((name for name in names if name.lower() == MAIN_FILE.lower()), MAIN_FILE)


def main_text(folder: Path) -> str | None:
    return read_text(main_file(folder), limit=2**24)


def write_folder(folder: Path, new: Package | None, old: Package | None = None) -> None:
    """Turn `old` into `new`. Files that neither holds, such as a `.git`, are left alone."""
    if new is None and folder.is_symlink():
        folder.unlink()
        return
    before, after = (package.files if package else {} for package in (old, new))
    for path in before.keys() - after.keys():
        (folder / path).unlink(missing_ok=True)
        _prune((folder / path).parent, folder)
    for path, data in after.items():
        if before.get(path) != data or not (folder / path).exists():
            write_atomically(folder / path, data)
            if data.startswith(b"#!"):
                (folder / path).chmod(0o700)
    if new:
        write_atomically(main_file(folder), new.text)
    else:
        main_file(folder).unlink(missing_ok=True)
        _prune(folder, folder.parent)


def _prune(folder: Path, stop: Path) -> None:
    with contextlib.suppress(OSError):  # The first folder that is not empty ends it.
        while folder != stop:
            folder.rmdir()
            folder = folder.parent


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if e.name not in _SKIPPED and not e.name.startswith("._")]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return sorted(kept, key=lambda entry: entry.name)


def _files(folder: str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for entry in _entries(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _files(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            with contextlib.suppress(FileNotFoundError):  # An editor's draft may just have gone.
                yield prefix + entry.name, entry.stat()


def _loops(link: Path) -> bool:
    return link.parent.resolve().is_relative_to(link.resolve())
