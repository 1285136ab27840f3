"""With default settings, spending is bounded, and the owner hears of it and can raise it."""

import asyncio
import json
import random
from dataclasses import replace

import pytest

from agent_core.models.budgets import BULK, CapReached
from agent_core.models.ledger import Payer
from config.errors import KeryxError
from gateway.features.cron.store import get_job, save_job
from memory.journal.entries import Usage
from tests.fakes.model import calls, says
from tests.fakes.server import until
from tests.gateway.features.cron.jobs import Jobs

PRICED = "[usage.prices]\nscripted = { input = 3, output = 15 }\n"
MILLION = 1_000_000


@pytest.fixture
async def begin(idle_world):
    async def begin(settings=PRICED):
        idle_world.home.settings_file.write_text(f'[backup]\nschedule = "off"\n{settings}')
        world = await idle_world.start()
        world.clock.skip(world.gateway.core.models.ledger.midnight(-1) + 60 - world.clock.now())
        await world.owner.dm("/help")
        return world

    return begin


def using(world, tokens, step):
    """The step, with that many tokens in its bill, or with no bill."""

    def billed(request):
        *chunks, _ = world.model._chunks(step, 0)
        bill = [{"choices": [], "usage": {"prompt_tokens": tokens}}] if tokens else []
        return replace(step, chunks=[*chunks, *bill])

    return billed


def alerts(world):
    return [text for text in world.owner.heard if text.startswith("A budget")]


async def spend(world, dollars, person=1):
    ledger = world.gateway.core.models.ledger
    await ledger.record(Payer("turn", person), "scripted", Usage(1, cost=dollars))


@pytest.mark.slow
async def test_the_days_tally_follows_calls_prices_and_midnight(begin):
    world, chance, made_on = await begin(), random.Random(1), []
    ledger = world.gateway.core.models.ledger
    for _ in range(60):
        person, purpose = chance.choice([1, None]), chance.choice(["turn", BULK])
        await ledger.record(Payer(purpose, person), "scripted", Usage(MILLION))
        made_on.append((ledger.today, person, purpose))
        world.clock.skip(chance.choice([0] * 9 + [40_000]))
        if priced := chance.random() < 0.3:
            await ledger.price(only_recent=True)
        for whose in (None, 1):
            counted = (await ledger.tally()).count(person=whose, job=None, without=BULK)
            made = sum(made_on.count((ledger.today, p, "turn")) for p in {whose, 1})
            assert counted.tokens == made * MILLION
            assert counted.dollars + 3 * counted.unpriced_tokens / MILLION == 3 * made
            assert not (priced and counted.unpriced_tokens)


@pytest.mark.slow
async def test_a_runaway_job_is_stopped_told_of_once_and_goes_on_when_raised(begin):
    world = await begin()
    jobs = Jobs(world)
    await jobs.ask_for(world.owner, "every 1 minute", name="watch")
    world.model.default = using(world, MILLION, says("Nothing new."))
    asked = len(world.model.requests)
    for _ in range(4):
        await jobs.skip(60)
    assert ["90% used" in text and "$9 of $10" in text for text in alerts(world)] == [True]

    for _ in range(8):
        world.clock.skip(60)
        await until(lambda: not_due(world))
    await world.settled()
    assert len(world.model.requests) - asked == 4
    assert ["has stopped work" in text for text in alerts(world)] == [False, True]
    assert (await get_job(world.gateway.db, 1)).state == "active"
    assert await world.gateway.idle.next_wake() > str(world.gateway.core.models.ledger.today)

    await world.restart()
    assert "“watch” is $24" in await world.owner.press("Double it for today")
    await jobs.settled()
    assert (len(world.model.requests) - asked, len(alerts(world))) == (5, 2)


async def not_due(world):
    return (await get_job(world.gateway.db, 1)).next_run > world.clock.now()


async def test_a_job_that_waits_for_the_days_budget_runs_after_midnight(begin):
    world = await begin()
    jobs = Jobs(world)
    await jobs.ask_for(world.ada, "in 1 hour", "Say the word")
    await spend(world, 75)
    world.clock.skip(3600)
    await until(lambda: alerts(world))
    await jobs.skip(24 * 3600)
    assert "You said: Say the word" in world.ada.heard[-1]


@pytest.mark.parametrize(
    ("settings", "tokens", "limit"),
    [(PRICED, 2 * MILLION, "$20"), ("", 6 * MILLION, "20,000,000 tokens")],
)
async def test_a_turn_shares_its_budget_with_its_subagents(begin, settings, tokens, limit):
    world = await begin(settings)
    steps = [calls("delegate_task", goal="Dig"), says("Dug."), calls("todo"), calls("todo", n=1)]
    world.model.script(*(using(world, tokens, step) for step in steps))
    assert f"the budget of {limit} for one turn is used up" in await world.owner.dm("Go")
    assert len(world.model.requests) == 4
    world.model.script(says("Done."))
    assert await world.owner.dm("/retry") == "Done."


async def test_a_jobs_subagents_and_side_calls_count_for_it_and_for_its_creator(begin):
    world = await begin()
    await (jobs := Jobs(world)).ask_for(world.ada)
    world.model.script(calls("delegate_task", goal="Dig"), says("Dug."), says("Done."))
    await jobs.skip(3600)
    db, ledger = world.gateway.db, world.gateway.core.models.ledger
    subagent = await db.value("SELECT conversation FROM subagents")
    await ledger.record(Payer("reflection", 2, subagent, background=True), "scripted", Usage(9))

    rows = await db.all("SELECT person, turn FROM usage WHERE job = 1")
    assert [person for person, _ in rows] == [2] * 4
    assert len({turn for _, turn in rows[:3]}) == 1
    assert rows[3]["turn"] is None


@pytest.mark.slow
async def test_a_member_is_stopped_alone_keeps_her_message_and_cannot_raise_it(begin):
    world = await begin()
    world.model.script(
        using(world, 5_500_000, says("One.")), using(world, 2 * MILLION, says("Two."))
    )
    await world.ada.dm("First")
    assert ["For Ada: $16.50 of $20" in text for text in alerts(world)] == [True]
    await world.ada.dm("Second")
    for text in ("Third", "Fourth"):
        assert "Paused until midnight" in await world.ada.dm(text)
    assert len(world.owner.heard) == 3
    assert "not open to a member" in await world.ada.dm("/budget member 99")
    assert await world.ben.dm("Hi") == "You said: Hi"
    assert "Ada: $22.50 of $20" in await world.owner.dm("/budget")
    assert "Ada" not in await world.owner.mention("/budget")

    assert "Ada is $30" in await world.owner.dm("/budget member ada $30")
    assert await world.ada.dm("/retry") == "You said: Fourth"
    assert "Third" in world.model.last_prompt
    world.clock.skip(24 * 3600)
    await spend(world, 21, person=2)
    assert "budget of $20" in await world.ada.dm("Fifth")


async def test_commands_approvals_and_reminders_work_past_the_days_budget(begin):
    world = await begin()
    world.model.script(calls("cronjob", action="create", schedule="in 9 hours", script="true"))
    assert "May I" in await world.owner.dm("Watch it")
    await spend(world, 75)
    assert "today's budget of $75 for everyone" in await world.owner.dm("/approve")
    assert "true" in await world.owner.dm("/cron list")
    await world.owner.dm("/cron remind me in 20 minutes to stretch")
    await Jobs(world).skip(1200)
    assert "stretch" in world.owner.heard[-1]


@pytest.mark.slow
async def test_neither_the_model_nor_a_job_can_raise_a_budget(begin):
    world = await begin()
    world.model.script(says("/budget day 999"))
    await world.owner.dm("Hi")
    await (jobs := Jobs(world)).ask_for(world.owner, "in 1 hour", "/budget day 999")
    await jobs.skip(3600)
    await world.owner.dm(
        "/budget day 999",
        forward_origin={"type": "hidden_user", "date": 1, "sender_user_name": "X"},
    )
    assert "A day: $75" in await world.owner.dm("/budget")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("day 150", "everyone is $150"),
        ("Day $1,200.50", "everyone is $1,200.50"),
        ("turn 40M", "one turn is 40,000,000 tokens of unknown price, or $40"),
        ("job 0", "one job is $0"),
        ("day", "Name a budget and an amount"),
        ("day -5", "Name a budget and an amount"),
        ("day 1,5", "Name a budget and an amount"),
        ("day 1.500", "a mark for thousands"),
        ("day 150.", "everyone is $150"),
        ("day \uff11\uff15\uff10", "everyone is $150"),
        ("day 1000001", "up to $1,000,000"),
        ("day Ada 5", "Only a job or a member"),
        ("job news 5", "no job “news”"),
    ],
)
async def test_an_amount_is_read_as_it_is_meant_or_refused(world, words, said):
    assert said in await world.owner.dm(f"/budget {words}")


@pytest.mark.parametrize(
    "settings", ["[usage.prices]\nscripted = { input = 5, cached = 0.5, output = 25 }\n", ""]
)
async def test_a_heavy_honest_day_brings_no_alert(begin, settings):
    """The day of docs/models.md. All its chat is one member's."""
    world = await begin(settings)
    core = world.gateway.core
    await Jobs(world).ask_for(world.owner, "in 2 days")
    await world.ada.dm("Hi")

    async def work(kind, person, *parts, lane=None):
        async with core.db.write() as tx:
            lane = lane and await tx.value(
                "INSERT INTO lanes VALUES (NULL, ?, 'owner', 1, NULL) RETURNING id", lane
            )
            payer = Payer(
                "turn", person, (await core.journals.start(tx, "owner", kind, lane)).conversation
            )
        for count, size in parts:
            usage = Usage(count * size, count * 500, count * size * 9 // 10)
            await core.models.ledger.record(payer, "scripted", usage)
        await core.models.budgets.check(payer)

    await work("chat", 2, (300, 30_000))
    await work("job", 1, (96 * 3, 15_000), lane="job:1:1")
    await work("chat", 1, (60, 100_000), (4 * 30, 50_000))
    for _ in range(4):
        await work("chat", 1, (60, 100_000))
    await world.settled()
    assert alerts(world) == []
    assert ("everyone: $59." if settings else "everyone: 49,8") in await world.owner.dm("/budget")


async def test_a_server_that_reports_nothing_and_a_stopped_answer_are_estimated(begin):
    world = await begin()
    world.model.script(using(world, 0, says("Fine.")), says("Half of it", gate=asyncio.Event()))
    await world.ada.dm("Hello")
    world.ada.send("More")
    await until(lambda: world.telegram.called("sendMessageDraft") or len(world.model.requests) == 2)
    await asyncio.sleep(0.2)
    await world.ada.dm("/stop")
    counts = [n for (n,) in await world.gateway.db.all("SELECT input_tokens FROM usage")]
    real = len(json.dumps(world.model.requests[0])) / 4
    assert counts == [pytest.approx(real, rel=0.3)] * 2


async def test_free_models_and_the_operators_bulk_work_are_not_bounded_by_default(begin):
    world = await begin()
    models = world.gateway.core.models
    await models.ledger.record(Payer(), "ollama:small", Usage(900 * MILLION))
    await models.ledger.record(Payer(BULK), "scripted", Usage(900 * MILLION))
    assert await world.owner.dm("Hi") == "You said: Hi"
    await models.ledger.record(Payer(), "chatgpt:any", Usage(75 * MILLION))
    await models.budgets.check(Payer(BULK))
    with pytest.raises(CapReached):
        await models.budgets.check(Payer("reflection", background=True))


@pytest.mark.slow
async def test_a_job_that_calls_a_model_runs_at_most_once_a_minute(begin):
    world = await begin()
    jobs = Jobs(world)
    await jobs.ask_for(world.owner, "every 1 second")
    assert "at most once a minute" in world.model.results[-1]
    with pytest.raises(KeryxError, match="at most once a minute"):
        await jobs.cli("cron", "add", "every 59 seconds", "Report", "--script", "true")
    await jobs.ask_for(world.owner, "every 30 seconds", "Blink", verbatim=True)

    job = await get_job(world.gateway.db, 1)
    async with world.gateway.db.write() as tx:  # As an earlier release could store it.
        await save_job(tx, replace(job, options=replace(job.options, verbatim=False)))
    for _ in range(6):
        await jobs.skip(30)
    assert len(await jobs.history()) == 4
    assert "slowed to once a minute" in await world.owner.dm("/cron show 1")
