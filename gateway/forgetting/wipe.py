"""What follows every deletion: its tombstone, and wiping its traces from the disk."""

import asyncio

from agent_core.core import Core
from agent_core.hooks import hooks_of
from config.errors import KeryxError
from config.home import Home
from memory.db.cursors import delete_cursor, read_cursor, save_cursor
from memory.db.database import Transaction
from memory.db.whole_file import vacuum
from memory.forget.tombstones import Tombstone, Tombstones
from memory.journal.store import rewritten

SCRUB_OWED = "scrub_owed"
"""The cursor that is set until the backups have been rewritten."""
_WIPE_OWED = "wipe_owed"


async def save_tombstone(tx: Transaction, home: Home, tombstone: Tombstone) -> None:
    await save_cursor(tx, SCRUB_OWED, tombstone.id)
    await asyncio.to_thread(Tombstones(home).add, tombstone)


async def wipe(core: Core) -> None:
    """Leave no byte of deleted rows in the indexes, the free space or the write-ahead log."""
    async with core.db.write() as tx:
        await owe_wipe(tx)
        for hook in hooks_of(core):
            await hook.purge(tx)
    if cause := await vacuum(core.db.path):
        raise KeryxError(
            f"It is deleted, but traces may be left in {core.db.path.name}: {cause}.",
            fix="Mend that, and Keryx wipes them at its next start.",
        )
    async with core.db.write() as tx:
        await delete_cursor(tx, _WIPE_OWED)


async def finish_wipe(core: Core) -> None:
    """After a crash between a deletion and its wipe."""
    if await read_cursor(core.db, _WIPE_OWED):
        await wipe(core)


async def owe_wipe(tx: Transaction) -> None:
    await save_cursor(tx, _WIPE_OWED, "yes")
    await rewritten(tx)
