"""`cronjob`, and the `stay_silent` that a run gets."""

import re
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from agent_core.policy import Effect, Intent, Reach
from agent_core.tool import Arguments, FunctionTool, Output, ToolError, tool
from agent_core.turn import Turn
from gateway.features.cron.chat import CONTROLS, SYNONYMS, ChatJobs
from gateway.features.cron.plan import Plan
from gateway.features.cron.planner import Wish
from gateway.features.cron.runs import Run, get_run, last_output, run_named
from gateway.features.cron.scheduler import Scheduler

_CHANGE = "job:change"
Action = Annotated[
    Literal["create", "list", "update", "pause", "resume", "run", "remove", "output"],
    BeforeValidator(lambda action: SYNONYMS.get(str(action), action)),
]
Texts = Annotated[list[str], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]
Name = Annotated[str, BeforeValidator(str)]


@tool(Effect.READ, Reach.CONVERSATION, essential=True)
async def stay_silent(turn: Turn) -> Output:
    """End this run and send nothing."""
    return Output("Nothing was sent.", ends_turn=True)


def cronjob_tool(scheduler: Scheduler) -> FunctionTool:
    async def intent(turn: Turn, arguments: Arguments) -> Intent:
        return await _intent(await ChatJobs.of(turn, scheduler), arguments)

    @tool(intent)
    async def cronjob(
        turn: Turn,
        action: Action,
        name: Name = "",
        schedule: str | None = None,
        prompt: str | None = None,
        verbatim: bool | None = None,
        deliver: Texts | None = None,
        grants: Texts | None = None,
        script: str | None = None,
        skills: Texts | None = None,
        model: str | None = None,
        context_from: Texts | None = None,
    ) -> Output:
        """Schedule work. schedule: plain English or cron. prompt: self-contained; with verbatim it
        is sent as is (reminders). deliver: here by default, or platform[:chat]. grants: all a run
        needs, as host:NAME, tool:NAME, command:EXACT. script: a command that feeds it.
        context_from: jobs, or self, whose last output it sees."""
        wish = Wish(
            name,
            schedule,
            prompt=prompt,
            verbatim=verbatim,
            deliver=deliver,
            grants=grants,
            script=script,
            skills=skills,
            model=model,
            context_from=context_from,
        )
        return await _perform(await ChatJobs.of(turn, scheduler), action, wish)

    return cronjob


async def _intent(chat: ChatJobs, arguments: Arguments) -> Intent:
    action, name = arguments["action"], arguments["name"]
    if action in ("list", "output"):
        return Intent(Effect.READ, Reach.STORE)
    if run_named(chat.turn.origin.message_id) and action != "pause":
        raise ToolError("A job's run can only list and pause jobs. Do the task now instead.")
    if action in CONTROLS:
        job = await chat.controlled(action, name)
        preview = f"{action} job {job.id}: {job.name}"
        return Intent(Effect.WRITE, Reach.STORE, preview, (f"job:{action}",))
    given: dict[str, Any] = {field.name: arguments.get(field.name) for field in fields(Wish)}
    plan = await _plan(chat, action, Wish(**given))
    old = await chat.planner.find(name) if action == "update" else None
    held = (await chat.planner.as_it_is(old)).rules if old else []
    # "Always" then covers other jobs with these rules, never the whole tool.
    needs = (_CHANGE, *(f"job:{rule}" for rule in plan.rules))
    caution = "this job will do these things with nobody there" * bool({*plan.rules} - {*held})
    preview = plan.describe(chat.turn.core.clock.now())
    return Intent(Effect.WRITE, Reach.STORE, preview, needs, caution)


async def _plan(chat: ChatJobs, action: str, wish: Wish) -> Plan:
    taint = chat.turn.journal.taint
    if action == "create":
        return await chat.plan_new(wish, taint)
    job = await chat.planner.find(wish.name or "")
    if taint and (wish.prompt or wish.script):
        job = replace(job, options=replace(job.options, taint=taint))
    return await chat.planner.plan(job, replace(wish, name=None))


async def _perform(chat: ChatJobs, action: str, wish: Wish) -> Output:
    core, name = chat.turn.core, wish.name or ""
    if action == "output":
        run = await _readable_run(chat, name)
        return Output(run.output, taint=run.taint)
    if action == "list" and name:
        plan = await chat.planner.as_it_is(await chat.planner.find(name))
        return Output(plan.describe(core.clock.now()), taint=plan.job.options.taint)
    if action == "list":
        return Output(await chat.listing())
    if action in CONTROLS:
        job = await chat.controlled(action, name)
        async with core.db.write() as tx:
            text = await chat.control(tx, action, job)
        return Output(f"{text}\n{await chat.warning()}".strip())
    plan = await _plan(chat, action, wish)
    async with core.db.write() as tx:
        plan = await plan.save(tx)
    text = f"Saved as job {plan.job.id}. Tell the person its next runs and time zone."
    text = f"{text}\n{plan.describe(core.clock.now())}\n{await chat.warning()}"
    return Output(text.strip(), taint=plan.job.options.taint)


async def _readable_run(chat: ChatJobs, name: str) -> Run:
    """One that was sent to this chat's readers, or that read nothing which they may not."""
    db, scope = chat.turn.core.db, chat.turn.scopes.own
    if numbered := re.fullmatch(r"run (\d{1,15})", name):
        run = await get_run(db, int(numbered[1]))
    else:
        run = await last_output(db, (await chat.planner.shelf.find(db, name)).id)
    if run and run.output:
        sent_to = [c.scope for c in run.audience.chats] if run.audience else []
        own = chat.turn.direct and run.job in [job.id for job in await chat.planner.shelf.all(db)]
        if own or scope in sent_to or (run.audience and scope == run.audience.scope):
            return run
    raise ToolError("There is no such output that this chat may read.")
