"""An Atropos environment whose rollouts are Keryx's own. Needs the `atropos` extra."""

import asyncio
import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import structlog
from atroposlib.envs.base import APIServerConfig, BaseEnv, BaseEnvConfig
from tenacity import RetryError

from agent_core.training.isolated_run import IsolatedRunner, Rollout
from agent_core.training.masking import Masker
from agent_core.training.prompts import Prompt
from config.errors import KeryxError

log = structlog.get_logger()


@dataclass(frozen=True)
class Course:
    tasks: Sequence[Prompt]
    held_out: Sequence[Prompt]
    toolsets: Sequence[str]
    seconds: float


class KeryxEnv(BaseEnv):  # type: ignore[misc]
    name = "keryx"

    def __init__(
        self, runner: IsolatedRunner, course: Course, template: str | None, **options: Any
    ) -> None:
        """`options` are fields of `BaseEnvConfig`."""
        config = BaseEnvConfig(wandb_name=self.name, worker_timeout=-1, **options)
        # Atropos wants a server of its own, which goes unused: Keryx's providers ask the model.
        unused = APIServerConfig(api_key="none", base_url="http://localhost", health_check=False)
        try:
            super().__init__(config, [unused])
        except (OSError, ValueError) as error:
            raise KeryxError(
                f"Cannot load the tokenizer {config.tokenizer_name} ({type(error).__name__}).",
                fix="Name the repository or the folder of the model that is being trained.",
            ) from error
        self.tokenizer.chat_template = template or self.tokenizer.chat_template
        self._runner, self._course, self._masker = runner, course, Masker(self.tokenizer)
        self._tasks = itertools.cycle(course.tasks)
        self._held_out_score: dict[str, float] = {}

    async def serve(self) -> None:
        try:
            await self.env_manager()
        except (aiohttp.ClientError, RetryError) as error:
            raise KeryxError(
                f"The Atropos API at {self.config.rollout_server_url} does not answer.",
                fix="Start it with `run-api`, or give another --api.",
            ) from error
        except ValueError as error:
            raise KeryxError(f"Atropos refuses this: {error}.") from error
        finally:
            running = list(filter(None, (*self.workers, self.eval_runner)))
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def setup(self) -> None:
        await self._runner.toolsets(self._course.toolsets)

    async def get_next_item(self) -> Prompt:
        return next(self._tasks)

    async def collect_trajectories(self, item: Prompt) -> tuple[dict[str, Any], list[Prompt]]:
        rollouts = await self._roll_out([item] * self.config.group_size)
        encoded = [await asyncio.to_thread(self._masker.encode, r.as_seen) for r in rollouts]
        tokens, masks = map(list, zip(*encoded, strict=True))
        return {"tokens": tokens, "masks": masks, "scores": [r.score for r in rollouts]}, []

    async def evaluate(self, *_: object, **__: object) -> None:
        scores: list[float] = []
        held_out, step = self._course.held_out, self.config.max_eval_workers
        try:
            for start in range(0, len(held_out), step):
                scores += (r.score or 0 for r in await self._roll_out(held_out[start:][:step]))
        except KeryxError as error:
            log.error("evaluation dropped", reason=str(error))
        else:
            self._held_out_score = {"eval/score": statistics.fmean(scores)} if scores else {}
            print(f"Step {self.curr_step}: {self._held_out_score}", flush=True)

    async def wandb_log(self, wandb_metrics: dict[str, Any] | None = None) -> None:
        await super().wandb_log((wandb_metrics or {}) | self._held_out_score)

    async def _roll_out(self, tasks: Sequence[Prompt]) -> list[Rollout]:
        toolsets, seconds = self._course.toolsets, self._course.seconds
        running = (self._runner.roll_out(task, toolsets, seconds) for task in tasks)
        rollouts = []
        for result in await asyncio.gather(*running, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            if not result.answers:  # A model that is down has not failed the task.
                raise KeryxError(result.ending.detail)
            rollouts.append(result)
        return rollouts
