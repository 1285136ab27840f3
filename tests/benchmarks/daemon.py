"""A real daemon's start, memory and time for a turn, on the Telegram fake with an instant model.

python -m tests.benchmarks.daemon                 an everyday home
python -m tests.benchmarks.daemon growth          that, beside one of ten times the size
python -m tests.benchmarks.daemon soak [TURNS]    whether anything grows with use
python -m tests.benchmarks.daemon flood           one person's reply time while another floods
"""

import asyncio
import contextlib
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from agent_core.loop.opening import open_core
from gateway.control import ask_daemon
from gateway.features.cron.store import save_job
from memory.scopes import OWNER_SCOPE
from tests.agent_core.skills import skills_folder, write_skill
from tests.benchmarks.many_jobs import reminder
from tests.benchmarks.recall_speed import fill
from tests.fakes.model import FakeModel, says
from tests.fakes.telegram import FakeTelegram
from tests.world import OWNER, World, kill

STARTS, TURNS, FLOOD_A_SECOND = 7, 40, 30
USUAL = {"messages": 100_000, "turns": 200, "skills": 50, "people": 100, "jobs": 1000}
_JOURNAL_OF_PASSAGES = """
INSERT INTO entries (id, conversation, at, kind, version, scope, trusted, body)
SELECT entry, id >> 26, at, iif(role = 'user', 'message', 'answer'), 1, 'owner', 1,
    json_object('text', text) FROM passages"""
_ALL_REFLECTED_ON = "REPLACE INTO cursors SELECT 'reflection', max(id) FROM entries"


class TimedModel(FakeModel):
    seconds = 0.0
    """Spent on requests that had arrived whole. It parses and checks all of each."""

    async def _complete(self, request):
        await request.read()
        start = time.perf_counter()
        try:
            return await super()._complete(request)
        finally:
            self.seconds += time.perf_counter() - start


@contextlib.asynccontextmanager
async def bench():
    with tempfile.TemporaryDirectory() as root:
        async with FakeTelegram() as telegram, TimedModel() as model:
            world = World(Path(root), telegram, model)
            world.environ["KERYX_USAGE_DAILY_DOLLARS"] = "300"  # All its turns fall on one day.
            model.side = says("They exchanged numbered greetings.")
            try:
                yield world
            finally:
                await world.close()


async def exchange(world, users, text):
    """The seconds until all have an answer. The fakes keep nothing, so that they stay fast."""
    telegram, start = world.telegram, time.perf_counter()
    for record in (telegram.sent, telegram.calls, world.model.requests, world.model.side_requests):
        record.clear()
    for user in users:
        telegram.write(user, text)
    async with asyncio.timeout(300):
        while len(telegram.sent) < len(users):
            await asyncio.sleep(0.001)
    seconds = time.perf_counter() - start
    assert text.startswith("/") or world.model.requests, f"No turn: {telegram.sent[0].text}"
    return seconds


def admit(world, people):
    users = range(1000, 1000 + people)
    world.environ["TELEGRAM_ALLOWED_USERS"] = ",".join(map(str, users))
    return users


async def populate(world, messages, turns, skills, people, jobs):
    for n in range(skills):
        write_skill(skills_folder(world), f"task-{n}", f"Use when doing chore {n}. " * 9)
    async with open_core(world.config) as core, core.db.write() as tx:
        job = reminder("every 2 days")
        for n in range(jobs):
            await save_job(tx, replace(job, next_run=job.next_run + n))
    fill(world.home.database, OWNER_SCOPE, messages)
    with contextlib.closing(sqlite3.connect(world.home.database)) as db, db:
        db.execute(_JOURNAL_OF_PASSAGES)
        db.execute(_ALL_REFLECTED_ON)
    users = admit(world, people)
    daemon = await world.daemon()
    await exchange(world, users, "Hello")
    for n in range(turns):
        await exchange(world, [OWNER], f"Greeting {n}")
    await kill(daemon, signal.SIGTERM)


async def measure(world, figures):
    with (world.root / "daemon.log").open("a") as log:
        starting = asyncio.create_task(exchange(world, [OWNER], "Hello"))
        daemon = await world.spawn("gateway", "run", stdout=log, stderr=log)
        figures["Start to first reply, ms"].append(1000 * await starting)
    process = psutil.Process(daemon.pid)
    await asyncio.sleep(2)
    figures["Idle memory, MB"].append(process.memory_info().rss / 2**20)
    before = sum(process.cpu_times()[:2])
    for n in range(TURNS):
        world.model.seconds = 0
        reply = await exchange(world, [OWNER], f"Number {n}")
        figures["Reply, ms"].append(1000 * reply)
        figures["Reply less the model, ms"].append(1000 * (reply - world.model.seconds))
        await asyncio.sleep(0.05)  # Or Telegram's rate limit would be what is measured.
    figures["CPU a turn, ms"].append(1000 * (sum(process.cpu_times()[:2]) - before) / TURNS)
    await kill(daemon, signal.SIGTERM)


async def compare(*factors):
    async with contextlib.AsyncExitStack() as stack:
        worlds = {await stack.enter_async_context(bench()): defaultdict(list) for _ in factors}
        for world, factor in zip(worlds, factors, strict=True):
            await populate(world, **{key: size * factor for key, size in USUAL.items()})
        for _ in range(STARTS):  # In turn, so that other load falls on each alike.
            for world, figures in worlds.items():
                await measure(world, figures)
    for name in figures:
        medians = [statistics.median(each[name]) for each in worlds.values()]
        ratios = (f"{larger / medians[0]:6.2f}x" for larger in medians[1:])
        print(f"{name:26}", *(f"{median:8.1f}" for median in medians), *ratios)


async def soak(turns=20_000):
    async with bench() as world:
        users, rounds = admit(world, 20), int(turns) // 20
        process = psutil.Process((await world.daemon()).pid)
        for n in range(1, rounds + 1):
            await exchange(world, users, "/new" if n % 50 == 0 else f"Number {n}")
            if n * 20 == 1000 or n % (rounds // 10) == 0:
                await asyncio.sleep(1)
                status = await ask_daemon(world.home, "status")
                wal = Path(f"{world.home.database}-wal").stat().st_size
                print(
                    f"{n * 20:,} turns: {process.memory_info().rss / 2**20:.1f} MB, "
                    f"{status['objects']:,} objects, {status['tasks']} tasks, "
                    f"{process.num_fds()} descriptors, WAL {wal / 2**20:.1f} MB",
                    flush=True,
                )


async def flood():
    async with bench() as world:
        await world.daemon()

        async def keep_writing(text):
            while text:
                world.ada.send(text)
                await asyncio.sleep(1 / FLOOD_A_SECOND)

        for label, text in {"quiet": "", "words": "Again and again", "commands": "/status"}.items():
            flooding, times = asyncio.create_task(keep_writing(text)), []
            for n in range(1, TURNS + 1):
                await asyncio.sleep(0.35)
                start, heard = time.perf_counter(), len(world.ben.heard)
                world.ben.send(f"Number {n}")
                while len(world.ben.heard) == heard:
                    await asyncio.sleep(0.001)
                times.append(1000 * (time.perf_counter() - start))
                world.model.requests.clear()
            flooding.cancel()
            print(f"{label}: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms")


if __name__ == "__main__":
    mode, *more = sys.argv[1:] or ["usual"]
    modes = {"usual": partial(compare, 1), "growth": partial(compare, 1, 10)}
    asyncio.run((modes | {"soak": soak, "flood": flood})[mode](*more))
