"""Sleeps until the earliest job is due. Moving a job on and recording its run are one commit."""

import asyncio
import functools
import json
import math
from dataclasses import replace

from agent_core.models.budgets import CapReached
from agent_core.models.ledger import Payer
from config.errors import KeryxError
from gateway.control import tell_daemon
from gateway.features.cron.jobs import Job, due_jobs, get_job, save_job
from gateway.features.cron.runner import Runner
from gateway.features.cron.runs import State, add_run, open_runs, update_run, waiting_jobs
from gateway.features.cron.settings import CronSettings
from gateway.features.host import Host
from memory.db.database import Transaction
from memory.usage.store import Bill

_BATCH = 50
_DONE_KEPT_SECONDS = 30 * 86400
# Timers stand still while a machine is suspended, so a long wait glances at the clock.
_GLANCE_SECONDS = 60


class Scheduler:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._changed = asyncio.Event()
        self._held: list[int] = []
        """The jobs whose runs wait for a spent budget, which lifts at `_held_until`."""
        self._held_until = 0.0
        self.runner = Runner(host, self.look_again)

    async def serve(self) -> None:
        clock = self._host.clock
        while not self._host.lanes.draining:
            self._changed.clear()
            async with self._host.db.write() as tx:
                for job in await due_jobs(tx, clock.now(), _BATCH):
                    await self._fall_due(tx, job)
                waiting = await waiting_jobs(tx)
            self._held_until = self._host.core.models.ledger.midnight(-1)
            self._held = [job for job in waiting if await self._is_past_budget(job)]
            if ready := [job for job in waiting if job not in self._held]:
                async with self._host.db.write() as tx:
                    await self._admit_waiting(tx, ready)
            due = await self.next_due()
            while not self._changed.is_set() and (due is None or clock.now() < due):
                wait = None if due is None else min(due - clock.now(), _GLANCE_SECONDS)
                await clock.wait(self._changed, wait)

    async def next_due(self) -> float | None:
        due: float | None = await self._host.db.value(
            "SELECT min(next_run) FROM jobs WHERE next_run IS NOT NULL"
        )
        return min(due or math.inf, self._held_until) if self._held else due

    async def next_work(self) -> float | None:
        unfinished: float | None = await self._host.db.value(
            "SELECT min(due_at) FROM job_runs WHERE ended_at IS NULL"
            " AND (state != ? OR job NOT IN (SELECT value FROM json_each(?)))",
            *(State.WAITING, json.dumps(self._held)),
        )
        return unfinished or await self.next_due()

    async def refresh(self) -> None:
        """Take up what a crash or another process has left."""
        await self._forget_finished_jobs()
        for row in await self._host.db.all(
            "SELECT id FROM job_runs WHERE ended_at IS NULL AND state != ?", State.WAITING
        ):
            self.runner.workers.wake(row["id"])
        self.look_again()

    def look_again(self) -> None:
        self._changed.set()

    async def announce(self) -> bool:
        """Say that jobs have changed, and return whether a daemon will run them."""
        self.look_again()
        return self._host.is_daemon or await tell_daemon(self._host.config.home)

    async def run_now(self, tx: Transaction, job: Job) -> int:
        run = await add_manual_run(tx, job, self._host.clock.now())
        self._wake(tx, run)
        return run

    async def _fall_due(self, tx: Transaction, job: Job) -> None:
        """However many runs were missed, there is one now."""
        now = self._host.clock.now()
        due_at = job.next_run or now
        if unfinished := await open_runs(tx, job.id):
            self._wake(tx, unfinished[0])  # It may have been left by a process that died.
        if unfinished and job.runs_left != 1:
            await add_run(tx, job, State.SKIPPED, due_at)
        else:
            at_once = job.is_reminder and not unfinished
            run = await add_run(tx, job, State.STARTING if at_once else State.WAITING, due_at)
            if at_once:
                self._wake(tx, run)
            job = replace(job, runs_left=job.runs_left and job.runs_left - 1)
        await save_job(tx, job.planned(now))

    async def _is_past_budget(self, number: int) -> bool:
        """Its run then waits: failing it would lose a webhook's call, and soon pause the job."""
        core = self._host.core
        if (job := await get_job(core.db, number)) is None or job.options.verbatim:
            return False
        try:
            await core.models.budgets.check_bill(Bill(job.person, job.id), Payer("job", job.person))
        except CapReached:
            return True
        return False

    async def _admit_waiting(self, tx: Transaction, jobs: list[int]) -> None:
        for row in await tx.all(
            "WITH busy AS (SELECT job FROM job_runs WHERE ended_at IS NULL AND state != ?1)"
            " SELECT min(id) FROM job_runs WHERE ended_at IS NULL AND state = ?1"
            " AND job NOT IN busy AND job IN (SELECT value FROM json_each(?3))"
            " GROUP BY job ORDER BY 1 LIMIT max(0, ?2 - (SELECT count(*) FROM busy))",
            *(State.WAITING, self._host.config.read(CronSettings).parallel_runs),
            json.dumps(jobs),
        ):
            await update_run(tx, row[0], state=State.STARTING)
            self._wake(tx, row[0])

    async def _forget_finished_jobs(self) -> None:
        await self._host.db.run(
            "DELETE FROM jobs WHERE runs_left = 0"
            " AND (SELECT max(coalesce(ended_at, ?1)) FROM job_runs WHERE job = jobs.id) < ?1",
            self._host.clock.now() - _DONE_KEPT_SECONDS,
        )

    def _wake(self, tx: Transaction, run: int) -> None:
        tx.after_commit(functools.partial(self.runner.workers.wake, run))


async def add_manual_run(tx: Transaction, job: Job, now: float) -> int:
    """A run outside the schedule, which it leaves alone."""
    if await open_runs(tx, job.id):
        raise KeryxError(f"Job {job.id} is running already.", fix="Wait for that run to end.")
    return await add_run(tx, job, State.STARTING, now)
