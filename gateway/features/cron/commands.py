"""`/cron` and `/timezone`. What a person types needs no approval."""

import contextlib
import re

from config.errors import KeryxError
from connectors.markdown import code_block
from gateway.features.commands import Command, Invocation, command
from gateway.features.cron.chat import CONTROLS, SYNONYMS, ChatJobs, with_grants
from gateway.features.cron.jobs import get_job, save_job
from gateway.features.cron.phrases import PHRASE_CHARACTERS, parse_schedule
from gateway.features.cron.planner import Wish
from gateway.features.cron.runs import get_run
from gateway.features.cron.schedule import find_zone, spoken
from gateway.features.cron.scheduler import Scheduler
from gateway.features.cron.settings import zone_for
from gateway.sessions.approvals import visible
from memory.scopes import Role

USAGE = """\
/cron – list the jobs
/cron add every weekday at 9am | what to do
/cron remind me in 20 minutes to call Mum
/cron edit JOB | its new schedule
/cron show, pause, resume, run, remove or runs, then the job's name or number"""
_TWO_PARTS = re.compile(r"""["“]([^"”]+)["”]\s+["“]?(.+?)["”]?|([^|\n]+)[|\n](.+)""", re.DOTALL)


def cron_command(scheduler: Scheduler) -> Command:
    @command("cron", role=Role.MEMBER)
    async def cron(call: Invocation) -> str:
        """List, add and change scheduled jobs"""
        chat = await ChatJobs.of(call.turn, scheduler)
        action, rest = call.action_and_rest
        match action := SYNONYMS.get(action, action):
            case "" | "list":
                return await chat.listing()
            case "runs":
                return await chat.history(rest)
            case "show":
                plan = await chat.planner.as_it_is(await chat.planner.find(rest))
                return code_block(plan.describe(call.host.clock.now()))
            case "create" | "remind" | "update":
                await _save(call, chat, action, rest)
            case "grant":
                await _grant(call, chat, rest)
            case _ if action in CONTROLS:
                job = await chat.controlled(action, rest)
                async with call.settle(None) as tx:
                    await call.answer(tx, await chat.control(tx, action, job))
            case _:
                return USAGE
        return await chat.warning()

    return cron


async def _save(call: Invocation, chat: ChatJobs, action: str, rest: str) -> None:
    if action == "remind":
        rest = re.sub(r"(?i)^(me|us) ", "", rest)
    if parts := _TWO_PARTS.fullmatch(rest):
        first, second = filter(None, parts.groups())
    elif action == "remind" and " to " in rest:
        zone = zone_for(call.host.config, call.turn.timezone)
        first, second = _when_and_what(rest, zone, call.host.clock.now())
    else:
        raise KeryxError(f"That needs two parts, with | between them.\n{USAGE}")
    if action == "update":
        plan = await chat.planner.plan(await chat.planner.find(first), Wish(schedule=second))
    else:
        wish = Wish(schedule=first, prompt=second, verbatim=action == "remind")
        plan = await chat.plan_new(wish, taint=None)
    async with call.settle(None) as tx:
        plan = await plan.save(tx)
        facts = code_block(plan.describe(call.host.clock.now()))
        await call.answer(tx, f"Saved as job {plan.job.id}.\n\n{facts}")


def _when_and_what(text: str, zone: str, now: float) -> tuple[str, str]:
    """Either side may hold a “to” of its own, so the longest schedule wins."""
    for to in reversed([*re.finditer(" to ", text[:PHRASE_CHARACTERS])]):
        with contextlib.suppress(KeryxError):  # If none parses, planning says why.
            parse_schedule(text[: to.start()], zone, now)
            return text[: to.start()], text[to.end() :]
    when, _, what = text.partition(" to ")
    return when, what


async def _grant(call: Invocation, chat: ChatJobs, number: str) -> None:
    async with call.settle(None) as tx:
        run = await get_run(tx, int(number)) if re.fullmatch(r"\d{1,15}", number) else None
        job = await get_job(tx, run.job) if run and run.needs else None
        if not run or not job or job.person != chat.planner.person.id or not call.turn.direct:
            raise KeryxError(
                "No run of yours with that number was refused anything.",
                fix="`/cron runs`, in a direct chat, shows which were.",
            )
        await save_job(tx, with_grants(job, run.needs))
        rules = code_block(visible("\n".join(run.needs)))
        await call.answer(tx, f"From its next run on, {job.label} may use:\n\n{rules}")


@command("timezone")
async def timezone(call: Invocation) -> str | None:
    """Show or set your time zone"""
    now = call.host.clock.now()
    if not call.argument:
        zone = zone_for(call.host.config, call.turn.timezone)
        return f"I use `{zone}` for you: it is {spoken(now, zone)}. To change it: /timezone Athens"
    zone = find_zone(call.argument)
    reply = f"You are now on `{zone}`: it is {spoken(now, zone)}. Existing jobs keep their zones."
    async with call.settle(reply) as tx:
        await tx.run("UPDATE people SET timezone = ? WHERE id = ?", zone, call.turn.origin.person)
    return None
