"""`keryx gateway run` on a clock that the file CLOCK_FILE can move.

With ACKNOWLEDGE_EARLY it tells the platform before it commits, which a campaign must notice.
"""

import asyncio
import mmap
import os
import struct
import sys
import time
from pathlib import Path

from gateway.cli import main
from gateway.inbound.admission import Admission


def move_the_clock():
    with Path(os.environ["CLOCK_FILE"]).open("rb") as file:
        offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    real = time.time
    time.time = lambda: real() + struct.unpack("d", offset)[0]


def acknowledge_early():
    accept, pending = Admission.accept, set()

    async def later(*arguments):
        await asyncio.sleep(0.5)
        await accept(*arguments)

    async def at_once(*arguments):
        pending.add(asyncio.create_task(later(*arguments)))

    Admission.accept = at_once


if __name__ == "__main__":
    move_the_clock()
    if os.environ.get("ACKNOWLEDGE_EARLY"):
        acknowledge_early()
    sys.exit(main(["gateway", "run"]))
