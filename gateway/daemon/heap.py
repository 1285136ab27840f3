"""Hands freed memory back to the system. Left alone, glibc keeps what the busiest hour needed."""

import asyncio
import importlib

_SECONDS = 60


async def keep_trimming() -> None:
    while True:
        await asyncio.sleep(_SECONDS)
        await asyncio.to_thread(trim)


def trim() -> None:
    try:
        release = importlib.import_module("ctypes").CDLL(None).malloc_trim
    except (ImportError, OSError, AttributeError):
        return  # Other C libraries have no such call.
    release(0)
