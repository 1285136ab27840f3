"""The file in which a command on this machine leaves word of what it did."""

import contextlib
import fcntl
import io
import marshal
import os
import shutil
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_core.confinement.supervisor import plan as events
from agent_core.confinement.supervisor.links import status_of
from agent_core.confinement.supervisor.marks import pending_mark

CLOCK_LAG = 10_000_000
"""Files are stamped by a clock that lags by up to this many nanoseconds."""
_SUFFIX = ".trace"
_MOST_SCANNED = 500_000


class Trace:
    """Its methods block. Until `refresh`, it knows only how the command began."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")
        self._reading = threading.Lock()
        self._unread = b""
        self._header: dict[str, Any] = {}
        with contextlib.suppress(EOFError, ValueError, TypeError):  # The power failed.
            self._header = marshal.load(self._file)[0]
        self._fed = ""
        self._events: dict[str, list[str]] = defaultdict(list)
        self._look_for_feeding()

    @classmethod
    def create(
        cls,
        path: Path,
        scope: str,
        command: str,
        source: str,
        roots: Sequence[str],
        plan: Mapping[str, object],
    ) -> "Trace":
        """It is locked until it is closed and its supervisor, if it has one, has ended."""
        (path.parent / "pending").mkdir(parents=True, exist_ok=True)
        header = {
            "scope": scope,
            "command": command,
            "source": source,
            "roots": tuple(roots),
            "observed": bool(plan),
            "started": time.time_ns() - CLOCK_LAG,
        }
        path.write_bytes(marshal.dumps((header, dict(plan))))
        trace = cls(path)
        fcntl.flock(trace._file, fcntl.LOCK_SH)
        trace.path = path.rename(path.with_suffix(_SUFFIX))  # Others see it only once locked.
        return trace

    @property
    def scope(self) -> str:
        return str(self._header.get("scope", ""))

    @property
    def command(self) -> str:
        """Nothing for one that ran confined: its files are no output of an approved command."""
        return "" if self.logged(events.CONFINED_BY) else str(self._header.get("command", ""))

    @property
    def started(self) -> int:
        return int(self._header.get("started", 0))

    @property
    def source(self) -> str:
        """The outside text that it ran under or took in."""
        return self._header.get("source") or next(iter(self.logged(events.TAINTED)), self._fed)

    @property
    def roots(self) -> tuple[str, ...]:
        """Where it may have written what no supervisor has logged yet."""
        logs_all = self._header.get("observed") and not self._fed
        return () if logs_all else tuple(self._header.get("roots", ()))

    def logged(self, kind: str) -> list[str]:
        return self._events[kind]

    def taint(self, source: str) -> None:
        """Outside text is being fed to it. Its supervisor learns of that only at the end."""
        if not self._file.closed:
            self._fed = source
            feeding_of(self.path).write_text(source, encoding="utf-8")

    def refresh(self) -> None:
        """Take in what has been added."""
        with self._reading:
            if not self._file.closed:
                self._take_in(io.BytesIO(self._unread + self._file.read()))

    def _look_for_feeding(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fed = feeding_of(self.path).read_text(encoding="utf-8")

    def _take_in(self, stream: io.BytesIO) -> None:
        done = 0
        with contextlib.suppress(EOFError, ValueError, TypeError):  # The rest is being written.
            while True:
                kind, subject = marshal.load(stream)
                self._events[kind].append(subject)
                done = stream.tell()
        self._unread = stream.getvalue()[done:]

    def may_have_written(self, path: str, status: os.stat_result) -> bool:
        inside = any(f"{path}/".startswith(f"{root}/") for root in self.roots)
        return inside and bool(self.source) and status.st_ctime_ns >= self.started

    def written(self) -> Iterator[str]:
        """The files that hold what it wrote while tainted, and that nobody has changed since."""
        if not self.source:
            return
        moved = set(self.logged(events.MOVED))
        ended = int(next(iter(self.logged(events.ENDED)), time.time_ns()))
        since = max([self.started, *(int(at) - CLOCK_LAG for at in self.logged(events.TAINTED_AT))])
        roots = () if self._header["observed"] else self.roots
        scanned = (path for root in roots for path in _files_under(root))
        for path in {*self.logged(events.WROTE), *moved, *scanned}:
            status = status_of(path)
            if status and (0 if path in moved else since) <= status.st_ctime_ns <= ended:
                yield path

    def claim(self) -> bool:
        """Whether its command has ended, and no other Keryx is dealing with it."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self.refresh()
        return os.fstat(self._file.fileno()).st_nlink > 0

    def remove(self) -> None:
        pending = self.path.with_name("pending")
        for path in {*self.logged(events.WROTE), *self.logged(events.MOVED)}:
            Path(pending_mark(str(pending), path)).unlink(missing_ok=True)
        for socket in self.logged(events.LISTENS):
            (pending / socket).unlink(missing_ok=True)
        if (spares := spares_of(self.path)).exists():
            shutil.rmtree(spares)
        feeding_of(self.path).unlink(missing_ok=True)
        self.path.unlink()

    def close(self) -> None:
        with self._reading:
            self._file.close()


def spares_of(path: Path) -> Path:
    return path.with_suffix(".spares")


def feeding_of(path: Path) -> Path:
    return path.with_suffix(".fed")


def ended_traces(folder: Path) -> list[Trace]:
    """Each is claimed, and the caller closes it."""
    ended = []
    for trace in _traces(folder):
        if trace.claim():
            ended.append(trace)
        else:
            trace.close()
    return ended


def unsettled_traces(folder: Path) -> list[Trace]:
    traces = list(_traces(folder))
    for trace in traces:
        trace.close()
    return traces


def _traces(folder: Path) -> Iterator[Trace]:
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            yield Trace(path)


def _files_under(root: str) -> Iterator[str]:
    status = status_of(root)
    if status and not stat.S_ISDIR(status.st_mode):
        yield root
        return
    scanned = 0
    for folder, folders, names in os.walk(root):
        paths = (f"{folder}/{name}" for name in (*folders, *names))
        yield from (path for path in paths if not path.endswith("/.git/index"))
        if (scanned := scanned + len(names)) > _MOST_SCANNED:
            return
