"""Jobs as they are stored. After changing one, wake the scheduler with `tell_daemon`."""

from dataclasses import dataclass, replace

from config.codec import decode, encode
from config.errors import KeryxError
from connectors.markdown import escape_markdown
from gateway.features.cron.schedule import Interval, Once, Schedule
from gateway.outbound.destinations import Destination
from memory.db.database import Reader, Row, Transaction
from memory.scopes import person_scope

PRIVATE = "private"
"""The grant that lets a job read its creator's own records, whoever gets its output."""
LOCAL = "local"
"""As a destination: no chat. The output is kept with the run."""
ITSELF = 0
SHORTEST_GAP = 60
"""Seconds between the runs of a job that calls a model, and of any job of a member."""


@dataclass(frozen=True)
class Options:
    """Stored as JSON, so a new field needs a default."""

    deliver: tuple[str, ...] = ("origin",)
    """Names of chats, resolved at each run."""
    origin: Destination | None = None
    """The chat where it was made. With none, `origin` means the creator's home."""
    verbatim: bool = False
    """No model: the prompt, or else the script's output, is sent as it is."""
    script: str = ""
    """A shell command."""
    directory: str | None = None
    skills: tuple[str, ...] = ()
    model: str | None = None
    toolsets: tuple[str, ...] = ()
    """If any are named, the only ones that it may call."""
    context_from: tuple[int, ...] = ()
    """Jobs whose last output it sees. `ITSELF` stands for this one."""
    grants: tuple[str, ...] = ()
    taint: str | None = None


@dataclass(frozen=True)
class Job:
    name: str
    person: int
    scope: str
    prompt: str
    schedule: Schedule | None
    """None for a webhook's."""
    options: Options = Options()
    enabled: bool = True
    next_run: float | None = None
    runs_left: int | None = None
    id: int = 0

    @property
    def label(self) -> str:
        return f"“{escape_markdown(self.name)}”"

    @property
    def state(self) -> str:
        if not self.enabled:
            return "paused"
        return "done" if self.schedule and self.next_run is None else "active"

    @property
    def is_reminder(self) -> bool:
        return self.options.verbatim and not self.options.script

    def planned(self, now: float) -> "Job":
        """With its next run worked out afresh."""
        schedule = self.schedule if self.enabled and self.runs_left != 0 else None
        return replace(self, next_run=schedule.after(now) if schedule else None)

    def resumed(self, now: float) -> "Job":
        """A one-off whose time passed while it was paused is due at once."""
        job = replace(self, enabled=True).planned(now)
        if job.schedule and isinstance(job.schedule.rule, Once) and job.runs_left != 0:
            return replace(job, next_run=job.schedule.rule.at)
        return job


async def save_job(tx: Transaction, job: Job) -> Job:
    """Add it, or replace the one with its id. Call `Job.planned` first."""
    values = (job.name, job.prompt, job.schedule and encode(job.schedule), encode(job.options))
    row = await tx.one(
        "INSERT INTO jobs (id, person, scope, name, prompt, schedule, options, enabled, next_run,"
        " runs_left) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE SET"
        " (name, prompt, schedule, options, enabled, next_run, runs_left)"
        " = (?4, ?5, ?6, ?7, ?8, ?9, ?10) RETURNING id",
        *(job.id or None, job.person, job.scope, *values, job.enabled, job.next_run, job.runs_left),
    )
    return replace(job, id=row["id"]) if row else job


async def pause_job(tx: Transaction, job: Job) -> None:
    await tx.run("UPDATE jobs SET enabled = 0, next_run = NULL WHERE id = ?", job.id)


async def resume_job(tx: Transaction, job: Job, now: float) -> Job:
    """Its earlier failures no longer count towards a pause."""
    job = await get_job(tx, job.id) or job
    await tx.run(
        "UPDATE jobs SET forgiven = (SELECT coalesce(max(id), 0) FROM job_runs WHERE job = ?1)"
        " WHERE id = ?1",
        job.id,
    )
    return job if job.enabled else await save_job(tx, job.resumed(now))


async def remove_job(tx: Transaction, job: Job) -> None:
    await tx.run("DELETE FROM jobs WHERE id = ?", job.id)


async def get_job(db: Reader, job: int) -> Job | None:
    return next(iter(await _select(db, "id = ?", job)), None)


async def jobs_made_in(db: Reader, scope: str) -> list[Job]:
    return await _select(db, "scope = ?", scope)


async def due_jobs(db: Reader, now: float, limit: int) -> list[Job]:
    return await _select(db, "next_run <= ? ORDER BY next_run LIMIT ?", now, limit)


@dataclass(frozen=True)
class Shelf:
    """The jobs that a chat may see: those made there and, in private, all of the person's own."""

    scope: str
    person: int

    async def all(self, db: Reader) -> list[Job]:
        return await self._select(db, "ORDER BY id")

    async def find(self, db: Reader, name: str) -> Job:
        name = name.strip().strip("\"'“”")
        jobs = await self._select(db, "AND CAST(id AS TEXT) = ?", name.removeprefix("#"))
        jobs = jobs or await self._select(db, "AND name = ? COLLATE NOCASE ORDER BY id", name)
        if not jobs:
            raise KeryxError(
                f"There is no job “{name[:100]}” here." if name else "Which job?",
                fix="Give a listed job's name or number.",
            )
        jobs = [job for job in jobs if job.state != "done"] or jobs[-1:]
        if len(jobs) > 1:
            numbers = ", ".join(str(job.id) for job in jobs)
            raise KeryxError(f"Several jobs are called “{name}”.", fix=f"Use a number: {numbers}.")
        return jobs[0]

    async def _select(self, db: Reader, rest: str, *values: object) -> list[Job]:
        own = self.person if self.scope == person_scope(self.person) else None
        return await _select(db, f"(scope = ? OR person = ?) {rest}", self.scope, own, *values)


async def _select(db: Reader, where: str, *values: object) -> list[Job]:
    return [_to_job(row) for row in await db.all(f"SELECT * FROM jobs WHERE {where}", *values)]


def _to_job(row: Row) -> Job:
    options = decode(Options, row["options"])
    schedule = decode(Schedule, row["schedule"]) if row["schedule"] else None
    return Job(
        row["name"],
        row["person"],
        row["scope"],
        row["prompt"],
        _slowed(schedule) if schedule and not options.verbatim else schedule,
        options,
        bool(row["enabled"]),
        row["next_run"],
        row["runs_left"],
        row["id"],
    )


def _slowed(schedule: Schedule) -> Schedule:
    """Such a job can no longer be made, but may have been stored."""
    if not isinstance(rule := schedule.rule, Interval) or rule.seconds >= SHORTEST_GAP:
        return schedule
    words = f"{schedule.words}, slowed to once a minute"
    return replace(schedule, words=words, rule=replace(rule, seconds=SHORTEST_GAP))
