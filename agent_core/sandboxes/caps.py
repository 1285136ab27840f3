"""Keeps one person's sandbox from exhausting the machine.

The kernel's limits hold for each process and each file, and control groups are seldom at hand. So
Keryx also adds up what the sandbox uses, and ends the command that takes it over a cap.
"""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from agent_core.sandboxes.contract import MOST_PROCESSES, Site
from agent_core.sandboxes.settings import TerminalSettings

MEGABYTE = 2**20
MOST_MEMORY_MB = 4096
DISK_MB = 2048
LEFT_FREE_MB = 500
_LOOK_SECONDS = 0.2
_ENTRY_BYTES = 4096  # So that empty files count too.


@dataclass(frozen=True)
class Caps:
    folders: tuple[Path, ...]
    memory_mb: int | None
    disk_mb: int | None

    @classmethod
    def of(cls, site: Site) -> "Caps":
        """The sandbox has defaults. The owner's other backends have only what is set."""
        memory, disk = site.settings.memory_mb, site.settings.disk_mb
        if site.name == site.config.read(TerminalSettings).sandbox:
            third = psutil.virtual_memory().total // 3 // MEGABYTE
            memory, disk = memory or min(third, MOST_MEMORY_MB), disk or DISK_MB
        return cls((site.workspace, site.workspace.with_name("tmp")), memory, disk)

    def room(self) -> int | None:
        """How many more bytes its files may take. Blocks."""
        if self.disk_mb is None:
            return None
        self.folders[0].mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self.folders[0]).free - LEFT_FREE_MB * MEGABYTE
        return min(self.disk_mb * MEGABYTE - sum(map(_size_of, self.folders)), free)

    @property
    def full(self) -> str:
        return (
            f"The workspace may hold {self.disk_mb:,} MB, and must leave {LEFT_FREE_MB} MB of its "
            "disk free. Delete some files."
        )

    async def exceeded(self, roots: Callable[[], list[int]], room: int | None) -> str:
        """Returns once these processes or their descendants have gone over, and says how.

        `room` is what there was as the command began. One that began with none may still delete.
        """
        measure_at = 0.0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            count, memory, nameless = await asyncio.to_thread(_usage, roots())
            if count > MOST_PROCESSES:
                return f"The sandbox may have {MOST_PROCESSES:,} processes."
            if self.memory_mb and memory > self.memory_mb * MEGABYTE:
                return f"The sandbox may use {self.memory_mb:,} MB of memory."
            if room is not None and (began := time.monotonic()) >= measure_at:
                if (await asyncio.to_thread(self.room) or 0) - nameless < min(room, 0) - MEGABYTE:
                    return self.full
                measure_at = began + 5 * (time.monotonic() - began)  # Many files take long.


def _usage(roots: Iterable[int]) -> tuple[int, int, int]:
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


def _size_of(top: Path) -> int:
    size, waiting = 0, [str(top)]
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError):
            if not os.access(folder, os.R_OK | os.X_OK):  # Or it could hide any amount.
                os.chmod(folder, 0o700)  # noqa: PTH101
            for entry in list(os.scandir(folder)):
                size += max(entry.stat(follow_symlinks=False).st_blocks * 512, _ENTRY_BYTES)
                waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return size
