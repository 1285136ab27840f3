"""Files on Keryx's own machine.

A path is resolved once, then walked a folder at a time without following links, so a link that a
command swaps in meanwhile leads nowhere.
"""

import asyncio
import contextlib
import errno
import os
import secrets
import stat
import time
from collections.abc import Iterator
from pathlib import Path, PurePath

from agent_core.sandboxes.contract import Findings, Hit, Query, Resolved, Site
from agent_core.sandboxes.protected import Protected, refusal
from agent_core.sandboxes.text import is_binary
from config.plugins import lazy
from config.text import decode_text

SKIPPED_FOLDERS = (".git", ".hg", ".venv", "__pycache__", "node_modules", ".mypy_cache")
SEARCH_SECONDS = 20
LARGEST_SEARCHED = 10 * 1024 * 1024
_OUT_OF_TIME = f"The search stopped after {SEARCH_SECONDS} seconds."
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)
# Unlike `re`, it lets go of the interpreter and can time out.
_compile = lazy("regex:compile")


class HostFiles:
    def __init__(self, site: Site, *, confined: bool) -> None:
        self.protected = Protected(site.config)
        self._site = site
        self._workspace = site.workspace
        self._confined = confined

    async def resolve(self, path: str, directory: str) -> Resolved:
        return await asyncio.to_thread(self._resolve, path, directory)

    async def read(self, path: str, limit: int) -> bytes:
        return await asyncio.to_thread(self._read, Path(path), limit)

    async def write(self, path: str, data: bytes) -> None:
        await asyncio.to_thread(self._write, Path(path), data)

    async def search(self, query: Query) -> Findings:
        return await asyncio.to_thread(self._search, query)

    def _resolve(self, path: str, directory: str) -> Resolved:
        workspace, config = self._workspace, self._site.config
        workspace.mkdir(parents=True, exist_ok=True)
        if path == "~" or path.startswith("~/"):
            home = workspace if self._confined else config.environ.get("HOME") or Path.home()
            path = f"{home}{path[1:]}"
        given = Path(directory or workspace, path)
        written = Path(os.path.normpath(given))
        # Judged by how it is written, so that no link can change a call's reach once it is allowed.
        spellings = (workspace, config.home.workspace(self._site.scope))
        inside = any(written.is_relative_to(spelling) for spelling in spellings)
        real = Path(os.path.realpath(written if inside else given))
        if self._confined and not (inside and real.is_relative_to(workspace)):
            raise PermissionError(f"{path} is outside the workspace. Use a path in {workspace}.")
        if inside and not real.is_relative_to(workspace):
            raise PermissionError(f"{path} is a link out of the workspace. Name it as {real}.")
        if self.protected.covers(str(real)):
            raise refusal(path)
        return Resolved(str(real), inside)

    def _read(self, path: Path, limit: int) -> bytes:
        with _parent_of(path) as folder:
            return _read_in(folder, path, limit, self.protected.identities())

    def _write(self, path: Path, data: bytes) -> None:
        with _parent_of(path, create=True) as folder:
            try:
                old = _plain_file(folder, path, self.protected.identities())
            except FileNotFoundError:
                old = None
            if old and not os.access(path.name, os.W_OK, dir_fd=folder):
                raise _error(errno.EACCES, path)
            if old and (old.st_nlink > 1 or old.st_uid != os.geteuid()):
                # A new file could keep neither its other names nor its owner.
                _fill(folder, path.name, os.O_TRUNC, data)
                return
            draft = f".keryx-{secrets.token_hex(6)}"
            try:
                _fill(folder, draft, os.O_CREAT | os.O_EXCL, data, like=old)
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def _search(self, query: Query) -> Findings:
        pattern = _compile(f"(?m){query.pattern}") if query.pattern else None
        deadline, hidden = time.monotonic() + SEARCH_SECONDS, self.protected.identities()
        hits: list[Hit] = []
        skipped: list[OSError] = []
        try:
            for folder, path in self._walk(Path(query.path), skipped, deadline):
                if query.glob and not path.match(query.glob.removeprefix("**/")):
                    continue
                if pattern is None:
                    hits.append(Hit(str(path)))
                elif text := self._searchable(folder, path, hidden, skipped):
                    left = max(deadline - time.monotonic(), 0.001)
                    found = pattern.finditer(text, concurrent=True, timeout=left)
                    hits += _lines(path, text, (match.start() for match in found), query.limit)
                if len(hits) > query.limit:
                    break
        except TimeoutError:
            return Findings(hits, _OUT_OF_TIME)
        return Findings(hits, f"{len(skipped)} too large or unreadable." if skipped else "")

    def _searchable(
        self, folder: int, path: Path, hidden: set[tuple[int, int]], skipped: list[OSError]
    ) -> str:
        try:
            data = _read_in(folder, path, LARGEST_SEARCHED + 1, hidden)
        except OSError as error:
            skipped.append(error)
            return ""
        if is_binary(data):
            return ""
        if len(data) > LARGEST_SEARCHED:
            skipped.append(_error(errno.EFBIG, path))
        return self._site.config.secrets.mask_known(decode_text(data))

    def _walk(
        self, top: Path, skipped: list[OSError], deadline: float
    ) -> Iterator[tuple[int, Path]]:
        with _parent_of(top) as parent:
            name = top.name or "."
            if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                yield parent, top
                return
            for below, folders, names, folder in os.fwalk(
                name, dir_fd=parent, onerror=skipped.append
            ):
                here = top.parent / below
                folders[:] = sorted(
                    name
                    for name in folders
                    if name not in SKIPPED_FOLDERS and not self.protected.covers(f"{here / name}/")
                )
                for name in ["", *sorted(names)]:
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    if name and not self.protected.covers(str(here / name)):
                        yield folder, here / name


def search_text(text: str, query: Query) -> Findings:
    found = _compile(f"(?m){query.pattern}").finditer(text, concurrent=True, timeout=SEARCH_SECONDS)
    try:
        return Findings(_lines(Path(query.path), text, (m.start() for m in found), query.limit))
    except TimeoutError:
        return Findings([], _OUT_OF_TIME)


def _lines(path: Path, text: str, offsets: Iterator[int], limit: int) -> list[Hit]:
    hits: list[Hit] = []
    number, end = 0, -1
    for offset in offsets:
        if end < offset < len(text):
            number += text.count("\n", end + 1, offset) + 1
            start = max(text.rfind("\n", 0, offset) + 1, offset - 200)
            end = found if (found := text.find("\n", offset)) >= 0 else len(text)
            hits.append(Hit(str(path), f"{number}:{text[start : min(end, start + 400)]}"))
            if len(hits) > limit:
                break
    return hits


@contextlib.contextmanager
def _parent_of(path: PurePath, *, create: bool = False) -> Iterator[int]:
    folder = os.open("/", _FOLDER)
    try:
        for name in path.parent.parts[1:]:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    except OSError as error:
        if error.errno:  # It names only the last part.
            raise _error(error.errno, path) from None
        raise
    finally:
        os.close(folder)


def _plain_file(folder: int, path: Path, hidden: set[tuple[int, int]]) -> os.stat_result:
    status = os.lstat(path.name or ".", dir_fd=folder)
    if (status.st_dev, status.st_ino) in hidden:
        raise refusal(str(path))
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path} is a device, pipe, socket or link, not a plain file.")
    return status


def _read_in(folder: int, path: Path, limit: int, hidden: set[tuple[int, int]]) -> bytes:
    _plain_file(folder, path, hidden)
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with os.fdopen(os.open(path.name, flags, dir_fd=folder), "rb") as file:
        return file.read(limit) or b""


def _fill(
    folder: int, name: str, flags: int, data: bytes, like: os.stat_result | None = None
) -> None:
    flags |= os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with os.fdopen(os.open(name, flags, 0o600 if like else 0o666, dir_fd=folder), "wb") as file:
        if like:
            with contextlib.suppress(PermissionError):
                os.fchown(file.fileno(), -1, like.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _error(number: int, path: PurePath) -> OSError:
    return OSError(number, os.strerror(number), str(path))
