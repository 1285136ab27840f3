"""Makes and changes jobs, in the same way for the tool, the chat command and `keryx cron`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from agent_core.core import Core
from config.errors import KeryxError
from config.files import well_formed
from gateway.features.cron.audience import Audiences
from gateway.features.cron.checks import check_job
from gateway.features.cron.jobs import ITSELF, PRIVATE, Job, Options, Shelf
from gateway.features.cron.phrases import parse_schedule
from gateway.features.cron.plan import Plan
from gateway.features.cron.schedule import Cron, Once, find_zone
from gateway.features.cron.settings import zone_for
from memory.people.people import Person
from memory.scopes import Role

PROMPT_CHARACTERS = 20_000
NAME_CHARACTERS = 80
LISTED_ITEMS = 30
NO_DAEMON = "The gateway is not running, so no job runs until it is: `keryx gateway start`."


@dataclass(frozen=True)
class Wish:
    """What someone asks for. None leaves a field as it is."""

    name: str | None = None
    schedule: str | None = None
    timezone: str | None = None
    prompt: str | None = None
    times: int | None = None
    deliver: Iterable[str] | None = None
    verbatim: bool | None = None
    script: str | None = None
    directory: str | None = None
    skills: Iterable[str] | None = None
    model: str | None = None
    toolsets: Iterable[str] | None = None
    context_from: Iterable[str] | None = None
    grants: Iterable[str] | None = None


class Planner:
    def __init__(self, core: Core, person: Person, scope: str) -> None:
        self._core = core
        self.person = person
        self.shelf = Shelf(scope, person.id)

    def blank(self, options: Options | None = None) -> Job:
        return Job("", self.person.id, self.shelf.scope, "", None, options or Options())

    async def find(self, name: str, *, only_to_stop: bool = False) -> Job:
        """A job that this person may change. The owner may also stop another's, in a room."""
        job = await self.shelf.find(self._core.db, name)
        if job.person != self.person.id and not (only_to_stop and self.person.role is Role.OWNER):
            raise KeryxError(f"Only the person who made job {job.id} can do that.")
        return job

    async def plan(self, job: Job, wish: Wish) -> Plan:
        prompt = well_formed(job.prompt if wish.prompt is None else wish.prompt).strip()
        options = await self._options(job, wish)
        if not prompt and not options.script:
            raise KeryxError("A job needs a prompt or a script.")
        if max(len(prompt), len(options.script)) > PROMPT_CHARACTERS:
            raise KeryxError(
                f"A prompt or a script holds up to {PROMPT_CHARACTERS:,} characters.",
                fix="Move the rest to a skill or a file.",
            )
        options = replace(options, verbatim=options.verbatim or not prompt)
        name = well_formed(wish.name or job.name or _opening(prompt or options.script))
        name = " ".join(name.split())[:NAME_CHARACTERS]
        before = job.options if job.id else Options()
        job = self._timed(replace(job, name=name, prompt=prompt, options=options), wish)
        await check_job(self._core, job, self.person, before)
        plan = await self.as_it_is(job)
        if plan.audience.problems:
            raise KeryxError(f"Cannot deliver to {plan.audience.problems[0]}")
        return replace(plan, retimed=(wish.schedule, wish.timezone, wish.times) != (None,) * 3)

    async def as_it_is(self, job: Job) -> Plan:
        return Plan(job, await self._core.shared(Audiences).of(job, self.person))

    def _timed(self, job: Job, wish: Wish) -> Job:
        now, old = self._core.clock.now(), job.schedule
        if wish.times is not None:
            job = replace(job, runs_left=max(wish.times, 0) or None)
        if wish.schedule is None:
            if old and wish.timezone and isinstance(old.rule, Cron):
                moved = replace(old, zone=find_zone(wish.timezone))
                return replace(job, schedule=moved).planned(now)
            if wish.timezone:
                raise KeryxError("Give the schedule along with its new time zone.")
            return job if job.next_run or wish.times is None else job.planned(now)
        if job.id and old is None:
            raise KeryxError("A webhook takes no schedule.")
        own_zone = old.zone if old else zone_for(self._core.config, self.person.timezone)
        schedule = parse_schedule(wish.schedule, wish.timezone or own_zone, now)
        if isinstance(schedule.rule, Once):
            job = replace(job, runs_left=1)
        elif wish.times is None and (not job.runs_left or (old and isinstance(old.rule, Once))):
            job = replace(job, runs_left=None)
        return replace(job, schedule=schedule).planned(now)

    async def _options(self, job: Job, wish: Wish) -> Options:
        changes: dict[str, Any] = {
            field: value
            for field in ("verbatim", "script", "directory", "model")
            if (value := getattr(wish, field)) is not None
        }
        for field in ("deliver", "skills", "toolsets"):
            if (names := getattr(wish, field)) is not None:
                changes[field] = _listed(part for name in names for part in name.split(","))
        if wish.grants is not None:
            changes["grants"] = _listed(map(_grant, filter(str.strip, wish.grants)))
        if wish.context_from is not None:
            changes["context_from"] = tuple(
                [
                    ITSELF if name == "self" else (await self.shelf.find(self._core.db, name)).id
                    for name in _listed(wish.context_from)
                ]
            )
        options = replace(job.options, **changes)
        return replace(options, deliver=options.deliver or ("origin",), model=options.model or None)


def _opening(task: str) -> str:
    """Whole words where it can, so that /forget finds them."""
    task = " ".join(task.split())
    return task if len(task) <= 40 else task[:41].rpartition(" ")[0] or task[:40]


def _listed(names: Iterable[str]) -> tuple[str, ...]:
    listed = tuple(dict.fromkeys(filter(None, map(str.strip, names))))
    if len(listed) > LISTED_ITEMS or any(len(name) > PROMPT_CHARACTERS for name in listed):
        raise KeryxError(f"A job's lists hold up to {LISTED_ITEMS} short items each.")
    return listed


def _grant(rule: str) -> str:
    rule = rule.strip()
    if host := re.fullmatch(r"(host|post): ?(?:https?://)?([\w.-]+)(?:[:/]\S*)?", rule):
        return f"{host[1]}:{host[2].lower()}"
    if rule == PRIVATE or re.match(r"(?!https?:)[a-z]+(@[\w-]+)?:\S", rule):
        return rule
    raise KeryxError(
        f"“{rule[:100]}” is not a grant.",
        fix=f"Write tool:NAME, command:EXACT COMMAND, host:NAME, to:CHAT or {PRIVATE}.",
    )
