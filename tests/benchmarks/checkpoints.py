"""What checkpoints cost in a tree of 20,000 files, and how long they hold up the event loop.

python -m tests.benchmarks.checkpoints
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from agent_core.checkpoints.service import Checkpoints
from agent_core.loop.opening import open_core
from agent_core.turn import Turn
from config.home import Home
from config.settings import Config
from memory.journal.entries import Message, Origin
from memory.scopes import OWNER_ID, OWNER_SCOPE

FILES, IN_A_FOLDER, TRIALS = 20_000, 10, 15
TARGET_SECONDS = 0.3


def plant(folder):
    """2,000 folders, four deep, with 4 kB a file that compresses to half."""
    for number in range(FILES):
        leaf = folder.joinpath(*f"{number // IN_A_FOLDER:04}")
        leaf.mkdir(parents=True, exist_ok=True)
        (leaf / f"module_{number}.py").write_text(os.urandom(2000).hex())


async def timed(work):
    """The result, its seconds, and the event loop's longest stall."""
    began, stall, task = time.perf_counter(), 0, asyncio.ensure_future(work)
    while not task.done():
        slept = time.perf_counter()
        await asyncio.wait([task], timeout=0.001)
        stall = max(stall, time.perf_counter() - slept)
    return task.result(), time.perf_counter() - began, stall


def report(label, runs):
    seconds = [run[1] for run in runs]
    print(
        f"{label}: median {statistics.median(seconds) * 1000:,.0f} ms,"
        f" worst {max(seconds) * 1000:,.0f} ms of {len(runs)};"
        f" longest stall {max(run[2] for run in runs) * 1000:.0f} ms"
    )
    return statistics.median(seconds)


async def watch(checkpoints, turn, folder):
    before = await timed(checkpoints.begin(turn, [str(folder)]))
    return before, await timed(checkpoints.end(before[0]))


async def measure(core, project, small):
    checkpoints = core.shared(Checkpoints)
    async with core.db.write() as tx:
        journal = await core.journals.start(tx, OWNER_SCOPE, "chat")
    await journal.append(Message("Work", origin := Origin(OWNER_ID)))
    turn = Turn(core, journal, origin)

    report("First checkpoint", (await watch(checkpoints, turn, project))[:1])
    store = core.config.home.root / "checkpoints" / "owner.db"
    print(f"Stored: {store.stat().st_size / 1e6:.0f} MB")
    before, after = zip(
        *[await watch(checkpoints, turn, project) for _ in range(TRIALS)], strict=True
    )
    median = report("Checkpoint of the unchanged tree", before)
    print(f"The target of 300 ms is {'met' if median < TARGET_SECONDS else 'MISSED'}")
    report("Comparing it after the call", after)
    before, after = zip(
        *[await watch(checkpoints, turn, small) for _ in range(TRIALS)], strict=True
    )
    report("Checkpoint of an empty folder", before)
    report("Comparing it after the call", after)
    for path in (project, "/", "/usr"):
        report(f"covers({path})", [await timed(checkpoints.covers([str(path)]))])

    watching = await checkpoints.begin(turn, [str(project)])
    await (await asyncio.create_subprocess_exec("rm", "-r", project)).wait()
    report("Recording its deletion", [await timed(checkpoints.end(watching))])
    report("Putting it back", [await timed(checkpoints.restore(OWNER_SCOPE, [1], OWNER_ID))])
    assert sum(len(files) for _, _, files in os.walk(project)) == FILES


async def main():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        plant(root / "project")
        (root / "small").mkdir()
        home = Home(root / "home")
        async with open_core(Config(home, {"KERYX_HOME": str(home.root)})) as core:
            await measure(core, root / "project", root / "small")


if __name__ == "__main__":
    asyncio.run(main())
