"""Show or follow the log, or the audit trail of tool calls."""

import argparse
import contextlib
import json
import re
import sys
from collections import deque
from datetime import UTC, datetime, timedelta

from config.home import Home
from config.log_reading import LogReader, Record
from config.text import printable
from gateway.console.numbers import count
from gateway.console.output import add_json_flag

_LEVELS = ("debug", "info", "warning", "error", "critical")
_AUDITED = ("tool call", "tool approval")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FIELDS = ("tool", "decision", "person", "conversation", "connector")
_USUAL_LINES = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="go on as it grows")
    parser.add_argument(
        "-n", "--lines", type=count, metavar="N", help="the last N (50, or all with --since)"
    )
    parser.add_argument("--level", choices=_LEVELS[:-1], help="this level and worse")
    parser.add_argument("--since", type=_moment, metavar="WHEN", help="such as 2h or 2027-01-31")
    parser.add_argument("--grep", metavar="TEXT", help="lines that hold this, in any case")
    parser.add_argument(
        "--audit", action="store_true", help="tool calls, the policy's decisions, and approvals"
    )
    for field in _FIELDS:
        parser.add_argument(f"--{field}", help=f"lines with this {field}")
    add_json_flag(parser)


async def run_on(args: argparse.Namespace, home: Home) -> None:
    limit = _USUAL_LINES if args.lines is None and not args.since else args.lines
    with contextlib.closing(LogReader(home.log_file)) as reader:
        past = deque((record for record in reader.past() if _wanted(record, args)), limit)
        if args.json and not args.follow:
            print(json.dumps(list(past)))
            return
        show = json.dumps if args.json else _line
        for record in past:
            print(show(record), flush=True)
        if args.follow:
            async for record in reader.following():
                if _wanted(record, args):
                    print(show(record), flush=True)
        elif not past:
            print(f"Nothing in {home.log_file} matches.", file=sys.stderr)


def _wanted(record: Record, args: argparse.Namespace) -> bool:
    if args.audit and record.get("event") not in _AUDITED:
        return False
    if args.level and record.get("level") not in _LEVELS[_LEVELS.index(args.level) :]:
        return False
    if args.since and not ((written := _written(record)) and written >= args.since):
        return False
    if args.grep and args.grep.casefold() not in _line(record).casefold():
        return False
    return all(getattr(args, field) in (None, str(record.get(field))) for field in _FIELDS)


def _written(record: Record) -> datetime | None:
    try:
        return datetime.fromisoformat(str(record.get("timestamp"))).astimezone()
    except ValueError:
        return None


def _line(record: Record) -> str:
    written = _written(record)
    head = [f"{written:%Y-%m-%d %H:%M:%S}" if written else "", f"{record.get('level', ''):7}"]
    fields = [
        f"{key}={_quoted(value)}"
        for key, value in record.items()
        if key not in ("timestamp", "level", "event", "exception")
    ]
    line = " ".join([*head, *str(record.get("event")).split(), *fields]).strip()
    trace = "".join(f"\n    {step}" for step in str(record.get("exception", "")).splitlines())
    return printable(line + trace)


def _quoted(value: object) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[^\s\"]+", value)
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _moment(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+) ?([smhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            "give a span such as 30m, 2h or 7d, or a time such as 2027-01-31T09:00"
        ) from None
