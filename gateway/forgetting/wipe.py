"""What every deletion has: its tombstone, and the wiping of its traces from the disk."""

import asyncio
import secrets
import sqlite3
import sys

from agent_core.children.pool import child_environ, run_program
from agent_core.core import Core
from agent_core.hooks import hooks_of
from agent_core.recall.library import searcher_of
from config.codec import decode, encode
from config.errors import KeryxError
from config.home import Home
from memory.db.cursors import cursors_under, delete_cursor, has_cursor, read_cursor, save_cursor
from memory.db.database import Reader, Transaction
from memory.forget.tombstones import Tombstone, Tombstones
from memory.journal.store import rewritten

SCRUB_OWED = "scrub_owed"
"""The cursor that is set until the backups have been rewritten."""
_WIPE_OWED = "wipe_owed"
_UNFINISHED = "unfinished_deletion:"
_WIPE_SECONDS = 6 * 3600


async def begin_deletion(tx: Transaction, tombstone: Tombstone) -> None:
    """It takes several commits. Until `save_tombstone` in the last, a start would take it up."""
    await save_cursor(tx, _UNFINISHED + tombstone.id, encode(tombstone))


async def unfinished_deletions(db: Reader) -> list[Tombstone]:
    return [decode(Tombstone, value) for value in await cursors_under(db, _UNFINISHED)]


def has_deletion_under_way(connection: sqlite3.Connection) -> bool:
    """If so, it may still hold what its home's tombstones name."""
    return any(has_cursor(connection, name) for name in (_WIPE_OWED, f"{_UNFINISHED}*"))


async def save_tombstone(tx: Transaction, home: Home, tombstone: Tombstone) -> None:
    await delete_cursor(tx, _UNFINISHED + tombstone.id)
    await save_cursor(tx, SCRUB_OWED, tombstone.id)
    await owe_wipe(tx)
    await asyncio.to_thread(Tombstones(home).add, tombstone)


async def wipe(core: Core) -> None:
    """Leave no byte of deleted rows in the indexes, the free space or the write-ahead log."""
    async with core.db.write() as tx:
        owed = await owe_wipe(tx)
        for hook in hooks_of(core):
            await hook.purge(tx)
    await searcher_of(core).purge()
    argv = (sys.executable, "-P", "-m", "memory.db.traces", str(core.db.path))
    done = await run_program(argv, child_environ(core.config), _WIPE_SECONDS)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip() or "the wipe was stopped"
        raise KeryxError(
            f"It is deleted, but traces may be left in {core.db.path.name}: {cause}.",
            fix="Mend that, and Keryx wipes them at its next start.",
        )
    async with core.db.write() as tx:
        await delete_cursor(tx, _WIPE_OWED, if_at=owed)  # Or a later deletion owes another.


async def is_wipe_owed(db: Reader) -> bool:
    return bool(await read_cursor(db, _WIPE_OWED))


async def finish_wipe(core: Core) -> None:
    """If one is owed, as after a crash between a deletion and its wipe."""
    if await is_wipe_owed(core.db):
        await wipe(core)


async def owe_wipe(tx: Transaction) -> str:
    await save_cursor(tx, _WIPE_OWED, owed := secrets.token_hex(8))
    await rewritten(tx)
    return owed
