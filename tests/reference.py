"""Writes docs/reference.md from the help texts in the code: `python -m tests.reference`."""

import argparse
import asyncio
import json
import tempfile
from enum import Enum
from pathlib import Path

from pydantic import BaseModel

from agent_core.loop.opening import open_core
from config.home import Home
from config.settings import Config
from gateway.app import assemble
from gateway.cli import build_parser, subcommands

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
SHARED_FLAGS = {"help", "profile", "model"}
INTRODUCTION = """# Reference

Every command, chat command and setting. `python -m tests.reference` writes this page from the code.
`keryx tools` lists the tools, and `keryx plugins list` the plugins."""


def table(header, rows):
    lines = [" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in (header, *rows)]
    lines.insert(1, " | ".join("---" for _ in header))
    return "\n".join(f"| {line} |" for line in lines)


def commands(parser, words, summary=""):
    """Each runnable command as its words, its help and its arguments."""
    arguments = [
        action
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        and not isinstance(action, argparse._SubParsersAction)
        and not (action.dest in SHARED_FLAGS and action.default == argparse.SUPPRESS)
    ]
    choices = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    if not (choices and choices[0].required):
        yield words, summary, arguments
    for action in choices:
        for choice in action._choices_actions:
            yield from commands(action.choices[choice.dest], [*words, choice.dest], choice.help)


def spelled(action):
    value = "|".join(map(str, action.choices)) if action.choices else action.dest.upper()
    value = action.metavar or value
    if action.option_strings:
        return ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)


def runnable():
    parsers = next(
        action.choices
        for action in build_parser(list(subcommands()))._actions
        if isinstance(action, argparse._SubParsersAction)
    )
    for name, summary in subcommands().items():
        yield from commands(parsers[name], ["keryx", name], summary)


def command_rows():
    for words, does, arguments in runnable():
        listed = [
            f"`{spelled(action)}`" + (f" {action.help % vars(action)}" if explained(action) else "")
            for action in arguments
        ]
        yield f"`{' '.join(words)}`", does[:1].upper() + does[1:].rstrip("."), "<br>".join(listed)


def explained(action):
    return action.help and action.dest not in ("json", "yes")


def default_of(field):
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    value = value.value if isinstance(value, Enum) else value
    if value in (None, "", (), [], {}) or isinstance(value, BaseModel):
        return ""
    return f"`{json.dumps(value, default=str, ensure_ascii=False)}`"


def settings_tables(sections):
    for name in sorted({section.table for section in sections}):
        rows = {
            key: (f"`{key}`", f"`{section.variable(key)}`", default_of(field), field.description)
            for section in sections
            if section.table == name
            for key, field in section.model_fields.items()
        }
        yield f"### `[{name}]`" if name else "### Top level"
        yield table(("Key", "Variable", "Default", "Meaning"), rows.values())


async def page(root):
    async with open_core(Config(Home(root), {})) as core:
        commands = assemble(core, {}).features.commands
        chat = [
            (f"`/{name}`", command.role, command.summary)
            for name, command in sorted(commands.table.items())
        ]
        parts = [
            INTRODUCTION,
            "## Commands",
            "Each takes `--profile NAME` and `--model MODEL`. `--json` prints one JSON array, and "
            "`--yes` answers every question.",
            table(("Command", "Does", "Arguments"), command_rows()),
            "## Chat commands",
            table(("Command", "Lowest role", "Does"), chat),
            "## Settings",
            *settings_tables(core.plugins.sections),
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PAGE.write_text(asyncio.run(page(Path(scratch))))
