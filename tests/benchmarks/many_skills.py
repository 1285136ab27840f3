"""What 500 skills add to a real daemon's start and to its fixed prompt.

python -m tests.benchmarks.many_skills
"""

import asyncio
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.agent_core.skills import fixed_prompt, skills_folder, write_skill
from tests.fakes.model import FakeModel
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.world import World, kill

SKILLS, STARTS = 500, 15


async def seconds_to_first_reply(world):
    world.owner.send("/new")
    world.owner.send("Hello")
    heard, start = len(world.owner.heard), time.perf_counter()
    daemon = await world.daemon()
    await until(lambda: len(world.owner.heard) == heard + 2)
    seconds = time.perf_counter() - start
    await kill(daemon, signal.SIGTERM)
    return seconds


async def main():
    with tempfile.TemporaryDirectory() as root:
        async with FakeTelegram() as one, FakeTelegram() as other, FakeModel() as model:
            bare, full = World(Path(root, "a"), one, model), World(Path(root, "b"), other, model)
            for n in range(SKILLS):
                write_skill(skills_folder(full), f"task-{n}", f"Use when doing chore {n}. " * 9)
            times, prompts = {bare: [], full: []}, {}
            for _ in range(STARTS + 1):  # In turn, so that other load falls on both alike.
                for world, taken in times.items():
                    taken.append(await seconds_to_first_reply(world))
                    prompts[world] = len(fixed_prompt(world))
    for label, world in (("Bundled skills alone", bare), (f"With {SKILLS} more", full)):
        median = 1000 * statistics.median(times[world][1:])  # The first start indexes them.
        print(f"{label}: first reply in {median:.0f} ms, prompt of {prompts[world]:,} characters")


if __name__ == "__main__":
    asyncio.run(main())
