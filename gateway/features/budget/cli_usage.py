"""Show tokens and cost, by day, person, job, model or purpose."""

import argparse
from dataclasses import asdict

from agent_core.loop.opening import open_core
from config.settings import Config
from gateway.console.numbers import between
from gateway.console.output import add_json_flag, print_listing
from memory.usage.store import GROUPS

_MOST_DAYS = 3650
_COLUMNS = ("calls", "input_tokens", "cached_tokens", "output_tokens", "cost")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", choices=list(GROUPS), default="day")
    parser.add_argument(
        "--days", type=between(int, 1, _MOST_DAYS), default=30, help="how many, counting today (30)"
    )
    add_json_flag(parser)


async def run(args: argparse.Namespace, config: Config) -> None:
    async with open_core(config) as core:
        groups = await core.models.ledger.spent_by(args.by, args.days)
    items = []
    for label, spent in groups.items():
        known = None if spent.unpriced == spent.calls else spent.cost
        items.append(
            {args.by: label, **asdict(spent), "cost": known if args.json else spent.dollars}
        )
    print_listing(args, items, [args.by, *_COLUMNS], "No model was used in that time.")
