"""What 10,000 waiting jobs cost a real daemon, and how late a due one is.

python -m tests.benchmarks.many_jobs
"""

import asyncio
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from agent_core.loop.opening import open_core
from gateway.control import tell_daemon
from gateway.features.cron.jobs import Job, Options
from gateway.features.cron.phrases import parse_schedule
from gateway.features.cron.store import save_job
from tests.fakes.model import FakeModel
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.world import World

JOBS, IDLE_SECONDS, TRIALS = 10_000, 20, 10


def reminder(when):
    now = time.time()
    schedule = parse_schedule(when, "UTC", now)
    return Job("tea", 1, "owner", "Tea", schedule, Options(verbatim=True)).planned(now)


async def measure(world):
    process = psutil.Process((await world.daemon()).pid)
    world.owner.send("/sethome")
    await until(lambda: world.owner.heard)

    async def idle(label):
        await asyncio.sleep(3)
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(IDLE_SECONDS)
        used, memory = sum(process.cpu_times()[:2]) - before, process.memory_info().rss / 2**20
        print(f"{label}: {used:.2f} CPU-seconds in {IDLE_SECONDS} s, {memory:.0f} MiB")

    await idle("No jobs")
    async with open_core(world.config) as core:
        job = reminder("every 2 days")
        async with core.db.write() as tx:
            for number in range(JOBS):
                await save_job(tx, replace(job, next_run=job.next_run + number))
        await tell_daemon(world.home)
        await idle(f"{JOBS:,} jobs")
        async with core.db.write() as tx:
            for number in range(TRIALS):
                await save_job(tx, reminder(f"in {number + 3} seconds"))
        await tell_daemon(world.home)
        await until(lambda: len(world.owner.heard) > TRIALS)
        late = [
            1000 * row[0] for row in await core.db.all("SELECT started_at - due_at FROM job_runs")
        ]
    print(f"Due to started: median {statistics.median(late):.0f} ms, worst {max(late):.0f} ms")


async def main():
    with tempfile.TemporaryDirectory() as root:
        async with FakeTelegram() as telegram, FakeModel() as model:
            world = World(Path(root), telegram, model)
            try:
                await measure(world)
            finally:
                await world.close()


if __name__ == "__main__":
    asyncio.run(main())
