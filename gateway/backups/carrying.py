"""What a restore keeps of the home that it replaces, since going back in time must not undo it."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from config.home import Home
from config.settings import Config
from gateway.backups.replaying import replay, tombstones_by_home
from memory.schema import migrate

CARRIED_TABLES = ("marks",)
"""Their rows join the backup's, and replace those with the same key, so the key must not be a
counter. Name a table after any that it refers to."""


async def carry_over(old: Home, restored: Home, environ: dict[str, str]) -> list[str]:
    """What could not be carried over."""
    tombstones, problems = await asyncio.to_thread(tombstones_by_home, old), []
    for each in (restored, *restored.profiles.values()):
        within = each.root.relative_to(restored.root)
        source = Home(old.root / within).database
        try:
            await asyncio.to_thread(_carry_rows, source, each.database)
        except sqlite3.Error as error:  # A damaged database is a common reason for a restore.
            problems.append(f"{source} cannot be read ({error}), so none of its records is kept.")
        if tombstones.get(within):
            await replay(Config(each, environ), tombstones[within])
    return problems


def _carry_rows(source: Path, target: Path) -> None:
    if not source.exists():
        return
    migrate(target)
    with contextlib.closing(sqlite3.connect(target)) as db, db:
        db.execute("ATTACH ? AS old", (str(source),))
        for table in CARRIED_TABLES:
            found = db.execute("SELECT name FROM pragma_table_info(?, 'old')", (table,))
            if columns := ", ".join(f'"{name}"' for (name,) in found.fetchall()):
                db.execute(
                    f"REPLACE INTO main.{table} ({columns}) SELECT {columns} FROM old.{table}"
                )
