"""Carries a run up to its turn, which then goes through a lane like any message."""

from collections.abc import Callable
from dataclasses import replace

import structlog

from agent_core.models.budgets import PAUSED
from config.codec import encode
from config.errors import KeryxError
from config.locks import NumberedLocks
from connectors.envelope import Quote, Text
from gateway.features.cron.audience import Audience, Audiences
from gateway.features.cron.inputs import Input, Inputs, Ungranted, clipped
from gateway.features.cron.jobs import Job, get_job, pause_job
from gateway.features.cron.reports import Ending, Reports
from gateway.features.cron.runs import RUN, Run, State, get_run, run_named, update_run
from gateway.features.cron.schedule import spoken
from gateway.features.host import Host
from gateway.inbound.inbox import Arrival
from gateway.sessions.approvals import grants_lacked
from gateway.sessions.conversations import start_conversation
from gateway.sessions.replies import text_of_answer
from gateway.workers import Workers
from memory.db.database import StorageError, Transaction
from memory.journal.entries import Answer, Context, Origin, Outcome, ToolResult, TurnEnded
from memory.journal.store import PRIVATE, Appended, to_record
from memory.people.people import Person, find_person
from memory.queues.lanes import open_lane
from memory.scopes import Role

log = structlog.get_logger()
SILENCE = "[SILENT]"
"""As a whole answer. Prompts written for other agents rely on it."""
WEBHOOK_TAINT = "a webhook"
_CUT_OFF = "Keryx was stopped while the script ran, so its outcome is unknown. It was not rerun."


class Runner:
    def __init__(self, host: Host, on_end: Callable[[], None]) -> None:
        self._host = host
        self._on_end = on_end
        self._locks = NumberedLocks(host.config.home.run / "runs.lock")
        self.reports = Reports(host)
        self.workers = Workers(self._work, host.clock)

    async def close(self, grace: float) -> None:
        await self.workers.close(grace)
        self._locks.close()

    async def turn_ended(self, tx: Transaction, appended: Appended, ended: TurnEnded) -> None:
        journal, number = appended.journal, run_named(appended.origin.message_id)
        run = await get_run(tx, number) if number else None
        if run is None or run.conversation != journal.conversation:
            return
        ending = Ending(taint=journal.taint, needs=grants_lacked(journal.entries(ToolResult)))
        if ended.outcome is Outcome.ANSWERED:
            ending = replace(ending, output=await _last_answer(tx, journal.conversation))
        elif ended.outcome is not Outcome.SILENT:
            fault = not ended.detail.startswith(PAUSED)
            ending = replace(ending, error=ended.detail or "It was stopped.", owners_business=fault)
        await self._finish(tx, run, ending)

    async def _work(self, number: int) -> None:
        if not self._locks.acquire(number):
            return  # `keryx cron run` has it, in a process of its own.
        try:
            run = await get_run(self._host.db, number)
            if run and (ending := await self._carry(run)):
                async with self._host.db.write() as tx:
                    await self._finish(tx, run, ending)
        finally:
            self._locks.release(number)

    async def _finish(self, tx: Transaction, run: Run, ending: Ending) -> None:
        await self.reports.finish(tx, run.id, ending)
        tx.after_commit(self._on_end)

    async def _carry(self, run: Run) -> Ending | None:
        """How it ended, unless it goes on in a lane."""
        if run.state is State.SCRIPT:
            return Ending(error=_CUT_OFF)
        if run.state is State.MODEL and not await self._host.db.value(
            "SELECT 1 FROM conversations WHERE id = ? AND turn_open UNION"
            " SELECT 1 FROM inbox WHERE key = ? AND body IS NOT NULL",
            *(run.conversation, f"{RUN}{run.id}"),
        ):
            return Ending(error="Its conversation ended without an answer.")
        try:
            return await self._start(run) if run.state is State.STARTING else None
        except StorageError:
            raise
        except Ungranted as error:
            return Ending(error=str(error), needs=error.needs)
        except KeryxError as error:
            return Ending(error=str(error))
        except Exception as error:
            log.exception("run failed", job=run.job)
            return Ending(error=f"Keryx hit a fault ({type(error).__name__}). Its log has more.")

    async def _start(self, run: Run) -> Ending | None:
        core = self._host.core
        if (job := await get_job(core.db, run.job)) is None:
            return None
        if (person := await find_person(core.db, job.person)) is None or person.role is Role.GUEST:
            async with core.db.write() as tx:
                await pause_job(tx, job)
                error = "Its creator may no longer run jobs."
                await update_run(tx, run.id, state=State.SKIPPED, ended_at=run.due_at, error=error)
                tx.after_commit(self._on_end)
            return None
        audience = await core.shared(Audiences).of(job, person)
        inputs, started_at = Inputs(core, job, person), core.clock.now()
        # A script's output is not bounded by what the run may read.
        scope = job.scope if job.options.script else audience.scope
        async with core.db.write() as tx:
            await update_run(
                tx, run.id, started_at=started_at, audience=encode(audience), scope=scope
            )
        taint = WEBHOOK_TAINT if job.schedule is None else job.options.taint
        if job.is_reminder:
            return Ending(run.event or job.prompt, taint=taint)
        given = []
        if not job.options.verbatim:
            given = [*await inputs.skills(), *await inputs.earlier_output(audience.scope)]
        if job.options.script:
            workplace = await inputs.workplace()
            async with core.db.write() as tx:
                await update_run(tx, run.id, state=State.SCRIPT)
            output = await inputs.run_script(workplace)
            taint = taint or output.taint
            if output.failed:
                return Ending(error=f"Its script failed:\n{output.text[-1000:]}", taint=taint)
            if job.options.verbatim:
                return Ending(output.text, taint=taint)
            private = (PRIVATE,) if PRIVATE in output.refs else ()
            text = clipped(output.text) or "(It printed nothing.)"
            given.append(Input(Context("The output of this job's script", text, private), None))
        arrival = _arrival(job, person, run, given, taint)
        await self._enter(run, person, audience, arrival)
        return None

    async def _enter(self, run: Run, person: Person, audience: Audience, arrival: Arrival) -> None:
        host, direct = self._host, audience.scope == person.scope
        async with host.db.write() as tx:
            if (job := await get_job(tx, run.job)) is None:
                return
            lane = await open_lane(tx, f"job:{job.id}:{run.id}", audience.scope, direct=direct)
            conversation = (await start_conversation(tx, host.core, lane)).conversation
            title = job.name if audience.scope == job.scope else f"Job {job.id}"
            await tx.run("UPDATE conversations SET title = ? WHERE id = ?", title, conversation)
            await update_run(tx, run.id, state=State.MODEL, conversation=conversation)
            await host.inbox.put(tx, f"{RUN}{run.id}", lane.id, arrival)


def _arrival(job: Job, person: Person, run: Run, given: list[Input], taint: str | None) -> Arrival:
    options = job.options
    origin = Origin(
        person.id,
        name=person.name,
        message_id=f"{RUN}{run.id}",
        directory=options.directory,
        unattended=True,
        grants=options.grants,
        model=options.model,
    )
    cause = "a webhook call"
    if job.schedule:
        cause = f"a job due {spoken(run.due_at, job.schedule.zone)} ({job.schedule.zone})"
    briefing = Context(
        "job",
        f"This message comes from {cause}. Do the task now. Your final answer is delivered for "
        "you: do not send or schedule it. With nothing worth saying, call stay_silent.",
    )
    quotes = (Quote(run.event, "the webhook's caller", "forward"),) if run.event else ()
    return Arrival(
        origin,
        Text(job.prompt, quotes),
        context=(briefing, *(item.context for item in given)),
        taint=next(filter(None, (taint, *(item.taint for item in given))), None),
    )


async def _last_answer(tx: Transaction, conversation: int) -> str:
    """From the table: the answer shares this commit, so the journal does not show it yet."""
    row = await tx.one(
        "SELECT * FROM entries WHERE conversation = ? AND kind = ? ORDER BY id DESC LIMIT 1",
        *(conversation, Answer.kind),
    )
    answer = to_record(row).entry if row else None
    if not isinstance(answer, Answer) or answer.text.strip("*`. \n").upper() == SILENCE:
        return ""
    return text_of_answer(answer)
