"""List the installed plugins, built-in ones included."""

import argparse
import sys

from agent_core.loop.opening import open_core
from config.errors import SetupError
from config.plugins import Plugins
from config.settings import Config
from gateway.console.output import add_json_flag, print_listing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add_json_flag(actions.add_parser("list", help="list them"))


async def run(args: argparse.Namespace, config: Config) -> None:
    try:
        async with open_core(config) as core:  # Some fail only when they are made.
            plugins = core.plugins
    except SetupError as error:
        print(f"keryx: {error}", file=sys.stderr)
        plugins = Plugins(config)
    items: dict[tuple[str, str], dict[str, str]] = {}
    broken = dict(plugins.broken)
    for item in plugins.installed:
        key, state = (item.kind, item.name), "off"
        try:
            state = "on" if item.plugin.enabled(config) else "off"
        except Exception as error:
            broken[key] = config.secrets.mask(f"{type(error).__name__}: {error}")
        items[key] = {
            "state": state,
            "summary": item.plugin.summary,
            "distribution": item.distribution,
        }
    for key, cause in broken.items():
        items[key] = {"distribution": "", **items.get(key, {}), "state": "broken", "summary": cause}
    listed = [{"name": name, "kind": kind, **item} for (kind, name), item in items.items()]
    print_listing(args, listed, ["kind", "name", "state", "summary"], "No plugins are installed.")
