"""The retention period."""

import asyncio
from pathlib import Path

from agent_core.core import Core
from config.home import Home
from gateway.forgetting.files import received_files
from gateway.forgetting.wipe import finish_wipe, owe_wipe
from memory.db.database import Database
from memory.db.slices import write_slice
from memory.journal.deleting import delete_some_idle, delete_up_to, older_turns
from memory.journal.forgetting import is_mentioned
from memory.queues.notices import delete_notices
from memory.queues.outbox import delete_failed_replies


async def expire(core: Core, before: float) -> None:
    """Delete the finished turns that are older than `before`, and their files. Notes stay."""
    async with core.db.write() as tx:
        await delete_failed_replies(tx, before)
        await delete_notices(tx, before)
    await _delete_older(core.db, before)
    # Even if no turn went: an earlier run may have been cut off here.
    for scope, path in await asyncio.to_thread(_older, core.config.home, before):
        if not await is_mentioned(core.db, scope, path.name):
            await asyncio.to_thread(path.unlink, missing_ok=True)
    await finish_wipe(core)


async def _delete_older(db: Database, before: float) -> None:
    """Finished turns, asides and idle conversations."""
    async for ends in older_turns(db, before):
        async with write_slice(db) as tx:
            await delete_up_to(tx, ends)
            await owe_wipe(tx)
    more = True
    while more:
        async with write_slice(db) as tx:
            if more := await delete_some_idle(tx, before):
                await owe_wipe(tx)


def _older(home: Home, before: float) -> list[tuple[str, Path]]:
    """Blobs and received files, each with its scope."""
    files = [(blob.parent.name, blob) for blob in home.blobs.glob("*/*")]
    for scope in (folder.name for folder in home.root.glob("scopes/*")):
        files += [(scope, path) for path in received_files(home, scope)]
    return [(scope, path) for scope, path in files if path.stat().st_mtime < before]
