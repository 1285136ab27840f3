"""What a restore keeps of the home that it replaces, since going back in time must not undo it."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from config.errors import KeryxError, SetupError
from config.home import Home
from config.plugins import Plugins
from config.settings import Config
from gateway.features.backups.allowlists import narrow_settings, note_settings
from gateway.features.backups.forget_again import forget_again, replaced_homes, tombstones_by_home
from gateway.features.backups.revoke_again import revoke_again
from memory.db.database import Database
from memory.db.revocations import AccessChange, Revocations
from memory.db.whole_file import copy_rows

CARRIED_TABLES = ("marks",)
"""Their rows join the backup's, and replace those with the same key, so the key must not be a
counter. Name a table after any that it refers to."""


async def carry_over(old: Home, restored: Home, environ: dict[str, str]) -> list[str]:
    """What to tell the person: what stays revoked, and what could not be carried over."""
    tombstones, problems = await asyncio.to_thread(tombstones_by_home, old), []
    for each in (restored, *restored.profiles.values()):
        within = each.root.relative_to(restored.root)
        source = Home(old.root / within).database
        try:
            await asyncio.to_thread(copy_rows, source, each.database, CARRIED_TABLES)
        except sqlite3.Error as error:  # A damaged database is a common reason for a restore.
            problems.append(f"{source} cannot be read ({error}), so none of its records is kept.")
        if tombstones.get(within):
            await forget_again(Config(each, environ), tombstones[within])
        if revoked := await _keep_revoked(old, each, within, environ):
            whose = f" in {within.name}" if within.name else ""
            problems.append(f"Access taken away since stays so{whose}: {', '.join(revoked)}.")
    return problems


async def _keep_revoked(
    old: Home, restored: Home, within: Path, environ: dict[str, str]
) -> list[str]:
    present = _readable(Home(old.root / within), environ)
    if present:
        note_settings(present, Plugins(present))  # An edit that no start has seen yet.
    await _flush(Home(old.root / within))
    folders = [restored.root, *(home.root / within for home in (old, *replaced_homes(old)))]
    changes = await asyncio.to_thread(_latest, folders)
    # What was given since is not in the backup, and must not later seem to have been taken away.
    await asyncio.to_thread(
        Revocations(restored.root).save, changes.values(), only_known_gifts=True
    )
    if not (taken := {digest: change for digest, change in changes.items() if change.taken}):
        return []
    files = _readable(restored, environ)
    revoked = narrow_settings(files, taken, present) if files else []
    async with Database.open(restored.database) as db, db.write() as tx:
        counts = await revoke_again(tx, taken)
    return [*revoked, *(f"{kind} ({count})" for kind, count in counts.items())]


async def _flush(home: Home) -> None:
    """A commit passes on what an upgrade finds, and what a full disk held up."""
    with contextlib.suppress(KeryxError, sqlite3.Error):  # Its rows' loss is reported already.
        if await asyncio.to_thread(home.database.exists):
            async with Database.open(home.database) as db, db.write():
                pass


def _readable(home: Home, environ: dict[str, str]) -> Config | None:
    """The settings may be what is broken."""
    try:
        return Config(home, environ) if home.root.is_dir() else None
    except SetupError:
        return None


def _latest(folders: list[Path]) -> dict[str, AccessChange]:
    every = (change for folder in folders for change in Revocations(folder).all().values())
    return {change.digest: change for change in sorted(every, key=lambda change: change.at)}
