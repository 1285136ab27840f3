"""Sleeps until the earliest job is due. Moving a job on and recording its run are one commit."""

import asyncio
import functools
import math
from dataclasses import replace

from agent_core.core import Core
from agent_core.models.budgets import CapReached
from agent_core.models.ledger import Payer
from gateway.features.cron.jobs import Job
from gateway.features.cron.reports import Reports
from gateway.features.cron.runner import Runner
from gateway.features.cron.runs import State
from gateway.features.cron.settings import CronSettings
from gateway.features.cron.store import (
    add_run,
    delete_finished_jobs,
    due_jobs,
    earliest_next_run,
    earliest_unfinished,
    get_job,
    open_runs,
    runs_to_start,
    runs_under_way,
    save_job,
    set_run_state,
    waiting_jobs,
)
from gateway.inbound.inbox import Inbox
from gateway.sessions.lanes import Lanes
from memory.db.database import Transaction
from memory.usage.store import Bill

_BATCH = 50
_DONE_KEPT_SECONDS = 30 * 86400
# Timers stand still while a machine is suspended, so a long wait checks the clock now and then.
_LONGEST_WAIT_SECONDS = 60


class Scheduler:
    def __init__(self, core: Core, inbox: Inbox, lanes: Lanes, reports: Reports) -> None:
        self._core, self._db, self._clock, self._lanes = core, core.db, core.clock, lanes
        self._changed = asyncio.Event()
        self._held: list[int] = []
        """The jobs whose runs wait for a spent budget, which lifts at `_held_until`."""
        self._held_until = 0.0
        self.runner = Runner(core, inbox, reports, self.look_again)

    async def serve(self) -> None:
        clock = self._clock
        while not self._lanes.draining:
            self._changed.clear()
            async with self._db.write() as tx:
                for job in await due_jobs(tx, clock.now(), _BATCH):
                    await self._fall_due(tx, job)
                waiting = await waiting_jobs(tx)
            self._held_until = self._core.models.ledger.midnight(-1)
            self._held = [job for job in waiting if await self._is_past_budget(job)]
            if ready := [job for job in waiting if job not in self._held]:
                async with self._db.write() as tx:
                    await self._admit_waiting(tx, ready)
            due = await self.next_due()
            while not self._changed.is_set() and (due is None or clock.now() < due):
                wait = None if due is None else min(due - clock.now(), _LONGEST_WAIT_SECONDS)
                await clock.wait(self._changed, wait)

    async def next_due(self) -> float | None:
        due = await earliest_next_run(self._db)
        return min(due or math.inf, self._held_until) if self._held else due

    async def next_work(self) -> float | None:
        return await earliest_unfinished(self._db, self._held) or await self.next_due()

    async def refresh(self) -> None:
        """Take up what a crash or another process has left."""
        async with self._db.write() as tx:
            await delete_finished_jobs(tx, self._clock.now() - _DONE_KEPT_SECONDS)
        for run in await runs_under_way(self._db):
            self.runner.workers.wake(run)
        self.look_again()

    def look_again(self) -> None:
        self._changed.set()

    def wake(self, tx: Transaction, run: int) -> None:
        tx.after_commit(functools.partial(self.runner.workers.wake, run))

    async def _fall_due(self, tx: Transaction, job: Job) -> None:
        """However many runs were missed, there is one now."""
        now = self._clock.now()
        due_at = job.next_run or now
        if unfinished := await open_runs(tx, job.id):
            self.wake(tx, unfinished[0])  # It may have been left by a process that died.
        if unfinished and job.runs_left != 1:
            await add_run(tx, job, State.SKIPPED, due_at)
        else:
            at_once = job.is_reminder and not unfinished
            run = await add_run(tx, job, State.STARTING if at_once else State.WAITING, due_at)
            if at_once:
                self.wake(tx, run)
            job = replace(job, runs_left=job.runs_left and job.runs_left - 1)
        await save_job(tx, job.planned(now))

    async def _is_past_budget(self, number: int) -> bool:
        """Its run then waits: failing it would lose a webhook's call, and soon pause the job."""
        core = self._core
        if (job := await get_job(core.db, number)) is None or job.options.verbatim:
            return False
        try:
            await core.models.budgets.check_bill(Bill(job.person, job.id), Payer("job", job.person))
        except CapReached:
            return True
        return False

    async def _admit_waiting(self, tx: Transaction, jobs: list[int]) -> None:
        parallel = self._core.config.read(CronSettings).parallel_runs
        for run in await runs_to_start(tx, jobs, parallel):
            await set_run_state(tx, run, State.STARTING)
            self.wake(tx, run)
