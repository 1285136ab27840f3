"""Kills a real daemon at random under mixed traffic and other faults, then checks its promises.

python -m tests.faults.campaign [--kills 500] [--seed 1] [--acknowledge-early] [--keep FOLDER]

The seed fixes the faults and the tasks, but not how they interleave.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import re
import resource
import signal
import sqlite3
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from gateway.outbound.splitting import REPEAT_MARK
from tests.connectors.harness import Trouble
from tests.connectors.test_discord import DIRECT, DiscordHarness
from tests.connectors.test_mattermost import OWNER as ON_MATTERMOST
from tests.connectors.test_mattermost import MattermostHarness
from tests.fakes.discord import FakeDiscord
from tests.fakes.mattermost import FakeMattermost
from tests.fakes.model import FakeModel
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.faults.errands import EVERYONES, OWNERS
from tests.faults.people import OFFER, Chat, Person, unmarked
from tests.faults.traffic import TASK, act, reflect
from tests.world import ADA, BEN, OWNER, World, kill

_UNFINISHED = """SELECT count(*) FROM (SELECT 1 FROM jobs WHERE next_run IS NOT NULL
    UNION SELECT 1 FROM job_runs WHERE ended_at IS NULL
    UNION SELECT 1 FROM goals
    UNION SELECT 1 FROM inbox WHERE body IS NOT NULL
    UNION SELECT 1 FROM outbox WHERE state = 'waiting'
    UNION SELECT 1 FROM conversations WHERE turn_open
    UNION SELECT 1 FROM entries WHERE kind = 'turn_ended'
        AND id > (SELECT value + 0 FROM cursors WHERE name = 'reflection'))"""


class Campaign:
    def __init__(self, world, discord, mattermost, seed):
        self.world, self.draw, self.seed = world, random.Random(seed), seed
        self.discord, self.faults = discord, Counter()
        self.clock_file = world.root / "clock"
        self.clock_file.write_bytes(struct.pack("d", 0))
        world.environ |= discord.environ | mattermost.fake.environ
        world.environ |= {
            "MATTERMOST_ALLOWED_USERS": ON_MATTERMOST,
            "KERYX_LEARNING_DELAY_SECONDS": "0.2",
        }
        world.environ |= {
            "CLOCK_FILE": str(self.clock_file),
            "KERYX_LEARNING_DAILY_TOKENS": "1" * 12,
            "KERYX_USAGE_DAILY_DOLLARS": "9000",  # Months of tasks fall on one day.
            "KERYX_USAGE_PERSON_DAILY_DOLLARS": "9000",
        }
        weather = random.Random(seed)
        world.model.default, world.model.side = lambda request: act(request, weather), reflect
        on_discord = _on(discord, lambda: [m["content"] for m in discord.fake.said(DIRECT)])
        on_mattermost = _on(mattermost, lambda: [p["message"] for p in mattermost.answers(False)])
        self.people = [
            self._person(OWNER, [self._on_telegram(world.owner), on_discord], OWNERS),
            self._person(ADA, [self._on_telegram(world.ada)]),
            self._person(BEN, [self._on_telegram(world.ben)]),
            self._person(ON_MATTERMOST, [on_mattermost]),
        ]
        self.chats = [chat for person in self.people for chat in person.chats]
        self.harnesses, self.next_daemon = (discord, mattermost), None

    def _person(self, user, chats, errands=EVERYONES):
        return Person(user, chats, errands, self.world.home, self.query)

    def _on_telegram(self, user):
        async def write(text):
            user.send(text)

        return Chat(write, lambda: user.heard)

    def query(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self.world.home.database, timeout=30)) as db:
            return db.execute(sql, values).fetchall()

    async def run(self, kills, patience):
        daemon, enough, numbers = await self._start(), asyncio.Event(), itertools.count(1)
        for chat in self.chats:  # What was written before a bot's first start is not its to answer.
            while not chat.texts():
                await chat.write("/whoami")
                await asyncio.sleep(1)
        asking = [
            asyncio.create_task(
                person.keep_asking(random.Random(f"{self.seed}:{n}"), numbers, enough)
            )
            for n, person in enumerate(self.people)
        ]
        early = False
        for _ in range(kills):
            fault = await self._harass(daemon, longest_pause=0.2 if early else 1.2)
            # One that is still starting stops on a full disk, and says so.
            assert daemon.returncode is None or fault == "full disk", "The daemon ended by itself."
            await kill(daemon)
            daemon = await self._start(early=(early := self.draw.random() < 0.1))
        enough.set()
        self._move_clock(3600)
        await asyncio.wait(asking, timeout=patience)
        with contextlib.suppress(TimeoutError):
            await until(self._at_rest, patience)
        for task in asking:
            task.result() if task.done() else task.cancel()
        await kill(daemon, signal.SIGTERM)

    async def _at_rest(self):
        await asyncio.sleep(0.2)
        return self.query(_UNFINISHED) == [(0,)]

    async def _start(self, *, early=False):
        """`early` returns while it is still starting."""
        world = self.world
        for record in (world.telegram.calls, world.model.requests, world.model.side_requests):
            record.clear()  # Or they would fill gigabytes.
        daemon = self.next_daemon or await self._ready_daemon()
        daemon.stdin.write(b"\n")
        self.next_daemon = await self._ready_daemon()
        await until(lambda: early or world.telegram.called("getUpdates"), 120)
        return daemon

    async def _ready_daemon(self):
        program = [sys.executable, "-P", Path(__file__).with_name("daemon.py")]
        output = asyncio.subprocess.DEVNULL
        return await self.world.spawn(program=program, stdout=output, stderr=output)

    async def _harass(self, daemon, longest_pause):
        draw, telegram, process = self.draw, self.world.telegram, psutil.Process(daemon.pid)
        fault = draw.choice(["429", "dropped", "lost answer", "full disk", "clock jump", "none"])
        self.faults[fault] += 1
        await asyncio.sleep(draw.uniform(0, longest_pause))
        if fault == "429":
            telegram.fail("sendMessage", 429, retry_after=1)
        elif fault == "dropped":
            telegram.fail(draw.choice(["getUpdates", "sendMessage"]), 0)
        elif fault == "lost answer":
            telegram.fail("sendMessage", 0, lands=True)
            draw.choice(self.harnesses).trouble(Trouble.LOST_ANSWER)
        elif fault == "clock jump":
            self._move_clock(draw.uniform(-600, 600))
        elif fault == "full disk":
            process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            await asyncio.sleep(draw.uniform(0, 0.4))
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        await asyncio.sleep(draw.uniform(0, longest_pause))
        return fault

    def _move_clock(self, offset):
        with self.clock_file.open("r+b") as file:
            file.write(struct.pack("d", offset))

    def broken_promises(self):
        files = [self.world.root / "effects", *self.world.home.root.glob("scopes/*/*/effects")]
        effects = Counter(w for file in files if file.exists() for w in file.read_text().split())
        effects.update(text.split()[-1] for (text,) in self.query("SELECT text FROM notes"))
        yield from (f"{task} took effect {n} times" for task, n in effects.items() if n > 1)
        for person in self.people:
            yield from person.broken
            if person.waiting_for:
                last = [chat.texts()[-1] for chat in person.chats]
                yield f"The answer to {person.waiting_for!r} was lost. The last words: {last}"
            for chat in person.chats:
                for task in chat.tasks:
                    yield from _broken_for(task, chat, effects)
                yield from (f"{task} was misdelivered" for task in _strays(chat, person))
        if self.query("PRAGMA integrity_check") != [("ok",)]:
            yield "The database is damaged"
        if self.query(_UNFINISHED) != [(0,)]:
            yield "Work is left unfinished"

    def summary(self):
        tasks = Counter(TASK.match(task)[1] for chat in self.chats for task in chat.tasks)
        marked = sum(len(chat.about(REPEAT_MARK.strip())) for chat in self.chats)
        failed = sum(person.failed_turns() for person in self.people)
        ((recipes,),) = self.query("SELECT count(*) FROM recipe_uses WHERE state != 'source'")
        return (
            f"{tasks.total()} tasks {dict(tasks)}, faults {dict(self.faults)}, "
            f"{marked} messages marked as repeats, {failed} failed turns taken up, "
            f"{recipes} runs of a recipe"
        )


def _on(harness, sent):
    """The texts are asked for many times a second, so they are not rendered."""
    return Chat(harness.write, lambda: [text.replace("\\", "") for text in sent()])


def _strays(chat, person):
    """A person's notes and recipes are theirs, on whichever platform they wrote last."""
    theirs = {task for each in person.chats for task in each.tasks}
    for text in chat.texts():
        named = {found[0].replace("errand", "helper") for found in TASK.finditer(text)}
        strays = named - (theirs if OFFER in text else set(chat.tasks))
        yield from (task for task in strays if "taste" not in task)


def _broken_for(task, chat, effects):
    kind = TASK.match(task)[1]
    answers = chat.about("The goal is reached" if kind == "goal" else "Done", task)
    rings = chat.about("Ring", task)
    changes = [_reports(chat, f"{word} {task}") for word in ("Once", "Twice") if kind == "watch"]
    if not answers:
        yield f"{task} was lost"
    if any(unmarked(texts) > 1 for texts in (answers, rings, *changes)):
        yield f"{task} was repeated with no mark"
    written = any("written" in answer for answer in answers)
    if kind == "watch":
        took_effect = all(changes)
    elif kind == "goal":
        written, took_effect = bool(answers), sum(e.startswith(task) for e in effects) >= 2
    else:  # An edit and a setting were checked at the time.
        effect = effects[task.replace("helper", "errand")]
        took_effect = rings or effect or kind in ("edit", "setting")
    if (written or kind == "taste") and not took_effect:
        yield f"{task} never took effect"


def _reports(chat, line):
    return [text for text in chat.texts() if re.search(rf"^(\+|New:) .*{line}", text, re.MULTILINE)]


async def campaign(root, kills, seed, *, acknowledge_early=False, patience=120):
    async with (
        FakeTelegram() as telegram,
        FakeModel() as model,
        FakeDiscord() as discord,
        FakeMattermost() as mattermost,
    ):
        world = World(root, telegram, model)
        world.environ["ACKNOWLEDGE_EARLY"] = "1" * acknowledge_early
        run = Campaign(world, DiscordHarness(discord), MattermostHarness(mattermost), seed)
        try:
            await run.run(kills, patience)
        finally:
            await world.close()
        print(run.summary())
        return list(run.broken_promises())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--acknowledge-early", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder for the home and its log")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, early = args.keep or Path(scratch), args.acknowledge_early
        broken = asyncio.run(campaign(root, args.kills, args.seed, acknowledge_early=early))
    print("\n".join(broken) or "Every promise was kept.")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
