"""A repository's history and index are git's own: an undo leaves them, unless it was wrecked."""

import re
from collections.abc import Iterable, Mapping, Sequence

from agent_core.checkpoints.states import Change

History = Mapping[str, Sequence[Change]]
"""Each path's changes, in order."""
_PLAIN = ("config", "hooks", "info")
"""Neither history nor index, so they are put back like any file."""
_FOLDER = re.compile(r"/\.git(?=/|\Z)|\.git(?=/(objects|refs|logs|packed-refs|HEAD)(/|\Z))")
_VITAL = ("", "HEAD", "index", "objects", "refs")


def git_folder(path: str) -> str | None:
    """The `.git` folder that is or holds this path, or the bare repository that holds it."""
    found = _FOLDER.search(path)
    return path[: found.end()] if found else None


def is_history(path: str) -> bool:
    return _inside(path).partition("/")[0] not in ("", *_PLAIN)


def by_repository(paths: Iterable[str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for path in paths:
        if folder := git_folder(path):
            grouped.setdefault(folder, []).append(path)
    return grouped


def made_or_wrecked(history: History, paths: Sequence[str]) -> bool:
    """Whether these changes to one `.git` are more than git's everyday work."""
    spans = {_inside(p): (history[p][0].before, history[p][-1].after) for p in paths}
    made = {name for name, (before, after) in spans.items() if after and not before}
    gone = {name for name, (before, after) in spans.items() if before and not after}
    # Git writes `description` only when it makes a repository.
    if "" in made or gone.intersection(_VITAL) or {"description", "HEAD"} <= spans.keys():
        return True
    # Git drops objects only to pack them.
    packed = any(name.endswith(".pack") for name in spans.keys() - gone)
    return any(map(_is_object, gone)) and not packed


def is_routine(path: str) -> bool:
    """Even `git status` rewrites these."""
    return is_history(path) and _inside(path) in ("index", "FETCH_HEAD")


def _is_object(name: str) -> bool:
    return name.startswith("objects/") and len(name.rpartition("/")[2]) >= 38


def _inside(path: str) -> str:
    return path[len(git_folder(path) or path) + 1 :]
