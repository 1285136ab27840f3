"""Model and tool text, made fit for a terminal."""

import json
import re
from dataclasses import dataclass
from typing import Any

from config.text import printable, well_formed

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_LINE_CHARACTERS = 160


def harmless(text: str) -> str:
    """Colour codes and Windows line ends are dropped; any other control shows as a mark."""
    return printable(well_formed(_COLOURS.sub("", text).replace("\r\n", "\n")))


def one_line(text: str) -> str:
    line = " ".join(harmless(text[: 10 * _LINE_CHARACTERS]).split())
    return line if len(line) <= _LINE_CHARACTERS else f"{line[: _LINE_CHARACTERS - 1]}…"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Call":
        name, _, raw = text.partition(" ")
        try:
            arguments = json.loads(raw)
        except (ValueError, RecursionError):
            arguments = None
        return cls(one_line(name), arguments if isinstance(arguments, dict) else {"": raw})

    @property
    def gist(self) -> str:
        main = [
            self.arguments[key] for key in ("command", "pattern", "path") if key in self.arguments
        ]
        return one_line(" ".join(map(str, main or self.arguments.values())))
