"""Keeps one person's sandbox from exhausting the machine.

The kernel's limits hold for each process and each file, and control groups are seldom at hand. So
Keryx also adds up what the sandbox uses, and ends the command that takes it over a cap.
"""

import asyncio
import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_core.sandboxes.command import Running, wait_for
from agent_core.sandboxes.contract import MOST_PROCESSES, Site
from agent_core.sandboxes.settings import TerminalSettings
from config.plugins import lazy

MEGABYTE = 2**20
MOST_MEMORY_MB = 4096
DISK_MB = 2048
LEFT_FREE_MB = 500
_usage = lazy("agent_core.sandboxes.usage:usage_of")
_LOOK_SECONDS = 0.2
_ENTRY_BYTES = 4096  # So that empty files count too.


@dataclass(frozen=True)
class Start:
    """The files as a command begins."""

    room: int | None
    large: frozenset[str]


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
            third = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3 // MEGABYTE
            memory, disk = memory or min(third, MOST_MEMORY_MB), disk or DISK_MB
        return cls((site.workspace, site.workspace.with_name("tmp")), memory, disk)

    def room(self) -> int | None:
        """How many more bytes its files may take. Blocks."""
        if self.disk_mb is None:
            return None
        self.folders[0].mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self.folders[0]).free - LEFT_FREE_MB * MEGABYTE
        return min(self.disk_mb * MEGABYTE - sum(map(_size_of, self.folders)), free)

    def largest_file(self, room: int | None) -> int | None:
        """With no room, a command can still delete."""
        if self.disk_mb is None or room is None:
            return None
        return self.disk_mb * MEGABYTE if room > 0 else 0

    def reclaim(self, start: Start) -> list[str]:
        """Delete the largest new files while they keep it over the cap. Blocks.

        Reserving space takes an instant, so no look can come in time.
        """
        if start.room is None or (lacking := min(start.room, 0) - (self.room() or 0)) <= MEGABYTE:
            return []
        deleted = []
        new = ((size, path) for path, size in self._large().items() if path not in start.large)
        for size, path in sorted(new, reverse=True):
            if lacking > 0:
                Path(path).unlink()
                deleted.append(Path(path).name)
                lacking -= size
        return deleted

    def start(self) -> Start:
        """Blocks."""
        room = self.room()
        return Start(room, frozenset(() if room is None else self._large()))

    def _large(self) -> dict[str, int]:
        entries = (entry for folder in self.folders for entry in _entries(folder))
        sizes = ((path, status.st_blocks * 512) for path, status in entries)
        return {path: size for path, size in sizes if size >= MEGABYTE}

    @property
    def full(self) -> str:
        return (
            f"The workspace may hold {self.disk_mb:,} MB, and must leave {LEFT_FREE_MB} MB of its "
            "disk free. Delete some files."
        )

    async def hold(self, running: Running, roots: Callable[[], list[int]], start: Start) -> None:
        """Watch a command to its end."""
        running.over_cap = await self._exceeded(running, roots, start.room)
        if running.over_cap and running.pid:  # At once: a fork bomb outruns anything gentler.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)
        elif running.over_cap:
            await running.stop()
        await running.closed.wait()
        if deleted := await asyncio.to_thread(self.reclaim, start):
            running.over_cap = f"{self.full} I deleted {', '.join(deleted[:5])}."

    async def _exceeded(
        self, running: Running, roots: Callable[[], list[int]], room: int | None
    ) -> str:
        measure_at = 0.0
        while not await wait_for(running.closed, _LOOK_SECONDS):
            count, memory, nameless = await asyncio.to_thread(_usage, roots())
            if count > MOST_PROCESSES:
                return f"The sandbox may have {MOST_PROCESSES:,} processes."
            if self.memory_mb and memory > self.memory_mb * MEGABYTE:
                return f"The sandbox may use {self.memory_mb:,} MB of memory."
            if room is not None and (began := time.monotonic()) >= measure_at:
                if (await asyncio.to_thread(self.room) or 0) - nameless < min(room, 0) - MEGABYTE:
                    return self.full
                measure_at = began + 5 * (time.monotonic() - began)  # Many files take long.
        return ""


def _size_of(top: Path) -> int:
    return sum(max(status.st_blocks * 512, _ENTRY_BYTES) for _, status in _entries(top))


def _entries(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [str(top)]
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError):
            if not os.access(folder, os.R_OK | os.X_OK):  # Or it could hide any amount.
                os.chmod(folder, 0o700)  # noqa: PTH101
            for entry in list(os.scandir(folder)):
                yield entry.path, entry.stat(follow_symlinks=False)
                waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []
