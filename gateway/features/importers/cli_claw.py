"""`keryx claw migrate` is `keryx migrate openclaw`."""

import argparse

from gateway.features.importers.cli_migrate import add_migration_arguments, run_on

__all__ = ["add_arguments", "run_on"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    migrate = parser.add_subparsers(dest="action", required=True).add_parser(
        "migrate", help="move in from OpenClaw"
    )
    migrate.set_defaults(agent="openclaw")
    add_migration_arguments(migrate)
