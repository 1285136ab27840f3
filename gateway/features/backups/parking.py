"""Sets aside what was under way when a backup was made: it has probably happened since."""

from collections import Counter

from agent_core.loop.steps import pending_question
from config.clock import Clock
from config.home import Home
from gateway.features.cron.jobs import due_jobs, pause_job, save_job
from gateway.features.people import owner_code as claiming
from gateway.features.restart import chat as restart
from memory.db.database import Database, Transaction
from memory.journal.entries import ApprovalAnswered, Entry, Outcome, TurnEnded, Verdict
from memory.journal.store import Journals

PARKED = "Parked by a restore."
_UNANSWERED = "This was still unanswered in a backup that has since been restored:"


async def park(home: Home) -> Counter[str]:
    """How many of each kind were parked."""
    parked, clock = Counter[str](), Clock()
    async with Database.open(home.database) as db:
        journals = Journals(db, clock)  # With no observers, so nothing is sent.
        for (conversation,) in await db.all("SELECT id FROM conversations WHERE turn_open"):
            journal = await journals.open(conversation)
            question = pending_question(journal.turn)
            expiry: list[Entry] = (
                [ApprovalAnswered(question.call, Verdict.EXPIRED)] if question else []
            )
            await journal.append(*expiry, TurnEnded(Outcome.STOPPED, PARKED))
            parked["approvals" if question else "turns"] += 1
        async with db.write() as tx:
            parked += await _park_queues(tx)
            parked += await _park_jobs(tx, clock.now())
    return parked


async def _park_queues(tx: Transaction) -> Counter[str]:
    messages = await tx.all(
        "UPDATE inbox SET urgent = 0, body = json_set(body, '$.aside', ?, '$.typed', json('false'))"
        " WHERE body IS NOT NULL AND json_extract(body, '$.aside') IS NULL RETURNING id",
        _UNANSWERED,
    )
    sends = await tx.all(
        "UPDATE outbox SET state = 'failed', error = ? WHERE state = 'waiting' RETURNING id", PARKED
    )
    await tx.run("UPDATE subagents SET state = 'ended' WHERE state != 'ended'")
    for table in ("previews", "pairings", "links"):
        await tx.run(f"DELETE FROM {table}")
    # From its old place, a connector would fetch and answer again all that came after the backup.
    # The exceptions say how to reach someone, not how far it has read.
    await tx.run(
        "DELETE FROM cursors WHERE name IN (?, ?) OR (name LIKE '%/%/%' AND name NOT LIKE 'api/%'"
        " AND name NOT LIKE '%/nicks' AND name NOT LIKE '%/windows')",
        *(restart.CURSOR, claiming.CURSOR),
    )
    return Counter(messages=len(messages), sends=len(sends))


async def _park_jobs(tx: Transaction, now: float) -> Counter[str]:
    runs = await tx.all(
        "UPDATE job_runs SET state = 'skipped', ended_at = ?, event = '', error = ?"
        " WHERE ended_at IS NULL RETURNING id",
        *(now, PARKED),
    )
    for job in (missed := await due_jobs(tx, now, -1)):
        if (planned := job.planned(now)).next_run:
            await save_job(tx, planned)
        else:
            await pause_job(tx, job)
    return Counter({"job runs": len(runs) + len(missed)})
