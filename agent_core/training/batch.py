"""Feeds a file's prompts to workers, within the limits, skipping those that have a result."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from agent_core.training.formats import Json
from agent_core.training.job import Job
from agent_core.training.prompts import Malformed, read_prompts
from agent_core.training.results import Results
from config.clock import Clock
from config.errors import KeryxError

_HOPELESS_IN_A_ROW = 5
Worker = Callable[[Job], Awaitable[Json]]


@dataclass(frozen=True)
class Plan:
    file: Path
    chances: Mapping[str, float]
    """That of each toolset being offered to a prompt."""
    tools: tuple[str, ...]
    seed: int
    seconds: float
    format: str

    def toolsets_for(self, index: int) -> tuple[str, ...]:
        """The same for a prompt whenever and wherever it runs."""
        draw = random.Random(f"{self.seed}:{index}")
        return tuple(name for name, chance in self.chances.items() if draw.random() < chance)

    def waiting(self, results: Results) -> Iterator[Job | tuple[int, Malformed]]:
        if others := results.formats - {self.format}:
            raise KeryxError(
                f"{results.folder} holds results in another format.",
                fix=f"Pass --format {min(others)}, or give another --out.",
            )
        for index, (line, row) in enumerate(read_prompts(self.file)):
            if isinstance(row, Malformed):
                yield line, row
            elif not (done := results.digest(index)):
                toolsets = self.toolsets_for(index)
                yield Job(index, line, row, toolsets, self.tools, self.seconds, self.format)
            elif done != row.checksum():
                raise KeryxError(
                    f"Line {line} of {self.file} is not the prompt that {results.folder} has a "
                    "result for.",
                    fix="Add rows only at the end, and delete none. Or give another --out.",
                )


@dataclass(frozen=True)
class Limits:
    concurrency: int
    per_minute: float = math.inf
    dollars: float = math.inf
    tokens: float = math.inf


class Batch:
    def __init__(self, plan: Plan, limits: Limits, results: Results, clock: Clock) -> None:
        self._limits, self._results, self._clock = limits, results, clock
        self._jobs = (job for job in plan.waiting(results) if isinstance(job, Job))
        self._next_start = 0.0
        self._hopeless: list[str] = []
        self.stopped = ""
        """Why prompts are left over, if any are."""

    async def run(self, worker: Worker, on_result: Callable[[Json], object]) -> None:
        lanes = [
            asyncio.create_task(self._work(worker, on_result))
            for _ in range(self._limits.concurrency)
        ]
        try:
            await asyncio.gather(*lanes)
        finally:
            for lane in lanes:
                lane.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)

    async def _work(self, worker: Worker, on_result: Callable[[Json], object]) -> None:
        for job in self._jobs:
            start = max(self._next_start, self._clock.steady())
            self._next_start = start + 60 / self._limits.per_minute
            await self._clock.sleep(start - self._clock.steady())
            if reason := self.stopped or self._reason_to_stop():
                self.stopped = reason
                return
            await self._results.add(row := await worker(job))
            self._hopeless = [] if row["api_calls"] else [*self._hopeless, row["error"]]
            on_result(row)

    def _reason_to_stop(self) -> str:
        limits, results = self._limits, self._results
        if len(self._hopeless) >= _HOPELESS_IN_A_ROW:
            return f"{len(self._hopeless)} prompts in a row got no answer. {self._hopeless[-1]}"
        if limits.dollars < math.inf and results.totals["unpriced"]:
            return "The model has no known price. Set `usage.prices`, or use --max-tokens."
        if results.cost >= limits.dollars:
            return f"The limit of ${limits.dollars:g} is reached."
        if results.totals["tokens"] >= limits.tokens:
            return f"The limit of {limits.tokens:,} tokens is reached."
        return ""
