"""What a scope's checkpoints may take in, and how much."""

import contextlib
import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from agent_core.checkpoints.settings import CheckpointSettings
from agent_core.checkpoints.states import within
from config.home import Home
from config.settings import Config
from memory.scopes import OWNER_SCOPE

MEGABYTE = 1_000_000
LARGEST_FILE = 100 * MEGABYTE
SPARE_BYTES = 250 * MEGABYTE
"""What checkpoints always leave free on their disk."""
_SHARE_OF_FREE = 0.2
_OTHERS_SHARE = 0.2
_NO_FILES = ("/dev", "/proc", "/sys")


@dataclass(frozen=True)
class Bounds:
    workspace: str
    closed: frozenset[str]
    """Keryx's own folders, and those that hold no real files."""
    open: tuple[str, ...]
    """What may be copied although it lies in one of those."""
    secrets: frozenset[tuple[int, int]]
    """By device and inode, which also find them behind a hard link or in someone's dotfiles."""
    capacity: int

    @classmethod
    def of(cls, config: Config, scope: str, store: Path) -> "Bounds":
        """Blocks."""
        base, home = Home.base(config.environ), config.home
        homes = {home, base, *base.profiles.values()}
        moved = [part for each in homes for part in each.root.glob("*") if part.is_symlink()]
        closed = map(os.path.realpath, (*(each.root for each in homes), *moved))
        own = [home.workspace(scope)]
        if scope == OWNER_SCOPE:
            own += (home.persona, home.root / "scripts", Path("/dev/shm"))
        workspace, *others = map(os.path.realpath, own)
        return cls(
            workspace,
            frozenset((*closed, *_NO_FILES)),
            (workspace, *others),
            _identities(homes) | _databases_in_use(),
            _capacity(config, scope, store),
        )

    def forbids(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.closed) and not any(
            within(path, place) for place in self.open
        )

    def may_copy(self, status: os.stat_result) -> bool:
        return status.st_size <= LARGEST_FILE and (status.st_dev, status.st_ino) not in self.secrets


def _identities(homes: set[Home]) -> frozenset[tuple[int, int]]:
    found = set()
    for home in homes:
        database = os.path.realpath(home.database)
        journals = (Path(f"{database}-{suffix}") for suffix in ("wal", "shm"))
        for path in (home.secrets_file, home.database, *journals, *home.run.glob("*.lock*")):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.add((status.st_dev, status.st_ino))
    return frozenset(found)


def _databases_in_use() -> frozenset[tuple[int, int]]:
    """To close any descriptor of a file drops this process's locks on it, an embedder's too."""
    found = set()
    for entry in Path("/dev/fd").glob("*"):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor := int(entry.name))
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR:
                found.add((status.st_dev, status.st_ino))
    return frozenset(found)


def _capacity(config: Config, scope: str, store: Path) -> int:
    used = store.stat().st_size if store.exists() else 0
    free = shutil.disk_usage(store.parent if store.parent.exists() else config.home.root).free
    wanted = min(
        config.read(CheckpointSettings).megabytes * MEGABYTE, (free + used) * _SHARE_OF_FREE
    )
    share = 1 if scope == OWNER_SCOPE else _OTHERS_SHARE
    return int(min(wanted * share, used + max(free - SPARE_BYTES, 0)))
