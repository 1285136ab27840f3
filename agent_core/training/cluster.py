"""A batch's prompts as Ray tasks. Needs the `ray` extra."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import ray

from agent_core.training.batch import Worker
from agent_core.training.formats import Json
from agent_core.training.isolated_run import IsolatedRunner
from agent_core.training.job import Job
from config.errors import KeryxError
from config.home import Home
from config.proxies import export_proxies
from config.settings import Config

LOCAL = "local"
_RETRIES = 3
_CPUS = 0.25  # A task mostly waits for the model.


@contextlib.contextmanager
def on_ray(address: str, config: Config, scratch: Path) -> Iterator[Worker]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    own = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == LOCAL else {}
    try:
        # Ray puts this directory on its workers' path, where a `config.py` would shadow ours.
        with contextlib.chdir(scratch):
            ray.init(address, logging_level="error", log_to_driver=False, **own)
    except (OSError, ValueError, RuntimeError) as error:
        raise KeryxError(
            f"Cannot reach Ray at {address}: {error}", fix="Check the address, and `ray status`."
        ) from error
    task = ray.remote(num_cpus=_CPUS, max_retries=_RETRIES)(_in_a_worker)

    async def work(job: Job) -> Json:
        try:
            row: Json = await task.remote(job, config.home.root, config.flags, scratch)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            return job.failure(config.secrets.mask(f"{type(cause).__name__} on Ray: {cause}"))
        return row

    try:
        yield work
    finally:
        ray.shutdown()


def _in_a_worker(job: Job, root: Path, flags: Mapping[str, object], scratch: Path) -> Json:
    global _bench
    _bench = _bench or _Bench(root, flags, scratch)
    return _bench.run(job)


class _Bench:
    """A worker's runner, opened once. It is never closed: Ray ends the process unannounced."""

    def __init__(self, root: Path, flags: Mapping[str, object], scratch: Path) -> None:
        # No key travels: a worker reads the same home if its machine has it, or else its own.
        home = Home(root) if root.is_dir() else Home.locate(os.environ)
        self._config = Config(home, os.environ, flags)
        export_proxies(self._config)
        self._loop = asyncio.new_event_loop()
        self._opening = IsolatedRunner.open(self._config, scratch if scratch.is_dir() else None)
        self._runner = self._loop.run_until_complete(self._opening.__aenter__())

    def run(self, job: Job) -> Json:
        return self._loop.run_until_complete(job.run(self._runner, self._config.secrets))


_bench: _Bench | None = None
