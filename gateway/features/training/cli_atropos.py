"""Feed scored rollouts to an Atropos trainer, for reinforcement learning."""

import argparse
import asyncio
from pathlib import Path

from agent_core.training.isolated_run import USUAL_TOOLSETS, IsolatedRunner
from agent_core.training.prompts import Malformed, Prompt, read_prompts
from agent_core.training.task_set import generated_tasks
from config.errors import KeryxError
from config.files import read_text
from config.plugins import lazy
from config.settings import Config
from gateway.console.numbers import between

_course = lazy("agent_core.training.environment:Course", "atropos")
_environment = lazy("agent_core.training.environment:KeryxEnv", "atropos")
_GENERATED_TASKS = 1400
_MOST_HELD_OUT = 70


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("tasks", help="print the built-in task set").add_argument
    add("--count", type=between(int, 1, 10**6), default=_GENERATED_TASKS)
    add("--seed", type=int, default=0)
    add = actions.add_parser("serve", help="run the environment").add_argument
    add("file", type=Path, nargs="?", help="tasks with a `check`; by default the built-in ones")
    add("--tokenizer", required=True, help="the trained model's repository or folder")
    add("--chat-template", type=Path, metavar="FILE", help="instead of the tokenizer's")
    add("--api", default="http://localhost:8000", metavar="URL", help="the Atropos API server")
    add("--toolsets", default=",".join(USUAL_TOOLSETS))
    add("--group-size", type=between(int, 2, 256), default=4, help="rollouts of each task (4)")
    add("--groups", type=between(int, 1, 256), default=4, help="groups at once (4)")
    add("--max-length", type=between(int, 100, 10**7), default=8192, metavar="TOKENS")
    add("--max-steps", type=between(int, 1, 1000), default=15, help="for each rollout (15)")
    add("--timeout", type=between(float, 1, 86_400), default=600, help="seconds for each (600)")
    add("--wandb", action="store_true", help="log to the trainer's Weights & Biases project")


async def run(args: argparse.Namespace, config: Config) -> None:
    if args.action == "tasks":
        for task in generated_tasks(args.count, args.seed):
            print(task.model_dump_json())
        return
    tasks = await asyncio.to_thread(_tasks, args.file)
    held_out = min(len(tasks) // 10, _MOST_HELD_OUT)
    toolsets = args.toolsets.replace(",", " ").split()
    course = _course(tasks[held_out:], tasks[:held_out], toolsets, args.timeout)
    template = args.chat_template and read_text(args.chat_template)
    if args.chat_template and not template:
        raise KeryxError(f"{args.chat_template} is missing or empty.")
    config = Config(config.home, config.environ, config.flags | {"max_steps": args.max_steps})
    async with IsolatedRunner.open(config) as runner:
        runner.models.get()
        await _environment(
            *(runner, course, template),
            tokenizer_name=args.tokenizer,
            rollout_server_url=args.api.rstrip("/"),
            group_size=args.group_size,
            max_num_workers=args.groups,
            max_token_length=args.max_length,
            total_steps=-1,  # As many as the trainer has.
            use_wandb=args.wandb,
        ).serve()


def _tasks(file: Path | None) -> list[Prompt]:
    tasks = [] if file else list(generated_tasks(_GENERATED_TASKS))
    for line, row in read_prompts(file) if file else ():
        if isinstance(row, Malformed) or not row.check:
            reason = row.reason if isinstance(row, Malformed) else "It has no `check`."
            raise KeryxError(f"{file}, line {line}: {reason}")
        tasks.append(row)
    if not tasks:
        raise KeryxError(f"{file} holds no task.")
    return tasks
