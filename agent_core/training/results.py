"""A batch's output folder. Its two files of results are also the record of what is done."""

import asyncio
import contextlib
import json
import os
import shutil
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from agent_core.training.formats import Json, dumps
from config.errors import KeryxError
from config.files import write_atomically
from config.locks import FileLock

FINISHED, FAILED, STATISTICS = "trajectories.jsonl", "failed_trajectories.jsonl", "statistics.json"


class Results:
    def __init__(self, folder: Path, *, retry_failed: bool) -> None:
        self.folder = folder
        self.scratch = folder.absolute() / ".scratch"
        self.totals: Counter[str] = Counter()
        self.cost = self._scores = 0.0
        self._tools: dict[str, Counter[str]] = defaultdict(Counter)
        self._digests = array("L")
        self._writing = asyncio.Lock()
        self.formats: set[str] = set()
        self._holds_old_failures = retry_failed and (folder / FAILED).exists()
        """They go only with the first new result, so that a run which cannot start loses none."""

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path, *, retry_failed: bool) -> Iterator["Results"]:
        folder.mkdir(parents=True, exist_ok=True)
        if not (lock := FileLock(folder / ".lock")).acquire():
            raise KeryxError(f"Another batch is writing to {folder}.", fix="Wait for it to end.")
        try:
            results = cls(folder, retry_failed=retry_failed)
            shutil.rmtree(results.scratch, ignore_errors=True)  # What a killed run left.
            results.scratch.mkdir(exist_ok=True)
            for name in (FINISHED,) if retry_failed else (FINISHED, FAILED):
                results._take_stock(folder / name)
            try:
                yield results
            finally:
                if not results._holds_old_failures:
                    write_atomically(folder / STATISTICS, json.dumps(results.statistics, indent=2))
                shutil.rmtree(results.scratch, ignore_errors=True)
        finally:
            lock.release()

    def digest(self, index: int) -> int:
        return self._digests[index] if index < len(self._digests) else 0

    async def add(self, row: Json) -> None:
        async with self._writing:
            await asyncio.to_thread(self._append, row)
        self._count(row)

    @property
    def statistics(self) -> Json:
        totals, scored = self.totals, self.totals["scored"]
        return {
            **{key: totals[key] for key in ("completed", "failed", "api_calls", "tokens")},
            "cost": None if totals["unpriced"] else round(self.cost, 6),
            "mean_score": self._scores / scored if scored else None,
            "tools": dict(sorted(self._tools.items())),
        }

    def _append(self, row: Json) -> None:
        if self._holds_old_failures:
            (self.folder / FAILED).unlink(missing_ok=True)
            self._holds_old_failures = False
        with (self.folder / (FINISHED if row["completed"] else FAILED)).open("ab") as file:
            file.write(f"{dumps(row)}\n".encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())

    def _take_stock(self, path: Path) -> None:
        with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):  # Cut off by a kill, so its prompt runs again.
                    file.truncate(file.tell() - len(line))
                    return
                try:
                    self._count(json.loads(line))
                except (ValueError, KeyError, TypeError):
                    raise KeryxError(
                        f"Line {number} of {path} is not a batch's result.",
                        fix="Delete that line, or give another --out.",
                    ) from None

    def _count(self, row: Json) -> None:
        index, about = row["prompt_index"], row["metadata"]
        self._digests.extend([0] * (index + 1 - len(self._digests)))
        self._digests[index] = about["digest"]
        self.formats.add("openai" if "messages" in row else "sharegpt")
        self.totals.update(
            {"completed" if row["completed"] else "failed": 1},
            api_calls=row["api_calls"],
            tokens=about["input_tokens"] + about["output_tokens"],
            unpriced=about["cost"] is None,
            scored=row["score"] is not None,
        )
        self.cost += about["cost"] or 0
        self._scores += row["score"] or 0
        for tool, counts in row["tool_stats"].items():
            self._tools[tool].update(counts)
