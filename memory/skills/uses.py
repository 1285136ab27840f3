"""How each use of a skill went, and whether a revision does worse than its parent."""

from dataclasses import dataclass
from typing import Literal

from memory.db.database import Reader, Transaction
from memory.skills import revisions
from memory.skills.revisions import Revision

Result = Literal["finished", "failed", "corrected"]
_USES_TO_JUDGE = 2
_WORSE_SHARE = 0.3
_WORSE_CALLS = 1.5


@dataclass(frozen=True)
class Tally:
    uses: int
    finished: int
    failed: int
    corrected: int
    mean_calls: float | None
    """Of the finished uses, as is `fewest_calls`."""
    fewest_calls: int | None

    def __str__(self) -> str:
        calls = f", {self.mean_calls:.1f} calls each" if self.mean_calls is not None else ""
        return f"{self.finished} of {self.uses} uses finished{calls}" if self.uses else "not used"

    def worse_than(self, parent: "Tally") -> bool:
        if min(self.uses, parent.uses) < _USES_TO_JUDGE:
            return False
        drop = parent.finished / parent.uses - self.finished / self.uses
        before, now = parent.mean_calls or 0, self.mean_calls or 0
        return drop >= _WORSE_SHARE or (drop >= 0 and now >= max(before * _WORSE_CALLS, before + 2))


async def tally(db: Reader, scope: str, name: str, revision: int | None) -> Tally:
    (row,) = await db.all(
        "SELECT count(*), count(*) FILTER (WHERE outcome = 'finished'),"
        " count(*) FILTER (WHERE outcome = 'failed'),"
        " count(*) FILTER (WHERE outcome = 'corrected'),"
        " avg(calls) FILTER (WHERE outcome = 'finished'),"
        " min(calls) FILTER (WHERE outcome = 'finished')"
        " FROM skill_uses WHERE revision = ? AND name = ? AND scope = ?",
        *(revision, name, scope),
    )
    return Tally(*row)


@dataclass(frozen=True)
class Use:
    entry: int
    scope: str
    name: str
    revision: int
    outcome: Result
    calls: int
    at: float


async def record_use(tx: Transaction, use: Use) -> Revision | None:
    """Returns the revision the first time that it proves worse than its parent."""
    await tx.run(
        "REPLACE INTO skill_uses SELECT id, ?, ?, ?, ?, ? FROM entries WHERE id = ?",
        *(use.name, use.revision, use.scope, use.outcome, use.calls, use.entry),
    )
    await tx.run("UPDATE skills SET used_at = ? WHERE head = ?", use.at, use.revision)
    unjudged = "s.scope = ? AND r.id = ? AND r.id = s.head AND NOT flagged"
    for revision in await revisions.select(tx, unjudged, use.scope, use.revision):
        own = await tally(tx, use.scope, use.name, revision.id)
        if own.worse_than(await tally(tx, use.scope, use.name, revision.parent or 0)):
            await tx.run("UPDATE skill_revisions SET flagged = 1 WHERE id = ?", revision.id)
            return revision
    return None
