"""Follows symbolic links as another process would."""

import errno
import os

_MOST_LINKS = 40


def resolve(path: str, *, follow: bool = True, process: int = 0) -> tuple[str, list[str]]:
    """An absolute path with no link left in it, and the links that led there.

    What has no name, such as a pipe or a deleted file, stays as its entry in /proc.
    """
    real = ""
    links: list[str] = []
    rest = [name for name in reversed(path.split("/")) if name]
    while rest:
        name = rest.pop()
        if name in (".", ".."):
            real = real.rpartition("/")[0] if name == ".." else real
            continue
        if process and real == "/proc" and name in ("self", "thread-self"):
            name = str(process)
        target = _target(f"{real}/{name}") if rest or follow else None
        if target is None:
            real = f"{real}/{name}"
            continue
        links.append(f"{real}/{name}")
        if len(links) > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        real = "" if target.startswith("/") else real
        rest += [name for name in reversed(target.split("/")) if name]
    return real or "/", links


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _target(path: str) -> str | None:
    try:
        target = os.readlink(path)
    except OSError:
        return None
    nameless = target.endswith((" (deleted)", "]")) or target.startswith("anon_inode:")
    return None if nameless and path.startswith("/proc/") else target
