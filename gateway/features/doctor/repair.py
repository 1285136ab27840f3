"""`keryx doctor --repair`. The home changes only once the new database is whole."""

import asyncio
import tempfile
import time
from pathlib import Path

from config.errors import KeryxError
from config.files import write_atomically
from config.home import Home
from config.settings import Config
from gateway.features.backups.kept import DAMAGED, HALF_FORGOTTEN, sole_writer
from gateway.features.backups.packing import SCRATCH
from gateway.features.backups.unpacking import unused
from gateway.features.doctor.rebuilding import rebuild
from gateway.features.doctor.spare import Spares
from gateway.forgetting.wipe import SCRUB_OWED
from memory.db.cursors import read_cursor
from memory.db.database import Database
from memory.db.faults import Damaged, DiskFull, explained
from memory.db.integrity import check_whole
from memory.db.replacing import alone_with, keep_damaged, replace_database
from memory.db.witness import last_commit
from memory.journal.damage import is_whole
from memory.lost_files import LostFile, accept_loss, is_there, lost_files


async def repair(config: Config, said: list[str]) -> None:
    """Adds to `said` as it goes, since what was done must be told even if the rest fails."""
    home = config.home
    try:
        with (
            explained(home.root),
            unused(home, profiles=False),
            sole_writer(config),  # Which also clears away what a killed repair left.
            tempfile.TemporaryDirectory(dir=home.run, prefix=SCRATCH) as scratch,
        ):
            spares = Spares(config, Path(scratch), said)
            await _repair_database(config, Home(Path(scratch, "draft")), spares, said)
            await _repair_files(home, spares, said)
    except DiskFull as error:
        size = home.database.stat().st_size if home.database.exists() else 0
        raise KeryxError(
            f"The disk of {home.root} is too full for a repair, which stopped and harmed nothing.",
            fix=f"Free {3 * size // 2**20 + 10:,} MB and room for a backup, and run it again.",
        ) from error


async def _repair_database(config: Config, draft: Home, spares: Spares, said: list[str]) -> None:
    path = config.home.database
    with alone_with(path):
        try:
            await asyncio.to_thread(check_whole, path, is_whole)
            return
        except Damaged as damage:
            said.append(damage.cause)
        report = await rebuild(config, draft, spares)
        await asyncio.to_thread(check_whole, draft.database, is_whole)
        kept = config.home.backups / f"{DAMAGED}{time.strftime('%Y%m%d-%H%M%S')}"
        kept = kept.with_name(f"{kept.name}-{draft.root.parent.name[-4:]}")
        report += [
            "The search index and the episodes are rebuilt from the journal.",
            f"The damaged file is kept in {kept}, with this report.",
        ]
        async with Database.open(draft.database) as db:
            half_forgotten = await read_cursor(db, SCRUB_OWED)
        if half_forgotten:
            write_atomically(kept / HALF_FORGOTTEN, "")
            report.append("It may hold forgotten words, so the gateway's next start deletes it.")
        keep_damaged(path, kept)
        write_atomically(kept / "report.txt", "\n".join([*said, *report, ""]))
        last = last_commit(path)
        replace_database(path, draft.database, last.number if last else 0)
        said += report


async def _repair_files(home: Home, spares: Spares, said: list[str]) -> None:
    lost = await asyncio.to_thread(lost_files, home, read=True)
    spare = await spares.newest(home.database) if lost else None
    while spare:
        for file in _once_each([file for file in lost if is_there(spare.home, file, read=True)]):
            write_atomically(file.path(home), file.path(spare.home).read_bytes())
            said.append(f"Taken from {spare}: {file}.")
        lost = [file for file in lost if not is_there(home, file, read=True)]
        may_have = any(file.at < spare.made_at for file in lost)
        spare = await spares.older(home.database) if may_have else None
    if lost:
        said += [f"Lost, and in no backup: {file}." for file in _once_each(lost)]
        async with Database.open(home.database) as db, db.write() as tx:
            await accept_loss(tx, lost)


def _once_each(files: list[LostFile]) -> list[LostFile]:
    return list({(file.scope, file.blob): file for file in files}.values())
