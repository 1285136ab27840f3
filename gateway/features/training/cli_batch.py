"""Run a file of prompts through the agent, each in a fresh sandbox."""

import argparse
import asyncio
import contextlib
import math
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from agent_core.training.batch import Batch, Limits, Plan, Worker
from agent_core.training.formats import FORMATS
from agent_core.training.isolated_run import USUAL_TOOLSETS, IsolatedRunner
from agent_core.training.job import Job
from agent_core.training.results import FAILED, Results
from config.clock import Clock
from config.errors import KeryxError
from config.plugins import lazy
from config.settings import Config
from config.text import printable
from gateway.console.numbers import between

_on_ray = lazy("agent_core.training.cluster:on_ray", "ray")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="JSON Lines or CSV, with a `prompt` in each row")
    add("-o", "--out", type=Path, metavar="DIR", help="where results go, and resume from")
    add("--format", choices=FORMATS, default=FORMATS[0])
    add(
        "--toolsets",
        type=chances,
        default=",".join(USUAL_TOOLSETS),
        help="such as `terminal,file,web=0.3`, where a number is its chance for each prompt",
    )
    add("--seed", type=int, default=0, help="for drawing toolsets")
    add("--concurrency", type=between(int, 1, 1000), default=4, help="prompts at once (4)")
    add("--rate", type=between(float, 0.01, 1e6), default=math.inf, help="prompts a minute")
    add("--max-cost", type=between(float, 0, 1e9), default=math.inf, metavar="DOLLARS")
    add("--max-tokens", type=between(int, 0, 10**15), default=math.inf)
    add("--max-steps", type=between(int, 1, 1000), default=30, help="for each prompt (30)")
    add("--timeout", type=between(float, 1, 86_400), default=1800, help="seconds for each (1800)")
    add("--retry-failed", action="store_true", help="run the failed prompts again")
    add("--ray", nargs="?", const="local", metavar="ADDRESS", help="run on a Ray cluster")


def chances(text: str) -> dict[str, float]:
    parts = (part.partition("=") for part in text.replace(" ", "").split(",") if part)
    return {name: between(float, 0.0, 1.0)(chance or "1") for name, _, chance in parts}


async def run(args: argparse.Namespace, config: Config) -> int:
    config = Config(config.home, config.environ, config.flags | {"max_steps": args.max_steps})
    limits = Limits(args.concurrency, args.rate, args.max_cost, args.max_tokens)
    folder = args.out or Path(f"{args.file.stem}-results")
    async with contextlib.AsyncExitStack() as stack:
        results = stack.enter_context(Results.open(folder, retry_failed=args.retry_failed))
        runner = await stack.enter_async_context(IsolatedRunner.open(config, results.scratch))
        tools = (tool.name for each in await runner.toolsets(args.toolsets) for tool in each.tools)
        plan = Plan(args.file, args.toolsets, tuple(tools), args.seed, args.timeout, args.format)
        waiting, malformed = await asyncio.to_thread(_survey, plan, results)
        worker: Worker = lambda job: job.run(runner, config.secrets)  # noqa: E731
        if args.ray and waiting:
            config.flags["model"] = config.flags.get("model") or runner.models.configured
            worker = stack.enter_context(_on_ray(args.ray, config, results.scratch))
        elif waiting:
            runner.models.get()
        batch = Batch(plan, limits, results, Clock())
        with _progress_bar() as bar:
            done = results.totals["completed"] + results.totals["failed"]
            task = bar.add_task("Prompts", total=done + waiting, completed=done)
            await batch.run(worker, lambda _: bar.advance(task))
    _report(results, malformed, batch.stopped)
    return int(bool(malformed or batch.stopped or results.totals["failed"]))


def _survey(plan: Plan, results: Results) -> tuple[int, int]:
    waiting = malformed = 0
    for item in plan.waiting(results):
        if isinstance(item, Job):
            waiting += 1
        else:
            malformed += 1
            print(printable(f"{plan.file}, line {item[0]}: {item[1].reason}"), file=sys.stderr)
    if not (waiting or malformed or results.totals):
        raise KeryxError(f"{plan.file} holds no prompt.")
    return waiting, malformed


def _progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())


def _report(results: Results, malformed: int, stopped: str) -> None:
    found = results.statistics
    cost = "an unknown cost" if found["cost"] is None else f"${found['cost']:,.2f}"
    print(
        f"{found['completed']:,} completed, {found['failed']:,} failed, {malformed:,} malformed; "
        f"{found['tokens']:,} tokens, {cost}. The results are in {results.folder}."
    )
    if found["mean_score"] is not None:
        print(f"Mean score: {found['mean_score']:.3f}")
    for tool, counts in found["tools"].items():
        if counts["count"]:
            print(f"{tool}: {counts['count']:,} calls, {counts['failure']:,} failed")
    if found["failed"]:
        print(f"{FAILED} has each cause, and --retry-failed runs those again.", file=sys.stderr)
    if stopped:
        print(f"keryx: Stopped early. {stopped} The same command goes on.", file=sys.stderr)
