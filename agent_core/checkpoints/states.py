"""What a file was at one moment, and what a turn made of it."""

import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class State(NamedTuple):
    mode: int
    size: int
    modified: int
    """Nanoseconds."""
    user: int
    group: int
    content: bytes | None
    """The digests of a file's chunks, a link's target, or empty. None if no copy is kept."""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def same_content(one: State | None, other: State | None) -> bool:
    """None stands for no file."""
    if one is None or other is None:
        return one is other
    if stat.S_IFMT(one.mode) != stat.S_IFMT(other.mode):
        return False
    if one.content is None or other.content is None:
        return (one.size, one.modified) == (other.size, other.modified)
    return one.content == other.content


def same(one: State | None, other: State | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.mode == other.mode and same_content(one, other)


@dataclass(frozen=True)
class Change:
    path: str
    before: State | None
    after: State | None
    certain: bool = True
    """False if it came at a time when someone else may as well have made it."""


@dataclass(frozen=True)
class Author:
    """The turn that changes are put down to."""

    conversation: int
    entry: int
    person: int | None


@dataclass(frozen=True)
class Checkpoint:
    """One turn that changed files, or one undo."""

    number: int
    at: float
    conversation: int | None
    """None for an undo."""
    entry: int | None
    person: int | None
    undone: bool
    watching: bool
    """A call or a process of its turn still runs."""
    pruned: bool


@dataclass(frozen=True)
class Extent:
    """Some files and folders, without what lies inside the `gaps`."""

    roots: frozenset[str]
    gaps: frozenset[str] = field(default_factory=frozenset)

    @property
    def outermost(self) -> set[str]:
        roots = self.roots
        return {r for r in roots if not any(p != r and p in roots for p in lineage(r))}

    def root_of(self, path: str) -> str | None:
        for place in lineage(path):
            if place != path and place in self.gaps:
                return None
            if place in self.roots:
                return place
        return None


def lineage(path: str) -> Iterator[str]:
    """An absolute path, then each folder above it."""
    while path and path != "/":
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
