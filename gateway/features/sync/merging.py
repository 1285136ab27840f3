"""One sync: a three-way merge of this home with a git branch, in which a conflict keeps both.

Only digests of the last sync are stored, and the clone is thrown away, so the home holds no second
copy of anything that is later forgotten.
"""

import json
import re
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent_core.core import Core
from agent_core.skills.git import git
from config.errors import KeryxError
from config.files import read_text, write_atomically
from gateway.features.sync.snapshot import (
    SKILLS,
    Item,
    Snapshot,
    apply,
    described,
    digest,
    gather,
    holds_a_secret,
)
from gateway.features.sync.tree import read_tree, write_tree
from memory.db.cursors import read_cursor, save_cursor
from memory.skills.format import Package

_CURSOR = "sync_base"
_MARK = ".keryx-sync"
_ATTEMPTS = 3
_PLAINLY = (
    "-c",
    "core.symlinks=false",
    "-c",
    "core.autocrlf=false",
    "-c",
    "core.hooksPath=/dev/null",
)
_AS_KERYX = ("-c", "user.name=Keryx", "-c", "user.email=keryx@localhost")


@dataclass
class Outcome:
    sent: int = 0
    received: int = 0
    remarks: list[str] = field(default_factory=list)


class _Overtaken(KeryxError):
    """Another machine pushed first."""


async def sync(core: Core, remote: str, branch: str) -> Outcome:
    for _ in range(_ATTEMPTS - 1):
        try:
            return await _sync_once(core, remote, branch)
        except _Overtaken:
            continue
    return await _sync_once(core, remote, branch)


async def _sync_once(core: Core, remote: str, branch: str) -> Outcome:
    outcome = Outcome()
    stored = json.loads(await read_cursor(core.db, _CURSOR) or "{}")
    with tempfile.TemporaryDirectory(dir=core.config.home.run, prefix="sync-") as folder:
        clone = _Clone(core, Path(folder), remote, branch)
        await clone.fetch()
        # Another repository has deleted nothing, even at the old one's address.
        mark = read_text(clone.root / _MARK) or f"{secrets.token_hex(16)}\n"
        place = digest(f"{remote} {branch} {mark.strip()}")
        base: dict[str, str | None] = stored.get(place, {})
        (ours, broken), (theirs, broken_there) = await gather(core), read_tree(clone.root)
        secret = {key for key, item in ours.items() if holds_a_secret(item, core.config.secrets)}
        outcome.remarks += [
            f"{described(key, ours[key], core.config.secrets)} seems to hold a secret, so "
            "it stays here."
            for key in sorted(secret)
        ]
        outcome.remarks += [
            f"{key} is broken, so it is left alone." for key in broken | broken_there
        ]
        apart = secret | broken | broken_there
        ours, theirs = (
            {k: v for k, v in side.items() if k not in apart} for side in (ours, theirs)
        )
        merged = _merge(base, ours, theirs, outcome.remarks)
        if (outgoing := _changes(theirs, merged)) or not (clone.root / _MARK).exists():
            write_atomically(clone.root / _MARK, mark)
            write_tree(clone.root, merged, outgoing)
            await clone.push()
    refused = await apply(core, incoming := _changes(ours, merged), "sync")
    reached = {key: digest(item) for key, item in merged.items()}
    reached |= {key: base.get(key) for key in apart} | {k: digest(ours.get(k)) for k in refused}
    async with core.db.write() as tx:
        await save_cursor(tx, _CURSOR, json.dumps({place: reached}))
    outcome.sent, outcome.received = len(outgoing), len(incoming) - len(refused)
    outcome.remarks += refused.values()
    return outcome


def _merge(
    base: Mapping[str, str | None], ours: Snapshot, theirs: Snapshot, remarks: list[str]
) -> Snapshot:
    merged: dict[str, Item | None] = {}
    for key in ours | theirs:
        mine, other = ours.get(key), theirs.get(key)
        if digest(mine) in (digest(other), base.get(key)):
            merged[key] = other
        elif digest(other) == base.get(key):
            merged[key] = mine
        elif mine is None or other is None:  # An edit outweighs a deletion.
            merged[key] = mine or other
        else:
            aside, copy = _renamed(key, mine)
            merged |= {key: other, aside: copy}
            remarks.append(f"{key} was changed on both sides. This machine's is now {aside}.")
    return {key: item for key, item in merged.items() if item is not None}


def _renamed(key: str, item: Item) -> tuple[str, Item]:
    mark = f"conflict-{str(digest(item))[-6:]}"
    if not isinstance(item, Package):
        return f"personalities/{Path(key).stem.lower()[:40]}-{mark}.md", item
    name = f"{key.removeprefix(SKILLS)[:40].strip('-')}-{mark}"
    text = re.sub(r"^name:.*$", f"name: {name}", item.text, count=1, flags=re.MULTILINE)
    return SKILLS + name, Package(text, item.files)


def _changes(old: Snapshot, new: Snapshot) -> dict[str, Item | None]:
    return {key: new.get(key) for key in old | new if digest(old.get(key)) != digest(new.get(key))}


@dataclass(frozen=True)
class _Clone:
    core: Core
    root: Path
    remote: str
    branch: str

    async def fetch(self) -> None:
        await self._git("init", "--quiet")
        if await self._git("ls-remote", "--", self.remote, f"refs/heads/{self.branch}"):
            await self._git("fetch", "--depth=1", "--", self.remote, f"refs/heads/{self.branch}")
            await self._git("checkout", "--quiet", "FETCH_HEAD")

    async def push(self) -> None:
        await self._git("add", "--all", "--force")
        commit = ("commit", "--allow-empty", "--no-gpg-sign", "--message", "Sync")
        await self._git(*_AS_KERYX, *commit)
        try:
            await self._git("push", "--", self.remote, f"HEAD:refs/heads/{self.branch}")
        except KeryxError as error:
            raise _Overtaken(error.cause, fix=error.fix) from None

    async def _git(self, *words: str) -> str:
        return await git(self.core.config, self.root, *_PLAINLY, *words)
