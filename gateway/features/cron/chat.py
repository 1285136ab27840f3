"""What a person can do with jobs from a chat, whether they type it or the model asks for them."""

from dataclasses import dataclass, replace

from agent_core.turn import Turn
from config.errors import KeryxError
from connectors.markdown import escape_markdown
from gateway.features.cron.jobs import Job, Options, pause_job, remove_job, resume_job
from gateway.features.cron.plan import Plan, summary
from gateway.features.cron.planner import NO_DAEMON, Planner, Wish
from gateway.features.cron.runs import delivery_of, recent_runs
from gateway.features.cron.schedule import spoken
from gateway.features.cron.scheduler import Scheduler
from gateway.features.cron.settings import zone_for
from gateway.outbound.destinations import Destination
from memory.db.database import Transaction
from memory.people.people import find_person

CONTROLS = ("pause", "resume", "run", "remove")
SYNONYMS = {"add": "create", "edit": "update", "delete": "remove", "cancel": "remove"}
_LISTED = 100
_RUNS_SHOWN = 10


@dataclass(frozen=True)
class ChatJobs:
    turn: Turn
    planner: Planner
    scheduler: Scheduler

    @classmethod
    async def of(cls, turn: Turn, scheduler: Scheduler) -> "ChatJobs":
        if (person := await find_person(turn.core.db, turn.origin.person)) is None:
            raise KeryxError("Jobs belong to a person, and this conversation has none.")
        return cls(turn, Planner(turn.core, person, turn.scopes.own), scheduler)

    async def plan_new(self, wish: Wish, taint: str | None) -> Plan:
        if not wish.schedule:
            raise KeryxError("A job needs a schedule, such as “every weekday at 9am”.")
        turn = self.turn
        options = Options(origin=await self._origin(), directory=turn.origin.directory, taint=taint)
        return await self.planner.plan(self.planner.blank(options), wish)

    async def controlled(self, action: str, name: str) -> Job:
        return await self.planner.find(name, only_to_stop=action in ("pause", "remove"))

    async def control(self, tx: Transaction, action: str, job: Job) -> str:
        match action:
            case "pause":
                await pause_job(tx, job)
                return f"Paused {job.label}."
            case "resume":
                return f"Resumed {summary(await resume_job(tx, job, self.turn.core.clock.now()))}."
            case "run":
                await self.scheduler.run_now(tx, job)
                return f"Started {job.label}. Its output goes where it always does."
        await remove_job(tx, job)
        return f"Removed {job.label}."

    async def warning(self) -> str:
        """Call after any change."""
        return "" if await self.scheduler.announce() else NO_DAEMON

    async def listed(self) -> list[Job]:
        jobs = await self.planner.shelf.all(self.turn.core.db)
        return [job for job in jobs if job.state != "done"]

    async def listing(self) -> str:
        jobs = await self.listed()
        lines = [f"Job {summary(job)}" for job in jobs[:_LISTED]]
        lines += [f"And {len(jobs) - _LISTED:,} more."] * (len(jobs) > _LISTED)
        return "\n".join(lines) or "There are no jobs here."

    async def history(self, name: str) -> str:
        """Causes can be private, so a room sees only states."""
        core, shelf, lines = self.turn.core, self.planner.shelf, []
        jobs = [await shelf.find(core.db, name)] if name else await shelf.all(core.db)
        zone = zone_for(core.config, self.turn.timezone)
        for run in await recent_runs(core.db, jobs, _RUNS_SHOWN):
            line = f"{spoken(run.due_at, zone)}, job {run.job}: {run.state}"
            line += f", delivery {await delivery_of(core.db, run)}"
            if self.turn.direct and (cause := run.error or run.undelivered):
                line += f". {escape_markdown(' '.join(cause.split())[-300:])}"
            if self.turn.direct and run.needs:
                needs = escape_markdown(repr(list(run.needs)))
                line += f". It lacked {needs}: `/cron grant {run.id}` allows that"
            lines.append(line)
        return "\n".join(lines) or "There have been no runs."

    async def _origin(self) -> Destination | None:
        """None for a passing conversation, such as a one-shot command's."""
        turn = self.turn
        lane = await turn.core.db.value(
            "SELECT key FROM lanes WHERE conversation = ?", turn.journal.conversation
        )
        if not turn.origin.place or not lane or turn.origin.unattended or lane.startswith("side:"):
            return None
        return Destination(turn.origin.place, turn.scopes.own, lane, turn.direct)


def with_grants(job: Job, rules: tuple[str, ...]) -> Job:
    grants = tuple(dict.fromkeys((*job.options.grants, *rules)))
    return replace(job, options=replace(job.options, grants=grants))
