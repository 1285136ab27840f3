"""The owner's jobs, with their latest runs."""

from functools import partial

from agent_core.core import Core
from config.errors import KeryxError
from gateway.control import DaemonDown, daemon_status
from gateway.features.cron.jobs import Job
from gateway.features.cron.service import Control, Jobs
from gateway.features.pages import Action, Asked

_RUNS = 5


def actions(core: Core) -> dict[str, Action]:
    return {"jobs": partial(_list, core), "job.change": partial(_change, core)}


async def _list(core: Core, _: Asked) -> object:
    jobs = await Jobs.by_owner(core)
    return [await _item(jobs, job) for job in await jobs.all()]


async def _item(jobs: Jobs, job: Job) -> dict[str, object]:
    return {
        **{key: getattr(job, key) for key in ("id", "name", "state", "prompt", "next_run")},
        **{key: getattr(job.options, key) for key in ("script", "deliver", "grants")},
        "when": f"{job.schedule.words} ({job.schedule.zone})" if job.schedule else "webhook",
        "runs": [
            {
                "at": run.due_at,
                "state": run.state,
                "delivery": delivery,
                "text": run.error or run.undelivered or run.output,
            }
            for run, delivery in await jobs.runs([job], _RUNS)
        ],
    }


async def _change(core: Core, asked: Asked) -> None:
    if asked["change"] not in list(Control):
        raise KeryxError("There is no such change.", fix=f"Give one of: {', '.join(Control)}.")
    jobs, control = await Jobs.by_owner(core), Control(asked["change"])
    job = await jobs.find_own(str(asked["id"]), control)
    if control is Control.RUN and await daemon_status(core.config.home) is None:
        raise DaemonDown
    async with core.db.write() as tx:
        await jobs.control(tx, control, job)
    await jobs.announce()
