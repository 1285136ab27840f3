"""Reads JSON Lines and CSV files a row at a time, however they were saved."""

import contextlib
import csv
import json
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from agent_core.documents.encodings import likely_encoding
from config.errors import KeryxError
from config.text import well_formed

LINE_CHARACTERS = 32 * 1024 * 1024
PROMPT_CHARACTERS = 200_000
_BLOCK = 100_000
_SEPARATORS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 10


class Prompt(BaseModel):
    """Any other field is passed on to its result."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    prompt: str = Field(pattern=r"\S", max_length=PROMPT_CHARACTERS)
    files: dict[str, str] = Field({}, max_length=1000)
    """What its workspace starts with, by path."""
    check: str = Field("", max_length=20_000)
    """A command that scores the finished workspace."""

    def checksum(self) -> int:
        """Never 0, which stands for a prompt that has no result."""
        text = json.dumps([self.prompt, self.files, self.check], ensure_ascii=False)
        return zlib.crc32(text.encode()) or 1

    @field_validator("files")
    @classmethod
    def _inside(cls, files: dict[str, str]) -> dict[str, str]:
        for path in map(PurePosixPath, files):
            if path.is_absolute() or ".." in path.parts or not path.name or "\0" in str(path):
                raise ValueError(f"{str(path)!r} is not a path inside the workspace")
        return files


@dataclass(frozen=True)
class Malformed:
    reason: str


def read_prompts(path: Path) -> Iterator[tuple[int, Prompt | Malformed]]:
    """Each row with the line on which it starts."""
    rows = _csv_rows(path) if path.suffix.lower() in (".csv", ".tsv") else read_json_lines(path)
    for line, row in rows:
        yield line, row if isinstance(row, Malformed) else _prompt(row)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and its value, which may be `Malformed`."""
    with _opened(path) as file:
        for number, line in enumerate(_lines(file), 1):
            if text := line.strip().lstrip("\ufeff"):
                yield number, _parsed(text)


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text, strict=False)
        # An escape can stand for half a character, which nothing could store.
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "nested too deeply")
        return Malformed(f"It is not JSON ({reason}). Put one whole object on each line.")


def _prompt(row: Any) -> Prompt | Malformed:
    if not isinstance(row, dict):
        return Malformed('It is not an object such as {"prompt": "..."}.')
    try:
        return Prompt.model_validate({key: v for key, v in row.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        empty = first["type"] in ("missing", "string_pattern_mismatch")
        problem = "is missing or empty" if empty else f"is not valid: {first['msg']}"
        return Malformed(f"`{first['loc'][0]}` {problem}.")


def _csv_rows(path: Path) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(LINE_CHARACTERS)
    with _opened(path) as file:
        lines = _lines(file)
        above, separator, header = _header(lines, path)
        for line, cells in _records(lines, above + 1, separator):
            if isinstance(cells, Malformed):
                yield line, cells
            elif any(cell.strip() for cell in cells[len(header) :]):
                yield (
                    line,
                    Malformed(f"It has too many cells. Quote text that has a {separator!r}."),
                )
            elif any(cell.strip() for cell in cells):
                yield line, {k: v for k, v in zip(header, cells, strict=False) if k and v}


def _records(
    lines: Iterator[str], line: int, separator: str
) -> Iterator[tuple[int, list[str] | Malformed]]:
    """A quote that is never closed costs its own line, and not the rows that it ran into."""
    again: deque[str] = deque()
    taken: list[str] = []

    def take() -> str:
        taken.append(again.popleft() if again else next(lines, ""))
        return taken[-1]

    while True:
        reader = csv.reader(iter(take, ""), delimiter=separator, strict=True, skipinitialspace=True)
        try:
            if (cells := next(reader, None)) is None:
                return
            yield line, cells
            line += len(taken)
        except csv.Error as error:
            yield line, Malformed(f"Its quotes do not pair ({error}).")
            again.extendleft(reversed(taken[1:]))
            line += 1
        taken.clear()


def _header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in zip(range(1, _LINES_ABOVE_THE_HEADER + 1), lines, strict=False):
        for separator in _SEPARATORS:
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator))]
            if "prompt" in names:
                return number, separator, names
    raise KeryxError(f"{path} has no `prompt` column.", fix="Name the columns in its first line.")


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(LINE_CHARACTERS + 1):
        if len(line) > LINE_CHARACTERS:
            raise KeryxError(f"{file.name} has a line of over {LINE_CHARACTERS:,} characters.")
        yield line


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    if not path.is_file():
        raise KeryxError(f"{path} is not a file.", fix="Give a JSON Lines or CSV file.")
    with path.open(encoding=_encoding(path), errors="replace") as file:
        yield file


def _encoding(path: Path) -> str:
    """That of the first block of whole lines that is not plain UTF-8."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(LINE_CHARACTERS), b"")
        return next((name for name in map(likely_encoding, blocks) if name != "utf-8"), "utf-8")
