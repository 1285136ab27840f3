"""Reads and writes files by paths in which no link is followed, and leaves access times alone.

A command may swap a folder for a link at any moment, so a path is opened a name at a time, or
what was opened is checked to be what was listed.
"""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator

from agent_core.checkpoints.states import State

CHUNK_BYTES = 1024 * 1024
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASSING = _FOLDER | getattr(os, "O_PATH", os.O_RDONLY)
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


@contextlib.contextmanager
def _parent(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, and its name there."""
    *folders, name = path.split("/")[1:]
    descriptor = os.open("/", _PASSING)
    try:
        for folder in folders:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=descriptor)
            outer, descriptor = descriptor, os.open(folder, _PASSING, dir_fd=descriptor)
            os.close(outer)
        yield descriptor, name or "."
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _reading(
    name: str, status: os.stat_result, flags: int, folder: int | None = None
) -> Iterator[int]:
    """The very file that `status` is of."""
    try:
        descriptor = os.open(name, flags | getattr(os, "O_NOATIME", 0), dir_fd=folder)
    except PermissionError:  # Only a file's owner may ask for that.
        descriptor = os.open(name, flags, dir_fd=folder)
    try:
        if not os.path.samestat(os.fstat(descriptor), status):
            raise OSError(errno.ESTALE, "It was replaced while it was read")
        yield descriptor
    finally:
        os.close(descriptor)


def status_of(path: str) -> os.stat_result | None:
    try:
        with _parent(path) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise


def stamp_of(status: os.stat_result) -> int:
    """Differs whenever the file may have changed."""
    return hash(
        (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode)
    )


def children(path: str, status: os.stat_result) -> Iterator[tuple[str, os.stat_result]]:
    prefix = path.rstrip("/") + "/"
    with _reading(path, status, _FOLDER) as descriptor, os.scandir(descriptor) as entries:
        for entry in entries:
            try:
                yield prefix + entry.name, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue


def link_target(path: str) -> bytes:
    with _parent(path) as (folder, name):
        return os.fsencode(os.readlink(name, dir_fd=folder))


def chunks_of(path: str, status: os.stat_result) -> Iterator[bytes]:
    """No more than `status` promised, since a log may grow for as long as it is read."""
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    with _parent(path) as (folder, name), _reading(name, status, flags, folder) as descriptor:
        left = status.st_size
        while left and (chunk := os.read(descriptor, min(left, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk


@contextlib.contextmanager
def _changing(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """As `_parent`. A read-only folder of this user's is writable for that long."""
    with _parent(path, create=create) as (folder, name), contextlib.ExitStack() as after:
        status = os.fstat(folder)
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR:
            os.chmod(".", status.st_mode | stat.S_IWUSR, dir_fd=folder)
            after.callback(os.chmod, ".", status.st_mode, dir_fd=folder)
        yield folder, name


def remove(path: str, state: State) -> None:
    with _changing(path) as (folder, name):
        (os.rmdir if state.is_folder else os.unlink)(name, dir_fd=folder)


def set_mode(path: str, mode: int) -> None:
    with _parent(path) as (folder, name):
        try:
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):
            raise OSError(errno.ENOTSUP, "Its mode cannot be set safely") from None


def make_folder(path: str, state: State) -> None:
    """Private, until `set_mode`."""
    with _changing(path, create=True) as (folder, name):
        os.mkdir(name, 0o700, dir_fd=folder)
        _hand_over(name, folder, state)


def write(path: str, state: State, chunks: Iterable[bytes], *, dated: bool) -> None:
    """Put a file or a link in place in one step. If `dated`, it gets its old time."""
    with _changing(path, create=True) as (folder, name):
        # The same name each time, so that a second try clears up after one that was killed.
        draft = f".keryx-undo-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
        _discard(draft, folder)
        try:
            if state.is_link:
                os.symlink(state.content or b"", draft, dir_fd=folder)
                _hand_over(draft, folder, state)
            else:
                _write_new(draft, folder, state, chunks)
            if dated:
                times = (state.modified, state.modified)
                os.utime(draft, ns=times, dir_fd=folder, follow_symlinks=False)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            _discard(draft, folder)


def _write_new(name: str, folder: int, state: State, chunks: Iterable[bytes]) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with os.fdopen(descriptor, "wb") as file:
        file.writelines(chunks)
        file.flush()
        # A program must not come to run as another user than it did.
        kept = 0o7777 if _hand_over(name, folder, state) else 0o777
        os.fchmod(descriptor, state.mode & kept)


def _hand_over(name: str, folder: int, state: State) -> bool:
    try:
        os.chown(name, state.user, state.group, dir_fd=folder, follow_symlinks=False)
    except OSError:  # Only root may give a file away.
        return False
    return True


def _discard(name: str, folder: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
