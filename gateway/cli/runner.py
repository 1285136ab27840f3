"""Runs a subcommand with its profile's settings."""

import argparse
import asyncio
import io
import logging
import os
import sys

from config.errors import SetupError
from config.home import DEFAULT_PROFILE, Home
from config.logs import start_logging
from config.proxies import export_proxies, given_environ
from config.settings import Config

_MAY_MAKE_A_PROFILE = ("setup", "restore", "migrate", "claw")


def run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # People's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    home = Home.locate(os.environ, args.profile)
    named = args.profile not in (None, "", DEFAULT_PROFILE)
    if named and not home.root.is_dir() and args.command not in _MAY_MAKE_A_PROFILE:
        raise SetupError(  # Or a slip of the finger would make an empty one, and act on that.
            f"There is no profile {args.profile}.",
            fix=f"See `keryx profile list`, or run `keryx profile create {args.profile}`.",
        )
    if args.run_on:
        return asyncio.run(args.run_on(args, home)) or 0
    return asyncio.run(args.run(args, load(args, home))) or 0


def load(args: argparse.Namespace, home: Home) -> Config:
    config = Config(home, given_environ(), {"model": args.model})
    if args.command != "config":  # That one must run to mend a malformed proxy.
        export_proxies(config)
    home.create()
    start_logging(config, console=logging.WARNING)
    return config
