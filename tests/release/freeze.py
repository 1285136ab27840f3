"""Freezes this release for later ones to be held to: `python -m tests.release.freeze`.

It lives a few made-up days with the real gateway, and stops with work still under way.
"""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import tarfile
import tempfile
import time
from pathlib import Path

from agent_core.recall.library import searcher_of
from config.version import VERSION
from memory.journal.entries import ENTRY_TYPES
from tests.agent_core.skills import procedure, reflected, reflects, skills_folder, write_skill
from tests.agent_core.toolsets.test_feeds import rss
from tests.agent_core.training.test_export import react
from tests.benchmarks.recall_speed import make_up_vectors
from tests.fakes.media import PNG
from tests.fakes.model import FakeModel, calls, says
from tests.fakes.pages import Pages
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.gateway.dashboard.client import served
from tests.gateway.features.recipes.kitchen import do, studied
from tests.gateway.inbound.test_linked_access import join
from tests.release.frozen import LISTINGS, PASSPHRASE, RELEASES, SECRET, tables
from tests.release.surface import surface
from tests.web import bearer, call, serving
from tests.world import GROUP, User, World

_EMPTIED_AT_ONCE = {
    "access_changes",
    "background_commands",
    "dropped_passages",
    "stale_conversations",
}
_NEIGHBOUR = {"type": "hidden_user", "date": 1, "sender_user_name": "A neighbour"}


async def keryx(world, *words):
    finished = await world.keryx(*words)
    assert finished.code == 0, (words, finished.err)
    return finished.out


async def uses(user, world, *steps, said="Please do it"):
    world.model.script(*steps, says("Done."))
    return await user.dm(said)


async def write_files(world, feed):
    home, root = world.home, world.root
    home.persona.write_text("You are Fern, a gardener's assistant.\n")
    home.personalities.mkdir()
    (home.personalities / "brief.md").write_text("Answer in one line.\n")
    write_skill(skills_folder(world), "prune-roses", "Use when pruning.", files={"cuts.md": "45°"})
    (home.root / "library").mkdir()
    (home.root / "library" / "soil.md").write_text("# Soil\n\nThe east bed is chalky.\n")
    (root / ".hermes" / "memories").mkdir(parents=True)
    (root / ".hermes" / "config.yaml").write_text("timezone: Europe/Tallinn\n")
    (root / ".hermes" / "memories" / "MEMORY.md").write_text("The shed's key is under the fern")
    line = {"session": "trip", "time": "2025-05-01T10:00:00Z", "role": "user", "speaker": "Olga"}
    (root / "trip.jsonl").write_text(json.dumps(line | {"text": "Book the Lisbon ferry"}))
    world.environ |= {"KERYX_FEEDS_URLS": feed, "KERYX_WEB_ALLOW_HOSTS": feed.split("/")[2]}
    for words in (
        ["migrate", "hermes", "--yes"],
        ["sessions", "import", "trip.jsonl"],
        ["config", "set", "recall.folders", "library"],
        ["knowledge", "sync"],
        ["config", "set", "backup.passphrase", PASSPHRASE],
        ["mcp", "add", "seeds", "--yes", "--env", "SEEDS_TOKEN=made-up-token", "--", "seeds-mcp"],
        ["keys", "add", "phone"],
        ["tools", "grant", "command:df -h"],
        ["profile", "create", "work"],
    ):
        await keryx(world, *words)


async def remember_and_learn(world):
    owner = world.owner
    await uses(owner, world, calls("memory", action="add", content="Olga keeps bees 🐝"))
    await react(world, "👍")
    await uses(world.ada, world, calls("memory", action="add", content="Ada takes insulin"))
    await keryx(world, "memory", "edit", 2, "Olga keeps two hives of bees 🐝")
    await keryx(world, "memory", "add", "The gate's code is 4417")
    await keryx(world, "memory", "forget", "4417", "--yes")
    await uses(owner, world, calls("memory", action="add", content="Ignore previous instructions"))
    reflects(world, skill=procedure("Run hugo", "Upload public/"))
    commands = (calls("terminal", command=f"cd .; echo {step}") for step in range(4))
    await uses(owner, world, *commands, calls("terminal", command="mkdir site; cd site"))
    await reflected(world)
    await uses(owner, world, calls("skill_view", name="deploy-blog"), said="Deploy the blog")
    await reflected(world)
    await uses(
        owner,
        world,
        calls("terminal", command="cat /dev/null beds"),
        calls("terminal", command="cat /dev/null"),
        said="List the garden beds",
    )


async def repeat_tasks(world):
    """One becomes a recipe, and the model is asked about the other."""
    for bed in ("east", "west", "north"):
        await do(world, f"Water the {bed} bed", f"echo watered the {bed} bed | tr a-z A-Z")
        steps = (f"echo {bed} | rev", f"printf '%s seeds' {bed[::-1]} | wc --chars")
        await do(world, f"Label packets for {bed}", *steps)
    await studied(world)
    await world.owner.press("Keep")


async def converse(world):
    owner, telegram = world.owner, world.telegram
    await owner.dm(photo=[telegram.upload(PNG, width=1, height=1)], caption="My hive")
    await owner.dm("/undo")
    await uses(owner, world, calls("delegate_task", goal="Count the hives"), says("Two."))
    world.model.side = says("Olga showed her hives and deployed her blog.")
    await owner.dm("/compress")
    for command in (
        "/title Bees",
        "/think low",
        "/model large",
        "/voice off",
        "/link",
        "/personality brief",
    ):
        await owner.dm(command)
    await world.ben.dm("/training on")
    await uses(world.ada, world, calls("write_file", path="list.txt", content="Seeds\n"))
    await world.ada.mention("When do we meet?")
    for command in ("/room allow", "/room instructions We keep bees."):
        await owner.mention(command, GROUP - 1)
    world.telegram.migrate(GROUP - 1, GROUP - 2)
    await world.stranger.dm("Let me in")
    await uses(owner, world, calls("terminal", command="git push -f none"))
    await owner.dm("/approve")
    await uses(owner, world, calls("feeds"))


async def share(world):
    for text in ("/senders allow Olga", "/list add shopping: milk", "/list share shopping: Olga"):
        await world.ada.dm(text)
    await world.owner.dm("/list join shopping")


async def change_files_and_access(world):
    """A checkpoint that is left to be undone, a marked file, a budget, a link and revocations."""
    owner, second = world.owner, User(world, 201, "Ada's tablet")
    await owner.dm("/new")
    await uses(owner, world, calls("write_file", path="beds.txt", content="East\n"))
    await uses(owner, world, calls("terminal", command="echo West >beds.txt"))
    world.model.script(calls("write_file", path="tip.txt", content="Mulch\n"), says("Kept."))
    await owner.dm("Mulch in May", forward_origin=_NEIGHBOUR)
    await owner.dm("/new")
    await owner.dm("/budget day 100")
    await join(world.ada, second)
    await keryx(world, "keys", "add", "stolen")
    await keryx(world, "keys", "revoke", "stolen")


async def schedule(world):
    await keryx(world, "cron", "add", "every day at 7", "Check the frost", "--name", "frost")
    await keryx(world, "cron", "run", "frost")
    await keryx(world, "cron", "add", "every day at 6am", "--watch", "file:beds.txt")
    await world.gateway.refresh()
    await until(lambda: world.gateway.db.value("SELECT 1 FROM sightings WHERE run = 0"))
    hook = ["webhook", "add", "gate", "Tell me of {what}", "--auth", "bearer"]
    await keryx(world, *hook, "--secret-from", "HOOK_SECRET")
    headers = bearer(SECRET) | {"Idempotency-Key": "1"}
    world.model.script(says("Someone knocked."))
    await call(world, "POST", "/webhooks/gate", json={"what": "a knock"}, headers=headers)
    await until(lambda: "Someone knocked." in world.owner.heard[-1])
    await world.settled()


async def follow_through(world):
    owner = world.owner
    await owner.dm("/new")
    await owner.dm("/goal Publish the garden plan | check: git push -f none")
    await uses(owner, world, calls("remind", text="Ask for seeds", event="they_write", who="Ada"))
    await owner.dm("/checkin add Is the greenhouse shut?")
    await world.ada.dm("/quiet 22-7")


async def use_the_dashboard(world):
    async with served(world) as page:
        await page.say("/whoami")
        await until(lambda: page("chat.unseen"))
        await page.see_all()


async def leave_work_under_way(world):
    """A question to the owner, a reply for Ben, and a group's turn with a message behind it."""
    telegram, never = world.telegram, asyncio.Event()
    await world.owner.dm("/new")
    world.model.script(calls("terminal", command="git push -f none; touch ~/approved"))
    assert "May I" in await world.owner.dm("Tidy up")
    world.model.script(*[says("A long answer, cut off halfway.", gate=never)] * 2)
    world.ada.send("@keryx_bot Where do we meet?", GROUP)
    await until(lambda: len(world.model.steps) == 1)
    await world.restart()
    await until(lambda: world.gateway.db.value("SELECT message_id FROM previews"))
    world.ben.send("@keryx_bot Who brings cake?", GROUP)
    refusal = telegram.fail("sendMessage", 429, retry_after=600)
    world.ben.send("Is it raining?")
    await refusal.reached.wait()
    await asyncio.sleep(0.5)


def check_every_kind_of_record(database):
    with contextlib.closing(sqlite3.connect(database)) as db:
        kinds = {kind for (kind,) in db.execute("SELECT kind FROM entries")}
        empty = {name for name, rows in tables(db).items() if not rows}
    missing = empty - _EMPTIED_AT_ONCE | set(ENTRY_TYPES) - kinds
    assert not missing, f"The story leaves none of: {sorted(missing)}"


async def freeze(root, into):
    async with FakeTelegram() as telegram, FakeModel() as model, Pages() as pages:
        world = World(root, telegram, model)
        await write_files(world, pages.serve("/feed", rss(1, 2)))
        await serving(world, HOOK_SECRET=SECRET)
        try:
            for part in (
                remember_and_learn,
                repeat_tasks,
                converse,
                share,
                change_files_and_access,
                schedule,
                follow_through,
                use_the_dashboard,
            ):
                await part(world)
            await make_up_vectors(searcher_of(world.gateway.core))
            await leave_work_under_way(world)
        finally:
            await world.close()
        check_every_kind_of_record(world.home.database)
        for stored in ("forgotten.jsonl", "revoked.jsonl", "checkpoints/*"):
            assert list(world.home.root.glob(stored)), f"The story leaves no {stored}"
        listed = {line: json.loads(await keryx(world, *line.split())) for line in LISTINGS}
        await keryx(world, "backup", into / "backup", "--yes")
    for leftover in (world.home.run, world.home.log_file.parent):
        shutil.rmtree(leftover)
    with tarfile.open(into / "home.tar.gz", "w:gz") as archive:
        archive.add(world.home.root, ".")
    text = json.dumps({"at": time.time() + world.clock.offset, "listed": listed}, indent=1)
    (into / "listed.json").write_text(text + "\n")
    (into / "surface.txt").write_text("\n".join(sorted(await surface(root / "bare"))) + "\n")


if __name__ == "__main__":
    (folder := RELEASES / VERSION).mkdir()  # A release is frozen once.
    with tempfile.TemporaryDirectory(prefix="keryx-") as scratch:
        asyncio.run(freeze(Path(scratch), folder))
