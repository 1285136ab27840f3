"""The memory and speed of `keryx batch` over many prompts, with an instant model.

python -m tests.benchmarks.big_batch [PROMPTS]
"""

import asyncio
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import psutil

from tests.agent_core.training import write_rows
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.world import World


async def main(count):
    with tempfile.TemporaryDirectory() as root:
        async with FakeTelegram() as telegram, FakeModel() as model:
            world = World(Path(root), telegram, model)
            file = write_rows(world.root / "in.jsonl", ({"prompt": n} for n in range(count)))
            start, done = time.perf_counter(), 0
            batch = await world.spawn("batch", file, "--toolsets", "file")
            process, marks = (
                psutil.Process(batch.pid),
                deque(range(count // 10, count, count // 10)),
            )
            while batch.returncode is None:
                done += len(model.requests)
                model.requests.clear()
                if marks and done >= marks[0]:
                    memory, used = process.memory_info().rss / 2**20, sum(process.cpu_times()[:2])
                    print(f"{marks.popleft():,}: {memory:.0f} MiB, {used:.0f} CPU-seconds")
                await asyncio.sleep(0.2)
            print((await batch.stdout.read()).decode(), f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
