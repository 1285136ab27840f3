"""Each run of a job, from falling due to its delivery."""

import json
from dataclasses import dataclass
from enum import StrEnum

from config.codec import decode
from gateway.features.cron.audience import Audience
from gateway.features.cron.jobs import Job
from memory.db.database import Reader, Row, Transaction

RUNS_KEPT = 100
RUN = "run:"
"""With the run's number: the message id of its turn, and the start of its outbox keys."""


class State(StrEnum):
    WAITING = "waiting"  # For the job's previous run, a free place or a budget.
    STARTING = "starting"
    SCRIPT = "script"
    MODEL = "model"
    OK = "ok"
    SILENT = "silent"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Run:
    id: int
    job: int
    scope: str
    state: State
    due_at: float
    started_at: float | None
    ended_at: float | None
    conversation: int | None
    audience: Audience | None
    event: str
    output: str
    taint: str | None
    needs: tuple[str, ...]
    error: str
    undelivered: str


async def add_run(tx: Transaction, job: Job, state: State, due_at: float, event: str = "") -> int:
    ended_at = due_at if state is State.SKIPPED else None
    run: int = await tx.value(
        "INSERT INTO job_runs (job, scope, state, due_at, ended_at, event)"
        " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        *(job.id, job.scope, state, due_at, ended_at, event),
    )
    await tx.run(
        "DELETE FROM job_runs WHERE job = ?1 AND ended_at IS NOT NULL AND id <="
        " (SELECT id FROM job_runs WHERE job = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)"
        " AND id != (SELECT coalesce(max(id), 0) FROM job_runs WHERE job = ?1 AND state = 'ok')",
        *(job.id, RUNS_KEPT),
    )
    return run


async def update_run(tx: Transaction, run: int, **columns: object) -> None:
    names = ", ".join(f"{name} = ?" for name in columns)
    await tx.run(f"UPDATE job_runs SET {names} WHERE id = ?", *columns.values(), run)


async def get_run(db: Reader, run: int) -> Run | None:
    return next(iter(await _select(db, "id = ?", run)), None)


async def open_runs(db: Reader, job: int) -> list[int]:
    rows = await db.all("SELECT id FROM job_runs WHERE job = ? AND ended_at IS NULL", job)
    return [row["id"] for row in rows]


async def job_of_conversation(db: Reader, conversation: int) -> int | None:
    """By its lane's key, which outlasts the record of its run."""
    job: int | None = await db.value(
        "SELECT CAST(substr(key, 5) AS INTEGER) FROM conversations c JOIN lanes ON lanes.id = lane"
        " WHERE c.id = ? AND key GLOB 'job:*'",
        conversation,
    )
    return job


async def waiting_jobs(db: Reader) -> list[int]:
    query = "SELECT DISTINCT job FROM job_runs WHERE ended_at IS NULL AND state = ?"
    return [job for (job,) in await db.all(query, State.WAITING)]


async def last_output(db: Reader, job: int) -> Run | None:
    runs = await _select(db, "job = ? AND state = 'ok' ORDER BY id DESC LIMIT 1", job)
    return next(iter(runs), None)


async def recent_runs(db: Reader, jobs: list[Job], limit: int) -> list[Run]:
    """The newest first."""
    where = "job IN (SELECT value FROM json_each(?)) ORDER BY id DESC LIMIT ?"
    return await _select(db, where, json.dumps([job.id for job in jobs]), limit)


async def delivery_of(db: Reader, run: Run) -> str:
    """failed, waiting, sent or none. It is the outbox's to say, apart from the run's own state."""
    rows = await db.all(
        "SELECT state FROM outbox WHERE key > ? AND key < ?", f"{RUN}{run.id}:", f"{RUN}{run.id};"
    )
    states = {row["state"] for row in rows} | ({"failed"} if run.undelivered else set())
    return next((state for state in ("failed", "waiting", "sent") if state in states), "none")


def run_named(text: str | None) -> int | None:
    """The run that a message id or an outbox key belongs to."""
    number = text.split(":")[1] if text and text.startswith(RUN) else ""
    return int(number) if number.isdecimal() else None


async def _select(db: Reader, where: str, *values: object) -> list[Run]:
    return [_to_run(row) for row in await db.all(f"SELECT * FROM job_runs WHERE {where}", *values)]


def _to_run(row: Row) -> Run:
    audience = decode(Audience, row["audience"]) if row["audience"] else None
    needs = tuple(json.loads(row["needs"]))
    return Run(**{**row, "state": State(row["state"]), "audience": audience, "needs": needs})
