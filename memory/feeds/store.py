"""The store of the feed entries that each scope has seen. Both are named by digests."""

from collections.abc import Iterable

from memory.db.database import Reader, Transaction


async def seen_entries(db: Reader, scope: str, feed: str) -> set[str]:
    rows = await db.all("SELECT entry FROM feed_entries WHERE scope = ? AND feed = ?", scope, feed)
    return {entry for (entry,) in rows}


async def mark_seen(
    tx: Transaction, scope: str, feed: str, entries: Iterable[str], *, keep: int
) -> None:
    """Only the latest `keep` of a feed stay."""
    await tx.run_many(
        "INSERT OR IGNORE INTO feed_entries (scope, feed, entry) VALUES (?, ?, ?)",
        [(scope, feed, entry) for entry in entries],
    )
    await tx.run(
        "DELETE FROM feed_entries WHERE id IN (SELECT id FROM feed_entries"
        " WHERE scope = ? AND feed = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        *(scope, feed, keep),
    )
