"""How subcommands list things, ask things and read a pipe."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from config.errors import KeryxError
from config.files import TEXT_FILE_LIMIT
from config.text import decode_text, printable

_CELL_CHARACTERS = 100


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    # With a default of its own, an action would undo the flag that stood before it.
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON array"
    )


def add_yes_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing")


def print_listing(
    args: argparse.Namespace,
    items: Sequence[Mapping[str, object]],
    columns: Sequence[str],
    empty: str,
) -> None:
    """Every field as JSON, or `columns` as a table."""
    if args.json:
        print(json.dumps(list(items), ensure_ascii=False, default=str))
    elif not items:
        print(empty, file=sys.stderr)
    else:
        rows = [
            [name.upper() for name in columns],
            *([_cell(item[c]) for c in columns] for item in items),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def confirm(args: argparse.Namespace, question: str) -> None:
    if not args.yes:
        require_yes(question)


def require_yes(question: str) -> None:
    """Return only on a yes."""
    if not sys.stdin.isatty():
        raise KeryxError(
            f"{question} There is no terminal to ask in.", fix="Pass --yes to go ahead."
        )
    if not ask_yes_no(question):
        raise KeryxError("Nothing was changed.")


def ask_yes_no(question: str, *, usual: bool = False) -> bool:
    print(f"{question} [{'Y/n' if usual else 'y/N'}] ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return usual if line == "\n" else line.strip().lower() in ("y", "yes")


def read_piped(fix: str = "Shorten it.") -> str:
    data = sys.stdin.buffer.read(TEXT_FILE_LIMIT + 1) if sys.stdin else b""
    if len(data) > TEXT_FILE_LIMIT:
        raise KeryxError(f"The input is over {TEXT_FILE_LIMIT:,} bytes.", fix=fix)
    return decode_text(data)


def edit_file(path: Path) -> None:
    """Through the shell, as git does, since the variable may hold flags."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if subprocess.run(["sh", "-c", f'{editor} "$1"', "sh", path], check=False).returncode:
        raise KeryxError(f"The editor {editor} failed, so nothing was changed.", fix="Set EDITOR.")


def _cell(value: object) -> str:
    text = printable(" ".join(("" if value is None else str(value)).split()))
    return text if len(text) <= _CELL_CHARACTERS else f"{text[: _CELL_CHARACTERS - 1]}…"
