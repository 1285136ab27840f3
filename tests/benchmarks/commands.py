"""What confinement and observation add to a command, from its decision to its result.

python -m tests.benchmarks.commands
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from agent_core.confinement.analysis import Request
from agent_core.confinement.service import Confinement
from agent_core.loop.opening import open_core
from agent_core.sandboxes import standby
from agent_core.sandboxes.backends import LOCAL, Backends, Key
from agent_core.sandboxes.command import Command
from agent_core.sandboxes.workplace import Workplace
from agent_core.turn import Turn
from config.home import Home
from config.settings import Config
from memory.journal.entries import Message, Origin
from memory.scopes import OWNER_ID, OWNER_SCOPE

TRIALS, FILES, HOME_ENTRIES = 60, 5000, 40
TARGET_SECONDS = 0.03


async def bare(core, text):
    """The same shell, started as 0.1.0 started it."""
    running = await core.shared(Backends).start(Key(LOCAL, OWNER_SCOPE), Command(text))
    await running.closed.wait()
    assert running.code == 0


async def held(turn, text):
    workplace = await Workplace.of(turn)
    await workplace.intent(Request(text))
    output = await workplace.run(text)
    assert not output.failed, output.text


async def new_turn(core, taint):
    async with core.db.write() as tx:
        journal = await core.journals.start(tx, OWNER_SCOPE, "chat")
    await journal.append(Message("Go", Origin(OWNER_ID), taint=taint))
    return Turn(core, journal, Origin(OWNER_ID))


async def medians(ways, text, trials):
    """In turns, so that each meets the same load."""
    seconds = {name: [] for name in ways}
    for _ in range(trials):
        for name, run in ways.items():
            began = time.perf_counter()
            await run(text)
            seconds[name].append(time.perf_counter() - began)
            await asyncio.sleep(0.1 if trials > 5 else 2)  # Its marks are stored meanwhile.
    return {name: statistics.median(times) for name, times in seconds.items()}


async def measure(core):
    clean, tainted = await new_turn(core, None), await new_turn(core, "a web page")
    ways = {
        "bare": lambda text: bare(core, text),
        "on the host": lambda text: held(clean, text),
        "confined": lambda text: held(tainted, text),
    }
    print(f"Mechanism: {await core.shared(Confinement).mechanism()}")
    simple = await medians(ways, "true", TRIALS)
    standby.IDLE_SECONDS, idle = 0, standby.IDLE_SECONDS
    simple |= await medians({"after a long pause": ways["on the host"]}, "true", TRIALS)
    standby.IDLE_SECONDS = idle
    print(f"`true`, bare: {simple['bare'] * 1000:.0f} ms")
    for name in ("on the host", "confined", "after a long pause"):
        added = simple[name] - simple["bare"]
        verdict = "met" if added < TARGET_SECONDS else "MISSED"
        print(f"`true` {name}: {added * 1000:.0f} ms more ({verdict})")
    for label, text in (
        ("read", "! grep -rq nothing tree"),
        ("written and removed", "cp -r tree copy && rm -r copy"),
    ):
        busy = await medians(ways, text, 3)
        for name in ("on the host", "confined"):
            added = (busy[name] - busy["bare"]) / FILES
            print(f"A file {label} {name}: {added * 1e6:.0f} µs more")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder, ".keryx"))
        for number in range(HOME_ENTRIES):
            Path(folder, f"folder-{number}").mkdir()
        (tree := home.workspace(OWNER_SCOPE) / "tree").mkdir(parents=True)
        for number in range(FILES):
            (tree / f"{number}.txt").write_text(f"{number}\n")
        environ = {"PATH": os.environ["PATH"], "HOME": folder}
        async with open_core(Config(home, environ)) as core:
            await measure(core)


if __name__ == "__main__":
    asyncio.run(main())
