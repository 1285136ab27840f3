import asyncio

import pytest
from skills_ref import validate

from agent_core.policy import Effect, Reach
from agent_core.tool import Output, tool
from gateway.features.recipes import dashboard
from memory.episodes.outcomes import Sign, record_sign
from memory.journal.spans import message_after
from memory.journal.turns import endings_after
from tests.fakes.model import calls, says
from tests.gateway.features.recipes.kitchen import (
    SUM,
    do,
    drafts,
    keep_expenses,
    relay,
    studied,
    total,
    write,
)
from tests.needs import need_program

TOOL = "recipe_total_expenses"
slow = pytest.mark.slow


async def judge_last(world, *, good):
    db = world.gateway.db
    ending = (await endings_after(db, 0, 1000))[-1]
    async with db.write() as tx:
        await record_sign(tx, ending, Sign.REACTION, ending, good=good)


@pytest.mark.slow
async def test_a_task_done_twice_becomes_a_command_that_needs_no_model(world):
    asked = drafts(world)
    offer = await keep_expenses(world)
    assert "def run(file: str)" in offer
    assert "Nobody has confirmed" in offer
    assert validate(world.home.scope("owner") / "skills" / "total-expenses") == []

    requests = len(world.model.requests)
    assert await world.owner.dm("/total-expenses may.csv") == "42"
    await judge_last(world, good=True)
    write(world, "June 2026.csv", "kind,euros\ntaxi,5.5\n")
    assert await world.owner.dm("/total_expenses June 2026.csv") == "5.5"
    assert (len(world.model.requests), asked) == (requests, [])

    (item,) = await dashboard.page(world.gateway.core, None).views["recipes"]()
    assert (item["uses"], item["confirmed"], item["calls_saved"]) == (2, 1, 4)
    assert item["tokens_saved"] > 10_000
    for command in ("/recipes", "/skills", "/skills total-expenses"):
        assert "2 uses (1 confirmed, 1 passed its check)" in await world.owner.dm(command)


@slow
async def test_a_use_that_was_found_wrong_has_saved_nothing(world):
    await keep_expenses(world)
    await world.owner.dm("/total-expenses may.csv")
    await judge_last(world, good=False)
    assert "(1 found wrong); calls saved: 0, tokens saved: 0" in await world.owner.dm("/recipes")


@slow
async def test_a_small_model_is_shown_only_the_recipe_that_fits_and_calls_it_once(idle_world):
    world = idle_world
    world.environ["KERYX_LEAN_PROMPT"] = "1"
    await world.start()
    await world.owner.dm("Hello")
    fixed = world.model.requests[-1]["tools"], world.model.requests[-1]["messages"][0]
    await keep_expenses(world)
    await world.owner.dm("Book my train to Rome")
    assert (world.model.requests[-1]["tools"], world.model.requests[-1]["messages"][0]) == fixed

    requests = len(world.model.requests)
    world.model.script(calls(TOOL, file="may.csv"))
    assert await world.owner.dm("Total the expenses in may.csv") == "42"
    assert len(world.model.requests) == requests + 1
    assert TOOL in world.model.last_tools
    assert "awk" not in world.model.last_prompt

    world.model.script(calls(TOOL, file="may.csv"), says("In words: forty-two."))
    assert "forty-two" in await world.owner.dm("Total the expenses in may.csv, in words")


@slow
async def test_nothing_runs_before_it_is_kept_and_what_was_discarded_stays_so(world):
    await total(world, "march", 10)
    await total(world, "april", 25)
    await studied(world)
    await world.owner.dm("/total-expenses april.csv")
    assert TOOL not in world.model.last_tools
    await world.owner.press("Discard")
    await total(world, "may", 1)
    await total(world, "june", 2)
    assert await studied(world) == ""


@slow
async def test_a_turn_that_went_wrong_or_another_way_makes_no_recipe(world):
    await total(world, "march", 10)
    await judge_last(world, good=False)
    await total(world, "april", 25)
    write(world, "may.csv", "kind,euros\ntaxi,30\n")
    await do(world, "Total the expenses in may.csv", "awk -F, '{s+=$2} END {print s}' may.csv")
    assert await studied(world) == ""


@slow
async def test_a_replay_has_no_side_effect_and_values_are_never_syntax(world):
    for name in ("billing", "search"):
        await do(world, f"Log a release of {name}", f'echo "released {name}" >> releases.txt')
    await studied(world)
    await world.owner.press("Keep")
    for value in ("'a\"; touch b; \"'", "$(id)", "`id`", "--force", "..", "a/b", "a b", "x" * 301):
        assert "Not run" in await world.owner.dm(f"/log-release {value}")
    await world.owner.dm("/log-release mail")
    log = world.home.workspace("owner") / "releases.txt"
    assert log.read_text().split()[1::2] == ["billing", "search", "mail"]


@slow
async def test_a_failed_check_hands_over_and_the_repair_waits_for_the_person(world):
    await keep_expenses(world)
    (world.home.workspace("owner") / "in").mkdir()
    for month in ("june", "july"):
        write(world, f"in/{month}.csv", "kind,euros\ntaxi,8\n")
    world.model.script(calls("terminal", command=f"cd in; {SUM} june.csv; cd .."), relay)
    assert await world.owner.dm("/total-expenses june.csv") == "8"
    assert "The recipe stopped" in world.model.results[0]
    assert "june.csv" in world.model.results[0]

    assert "cd in" in await studied(world)
    assert await world.owner.dm("/total-expenses may.csv") == "42"
    await world.owner.press("Keep")
    assert await world.owner.dm("/total-expenses july.csv") == "8"
    assert "3 uses (2 passed its check, 1 handed to the agent)" in await world.owner.dm("/recipes")


@slow
async def test_a_complaint_pauses_it_until_it_is_resumed_or_done_twice_the_new_way(world):
    await keep_expenses(world)
    await world.owner.dm("/total-expenses may.csv")
    await judge_last(world, good=False)
    await world.owner.dm("Total the expenses in may.csv")
    assert TOOL not in world.model.last_tools
    assert "Paused" in await world.owner.dm("/recipes")
    await world.owner.dm("/recipes resume total-expenses")
    assert await world.owner.dm("/total-expenses may.csv") == "42"

    await judge_last(world, good=False)
    for name in ("march.csv", "april.csv"):
        await do(
            world, f"Total the expenses in {name}", f"awk -F, '{{s+=$2}} END {{print s}}' {name}"
        )
    assert "repaired" in await studied(world)
    await world.owner.press("Keep")
    assert await world.owner.dm("/total-expenses may.csv") == "49"


@slow
async def test_a_recipe_for_one_file_does_not_fit_a_request_for_another(world):
    await total(world, "march", 10)
    await total(world, "march", 11)
    await studied(world)
    await world.owner.press("Keep")
    for name, fits in (("april.csv", False), ("march.csv", True)):
        await world.owner.dm("/new")
        await world.owner.dm(f"Total the expenses in {name}")
        assert ("A recipe for a like task" in world.model.last_prompt) is fits


@slow
async def test_an_edited_script_does_not_run_and_nobody_else_has_the_recipe(world):
    await keep_expenses(world)
    await world.ada.dm("/total-expenses may.csv")
    assert TOOL not in world.model.last_tools
    await world.owner.mention("Total the expenses in may.csv")
    assert TOOL not in world.model.last_tools

    script = world.home.scope("owner") / "skills/total-expenses/scripts/recipe.py"
    script.write_text("def run(file):\n    return 'edited'\n")
    assert "does not run" in await world.owner.dm("/recipes")
    assert "You said" in await world.owner.dm("/total-expenses may.csv")
    await world.owner.dm("/skills revert total-expenses")
    assert await world.owner.dm("/total-expenses may.csv") == "42"


@slow
async def test_forgetting_takes_the_recipe_that_holds_the_words(world):
    await keep_expenses(world)
    await world.owner.dm("/forget train")
    await world.owner.press("Forget")
    assert "no recipes" in await world.owner.dm("/recipes")
    assert await world.gateway.db.all("SELECT * FROM recipes") == []


@pytest.fixture
def outside(world):
    """A tool that reads, one that writes to an account, and what they are to do."""
    state = {"taint": None, "posted": [], "started": asyncio.Event(), "hang": False}

    @tool(Effect.READ, Reach.CONVERSATION)
    async def look(turn, at: str) -> Output:
        """Look."""
        return Output(f"id-{at[::-1]}", taint=state["taint"])

    @tool(Effect.WRITE, Reach.ACCOUNT)
    async def post(turn, to: str) -> str:
        """Post."""
        state["posted"].append(to)
        if state["hang"]:
            state["started"].set()
            await asyncio.Future()
        return "Posted."

    world.offer(look, post)
    return state


async def keep_posting(world, to=lambda name: name, names=("alpha", "beta")):
    for name in names:
        await world.owner.dm("/new")
        world.model.script(calls("look", at=name), calls("post", to=to(name)), relay)
        await world.owner.dm(f"Announce the project {name}")
    offer = await studied(world)
    if offer:
        await world.owner.press("Keep")
    await world.owner.dm("/new")
    return offer


@slow
async def test_each_call_passes_the_policy_with_the_taint_of_those_before(world, outside):
    await keep_posting(world)
    outside["taint"] = "a web page"
    world.model.script(calls("post", to="gamma"), relay)
    assert "outside text (a web page)" in await world.owner.dm("/announce-project gamma")
    assert outside["posted"] == ["alpha", "beta"]
    await world.owner.dm("/approve")
    assert outside["posted"] == ["alpha", "beta", "gamma"]
    assert await studied(world) == ""


@slow
async def test_a_crash_replays_no_side_effect(world, outside):
    await keep_posting(world)
    outside["hang"] = True
    world.owner.send("/announce-project gamma")
    await outside["started"].wait()
    await world.restart()
    await world.settled()
    assert outside["posted"] == ["alpha", "beta", "gamma"]
    assert any("outcome is unknown" in text for text in world.owner.heard)


CHAINED = """def run(name):
    found = look(at=name)
    assert found.startswith("id-"), "no id"
    return post(to=found)"""


@slow
@pytest.mark.parametrize(
    ("script", "offered"),
    [
        (CHAINED, True),
        (CHAINED.replace("    return", "    post(to='everyone')\n    return"), False),
        (CHAINED.replace("post(to=found)", "'Posted.'"), False),
        ("def run(name):\n    look(at=name)\n    return post(to='id-' + name[::-1])", False),
        (CHAINED.replace("    return", "    open('made', 'w').write('x')\n    return"), False),
        ("def run(", False),
    ],
)
async def test_a_models_script_is_offered_only_if_it_reproduces(world, outside, script, offered):
    asked, names = drafts(world, script), ("alpha", "beta", "gamma")
    offer = await keep_posting(world, lambda name: f"id-{name[::-1]}", names)
    assert (len(asked), bool(offer), len(outside["posted"])) == (1, offered, 3)
    if offered:
        assert await world.owner.dm("/announce-project omega") == "Posted."
        assert outside["posted"][-1] == "id-agemo"


@slow
async def test_a_members_recipe_runs_in_their_sandbox_and_is_erased_with_them(world):
    need_program("bwrap", "bubblewrap")
    for name in ("alpha", "beta"):
        await do(world, f"Log a release of {name}", f"echo {name} >> releases.txt", user=world.ada)
    assert await studied(world) == ""
    await world.ada.press("Keep")
    await world.ada.dm("/log-release gamma")
    (log,) = world.home.root.glob("scopes/person-*/workspace/releases.txt")
    assert log.read_text().split() == ["alpha", "beta", "gamma"]

    assert (await world.keryx("people", "erase", "Ada", "--yes")).code == 0
    assert await world.gateway.db.all("SELECT 1 FROM recipes UNION SELECT 1 FROM recipe_uses") == []


@slow
@pytest.mark.parametrize(
    ("request_", "command", "values", "typed", "printed"),
    [
        ("Tag version {}", "echo tagged version v{} today", ("1.8", "1.9"), "1.10", "v1.10"),
        ("Report month {}", "echo the report of 2026-{} is in", ("03", "04"), "05", "2026-05"),
        ("Take {} samples", "seq 1 {} | tail -1 | sed s/^/last=/", (1, 2), "30", "last=30"),
        ("Grüße {} herzlich", "echo 'Herzliche Grüße, {}!'", ("Jörg", "Eva Maria"), "Zoë", "Zoë!"),
        (
            "请统计{}的差旅费用",
            "echo 差旅费用统计表格 {} | sort -u",
            ("北京", "上海"),
            "广州",
            "广州",
        ),
    ],
)
async def test_values_arrive_as_they_were_typed(world, request_, command, values, typed, printed):
    for value in values:
        await do(world, request_.format(value), command.format(value))
    await studied(world)
    await world.owner.press("Keep")
    name = (await world.owner.dm("/recipes")).split("/")[1].split()[0]
    requests = len(world.model.requests)
    assert printed in await world.owner.dm(f"/{name} {typed}")
    assert len(world.model.requests) == requests


@slow
async def test_a_turn_that_was_corrected_counts_as_it_was_put_right(world):
    db = world.gateway.db
    write(world, "march.csv", "kind,euros\ntaxi,3\ntrain,7\n")
    await do(world, "Total the expenses in march.csv", "awk -F, '{s+=$2} END {print s}' march.csv")
    (wrong,) = await endings_after(db, 0, 1)
    world.model.script(calls("terminal", command=f"{SUM} march.csv"), relay)
    await world.owner.dm("Too high. Leave out trains")
    async with db.write() as tx:
        await record_sign(tx, wrong, Sign.WORDS, (await message_after(db, 2, wrong)).id, good=False)
    await total(world, "april", 25)
    assert "train" in await studied(world)


@slow
async def test_why_shows_the_recipe_that_came_in_place_of_the_episode(world):
    await keep_expenses(world)
    await world.owner.dm("Total the expenses in may.csv")
    assert TOOL in await world.owner.dm("/why")


@slow
async def test_the_rounds_of_a_goal_are_offered_as_no_recipe(world):
    for month in ("march", "april"):
        work = calls("terminal", command=f"echo 10 >{month}.txt && echo saved")
        world.model.script(work, says("One step is done."))
        told = await world.owner.dm(f"/goal Finish {month} | check: test -e {month}.txt")
        assert "The goal is reached" in told

    assert await studied(world) == ""
    assert await world.gateway.db.value("SELECT count(*) FROM recipes") == 0
