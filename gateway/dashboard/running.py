"""Jobs, approvals, people, health and usage."""

from dataclasses import asdict

from agent_core.core import Core
from agent_core.models.report import spent_by
from gateway.control import DaemonDown, daemon_status, tell_daemon
from gateway.dashboard.server import Action, Asked
from gateway.features.cron import jobs
from gateway.features.cron.runs import delivery_of, recent_runs
from gateway.features.cron.scheduler import add_manual_run
from gateway.features.people import service as roster
from gateway.features.people.pairing import approve_code, asking
from gateway.inbound.access import platform_settings
from gateway.outbound.outbox import Outbox
from gateway.sessions.approvals import pending_questions, visible
from memory.people.grants import revoke
from memory.scopes import OWNER_ID, OWNER_SCOPE, Role

_SHELF = jobs.Shelf(OWNER_SCOPE, OWNER_ID)
_RUNS = 5
_DAYS = 30


class Running:
    def __init__(self, core: Core) -> None:
        self._core, self._db, self._home = core, core.db, core.config.home

    def actions(self) -> dict[str, Action]:
        return {
            "jobs": self._jobs,
            "job.change": self._change_job,
            "approvals": self._approvals,
            "grant.revoke": self._revoke,
            "people": self._people,
            "person.change": self._change_person,
            "health": self._health,
            "usage": self._usage,
        }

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

    async def _approvals(self, _: Asked) -> object:
        waiting = [
            {
                **asdict(pending.question),
                "id": pending.id,
                "preview": visible(pending.question.preview),
            }
            for pending in await pending_questions(self._db, OWNER_ID)
        ]
        grants = await self._db.all(
            "SELECT grants.id, rule, scope, at, name FROM grants JOIN people ON people.id = person"
        )
        return {"waiting": waiting, "grants": list(map(dict, grants))}

    async def _revoke(self, asked: Asked) -> None:
        async with self._db.write() as tx:
            await revoke(tx, str(asked["id"]))

    async def _people(self, _: Asked) -> object:
        platforms = platform_settings(self._core.config.reloaded(), self._core.plugins)
        return {
            "known": await roster.everyone(self._db, platforms),
            "asking": await asking(self._db, self._core.clock.now()),
        }

    async def _change_person(self, asked: Asked) -> None:
        clock, who = self._core.clock, str(asked["who"])
        async with self._db.write() as tx:
            match asked["change"]:
                case "approve":
                    await approve_code(tx, Outbox(clock), who, Role.MEMBER, clock.now())
                case "readmit":
                    await roster.readmit(tx, await roster.account_named(tx, who))
                case "remove":
                    await roster.remove(tx, await roster.person_named(tx, who))
                case "member" | "guest" as role:
                    await roster.set_role(tx, await roster.person_named(tx, who), Role(role))
        await tell_daemon(self._home)

    async def _health(self, _: Asked) -> object:
        models = self._core.models
        return {
            "daemon": await daemon_status(self._home),
            "model": models.choices.get(OWNER_SCOPE) or models.configured,
            "approvals": len(await pending_questions(self._db, OWNER_ID)),
        }

    async def _usage(self, _: Asked) -> object:
        ledger = self._core.models.ledger
        report: dict[str, object] = {
            "days": [str(ledger.day(ledger.midnight(ago))) for ago in reversed(range(_DAYS))]
        }
        for group in ("day", "model", "purpose", "person"):
            sums = await spent_by(self._db, ledger, group, _DAYS)
            report[group] = {name: asdict(s) | {"dollars": s.dollars} for name, s in sums.items()}
        return report
