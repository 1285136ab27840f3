"""The owner's jobs, with their latest runs."""

from agent_core.core import Core
from gateway.control import DaemonDown, daemon_status, tell_daemon
from gateway.features.cron import jobs
from gateway.features.cron.runs import delivery_of, recent_runs
from gateway.features.cron.scheduler import add_manual_run
from gateway.features.pages import Action, Asked
from memory.scopes import OWNER_ID, OWNER_SCOPE

_SHELF = jobs.Shelf(OWNER_SCOPE, OWNER_ID)
_RUNS = 5


def actions(core: Core) -> dict[str, Action]:
    return JobsPage(core).actions()


class JobsPage:
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._home = core, core.db, core.config.home

    def actions(self) -> dict[str, Action]:
        return {"jobs": self._jobs, "job.change": self._change_job}

    async def _jobs(self, _: Asked) -> object:
        return [
            {
                **{key: getattr(job, key) for key in ("id", "name", "state", "prompt", "next_run")},
                **{key: getattr(job.options, key) for key in ("script", "deliver", "grants")},
                "when": f"{job.schedule.words} ({job.schedule.zone})"
                if job.schedule
                else "webhook",
                "runs": [
                    {
                        "at": run.due_at,
                        "state": run.state,
                        "delivery": await delivery_of(self._db, run),
                        "text": run.error or run.undelivered or run.output,
                    }
                    for run in await recent_runs(self._db, [job], _RUNS)
                ],
            }
            for job in await _SHELF.all(self._db)
        ]

    async def _change_job(self, asked: Asked) -> None:
        job, now = await _SHELF.find(self._db, str(asked["id"])), self._core.clock.now()
        if asked["change"] == "run" and await daemon_status(self._home) is None:
            raise DaemonDown
        async with self._db.write() as tx:
            match asked["change"]:
                case "pause":
                    await jobs.pause_job(tx, job)
                case "resume":
                    await jobs.resume_job(tx, job, now)
                case "run":
                    await add_manual_run(tx, job, now)
                case "remove":
                    await jobs.remove_job(tx, job)
        await tell_daemon(self._home)
