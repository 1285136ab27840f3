"""Loads the settings that a subcommand runs with."""

import argparse
import logging

from config.home import Home
from config.logs import start_logging
from config.proxies import export_proxies, given_environ
from config.settings import Config


def load(args: argparse.Namespace, home: Home) -> Config:
    config = Config(home, given_environ(), {"model": args.model})
    if args.command != "config":  # That one must run to mend a malformed proxy.
        export_proxies(config)
    home.create()
    start_logging(config, console=logging.WARNING)
    return config
