"""What a tree of processes holds."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import psutil

from agent_core.sandboxes.contract import MOST_PROCESSES


def usage_of(roots: Iterable[int]) -> tuple[int, int, int]:
    """Processes, their own memory, and the size of the deleted files that they hold open."""
    processes: list[psutil.Process] = []
    for root in roots:
        with contextlib.suppress(psutil.Error):
            processes += psutil.Process(root).children(recursive=True)
    memory = 0
    in_memory: dict[int, int] = {}
    on_disk: dict[int, int] = {}
    for process in processes[: MOST_PROCESSES + 1]:
        with contextlib.suppress(psutil.Error, OSError):
            held = process.memory_info()
            memory += held.rss - getattr(held, "shared", 0)
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                if (name := str(link.readlink())).endswith(" (deleted)"):
                    status = link.stat()
                    sizes = in_memory if name.startswith("/memfd:") else on_disk
                    sizes[status.st_ino] = status.st_blocks * 512
    return len(processes), memory + sum(in_memory.values()), sum(on_disk.values())
