"""Takes what has been forgotten and erased out of the copies that Keryx keeps of a home."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from config.errors import KeryxError
from config.home import Home
from config.settings import Config
from gateway.features.backups.forget_again import (
    finish_in_copy,
    forget_again,
    holds_any,
    replaced_homes,
    tombstones_by_home,
)
from gateway.features.backups.kept import (
    DAMAGED,
    HALF_FORGOTTEN,
    kept_backups,
    passphrase_of,
    sole_writer,
)
from gateway.features.backups.packing import CHECKPOINTS, SCRATCH, is_half_forgotten, write_backup
from gateway.features.backups.sealed import is_locked
from gateway.features.backups.unpacking import Backup, read_manifest
from memory.db.schema import BEFORE_UPGRADE
from memory.forget.tombstones import Tombstone


async def scrub(config: Config) -> list[str]:
    """Why any copy could not be rewritten. Each stays whole until its new form is checked."""
    home, problems = config.home, []
    with sole_writer(config):
        scrubber = _Scrubber(config, tombstones_by_home(home))
        work: dict[Path, Callable[[], Awaitable[None]]] = {
            **{path: partial(scrubber.backup, path) for path in kept_backups(config)},
            **{old.root: partial(scrubber.replaced, old) for old in replaced_homes(home)},
            home.backups / BEFORE_UPGRADE: scrubber.before_upgrade,
            **{old: partial(scrubber.damaged, old) for old in home.backups.glob(f"{DAMAGED}*")},
        }
        for path, rewrite in work.items() if scrubber.ids else ():
            try:
                await rewrite()
            except (KeryxError, OSError) as error:
                cause = error.cause if isinstance(error, KeryxError) else f"{error.strerror}."
                problems.append(f"{path}: {cause}")
    return problems


class _Scrubber:
    def __init__(self, config: Config, tombstones: dict[Path, list[Tombstone]]) -> None:
        self._config, self._tombstones = config, tombstones
        self.ids = {tombstone.id for each in tombstones.values() for tombstone in each}

    async def backup(self, path: Path) -> None:
        passphrase = passphrase_of(self._config) if is_locked(path) else None
        if self.ids <= set(read_manifest(path, passphrase).get("forgotten", ())):
            return
        backup = Backup.open(path, passphrase)
        with tempfile.TemporaryDirectory(dir=self._config.home.run, prefix=SCRATCH) as folder:
            backup.extract((copy := Home(Path(folder))).root)
            await self._replay(copy)
            for each in filter(is_half_forgotten, (copy, *copy.profiles.values())):
                await finish_in_copy(self._config.moved_to(each))
            copy.create()
            write_backup(copy, path, passphrase, made_at=backup.made_at, forgotten=self.ids)

    async def replaced(self, old: Home) -> None:
        await self._replay(old)
        for each in (old, *old.profiles.values()):  # No search by digest can see into these.
            if (each.root / CHECKPOINTS).is_dir():
                shutil.rmtree(each.root / CHECKPOINTS)

    async def before_upgrade(self) -> None:
        """Deleted, since a rewrite would upgrade it, and its old format is its only use."""
        path = self._config.home.backups / BEFORE_UPGRADE
        if await asyncio.to_thread(path.exists):
            made = (await asyncio.to_thread(path.stat)).st_mtime
            since = [tombstone for tombstone in self._tombstones[Path()] if tombstone.at > made]
            if since and await holds_any(path, since):
                await asyncio.to_thread(path.unlink)

    async def damaged(self, folder: Path) -> None:
        """Deleted, since nothing can rewrite it, or tell what it holds."""
        kept = (await asyncio.to_thread(folder.stat)).st_mtime
        marked = await asyncio.to_thread((folder / HALF_FORGOTTEN).exists)
        if marked or any(tombstone.at > kept for tombstone in self._tombstones[Path()]):
            await asyncio.to_thread(shutil.rmtree, folder)

    async def _replay(self, copy: Home) -> None:
        for each in (copy, *copy.profiles.values()):
            tombstones = self._tombstones.get(each.root.relative_to(copy.root), ())
            await forget_again(self._config.moved_to(each), tombstones)
