"""Try everything that is configured, and print each failure with its fix."""

import argparse
import json
import sys
from dataclasses import asdict

from agent_core.loop.opening import open_core
from config.errors import KeryxError
from config.home import Home
from config.logs import start_logging
from config.text import printable
from gateway.console.loading import load
from gateway.console.output import add_json_flag
from gateway.control import daemon_status
from gateway.features.doctor.checks import Finding, examine
from gateway.inbound.access import platform_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="list what works too")
    add_json_flag(parser)


async def run_on(args: argparse.Namespace, home: Home) -> int:
    platforms: list[str] = []
    try:
        start_logging(config := load(args, home), console=None)
        async with open_core(config) as core:
            findings = await examine(core)
            platforms = list(platform_settings(config, core.plugins))
    except KeryxError as error:
        findings = [Finding("home", False, error.cause, error.fix)]
    healthy = all(finding.ok for finding in findings)
    if args.json:
        print(json.dumps(list(map(asdict, findings))))
    elif healthy and not args.verbose:
        print(printable(f"All is well: {', '.join(finding.name for finding in findings)}."))
    else:
        for finding in (finding for finding in findings if args.verbose or not finding.ok):
            print(printable(f"{'ok  ' if finding.ok else 'FAIL'} {finding.name}: {finding.detail}"))
            if finding.fix:
                print(printable(f"     {finding.fix}"))
    if healthy and platforms and await daemon_status(home) is None:
        print(
            f"Nobody is answered on {', '.join(platforms)} until you run `keryx gateway start`.",
            file=sys.stderr,
        )
    return int(not healthy)
