"""Reading another program's files: never writing to them, and losing only what is broken."""

import contextlib
import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import json5
import yaml
import zstandard

from agent_core.models.providers import PRESETS
from config.errors import KeryxError
from config.files import read_text
from config.settings import read_dotenv
from config.text import well_formed
from gateway.features.importers.imported_home import ImportedHome
from memory.journal.entries import Status, ToolResult

FILE_BYTES = 512 * 1024 * 1024
UNUSED = "Keryx has no use for it"
SIGN_IN = "a sign-in belongs to the program that made it; use a key, or `keryx model login`"
MALFORMED = (
    *(KeryxError, OSError, sqlite3.Error, yaml.YAMLError, zstandard.ZstdError, RecursionError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)
_COPY_ATTEMPTS = 5
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_PROVIDERS = {
    "openai-api": "openai",
    "openai-codex": "chatgpt",
    "kimi-coding": "kimi",
    "kimi-coding-cn": "kimi-cn",
    "moonshot": "kimi",
    "google": "gemini",
}


@contextlib.contextmanager
def skipping_malformed(home: ImportedHome, what: str) -> Iterator[None]:
    """Any part of a home may have any shape. One that has the wrong one is listed, and skipped."""
    try:
        yield
    except MALFORMED as error:
        said = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        home.skip(what, f"it cannot be read: {said.strip().partition(chr(10))[0][:200]}")


@contextlib.contextmanager
def refusing_malformed(path: Path) -> Iterator[None]:
    """For the settings, which name the workspace and the time zone, so that all hangs on them."""
    try:
        yield
    except MALFORMED as error:
        where = getattr(error, "problem_mark", None)
        said = f"see line {where.line + 1}" if where else str(error)[:200].rstrip(".")
        raise KeryxError(f"Cannot read {path}: {said}.", fix="Mend it first.") from None


def whole(path: Path) -> bytes:
    if path.stat().st_size > FILE_BYTES:
        raise ValueError(f"it is over {FILE_BYTES:,} bytes")
    return path.read_bytes()


def loose_json(text: str) -> Any:
    """With comments and trailing commas, as people leave it."""
    try:
        return json.loads(text)
    except ValueError:  # json5 is slow, and leaves an escaped emoji as two halves.
        return json.loads(well_formed(json.dumps(json5.loads(text), ensure_ascii=False)))


def parsed(path: Path, parse: Callable[[str], Any] = loose_json) -> Any:
    """An empty table for a missing or empty file."""
    text = (read_text(path, FILE_BYTES) or "").strip()
    return (parse(text) if text else None) or {}


class Tree:
    """Settings that are ticked off as they are read, so that the rest can be listed."""

    def __init__(self, path: Path, parse: Callable[[str], Any] = loose_json) -> None:
        with refusing_malformed(path):
            self._rest = dict(parsed(path, parse))
        self._name = path.name

    def take(self, *path: str) -> Any:
        table = self.peek(*path[:-1])
        return table.pop(path[-1], None) if isinstance(table, dict) else None

    def peek(self, *path: str) -> Any:
        found: Any = self._rest
        for step in path:
            found = found.get(step) if isinstance(found, dict) else None
        return found

    def leave_the_rest(self, home: ImportedHome) -> None:
        for key in _keys(self._rest, 3):
            home.skip(key, f"Keryx has no such setting (from {self._name})")


def _keys(table: Mapping[str, Any], depth: int) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and depth > 1:
            yield from (f"{key}.{inner}" for inner in _keys(value, depth - 1))
        elif value not in (None, "", [], {}):
            yield str(key)


def read_variables(home: ImportedHome, path: Path) -> None:
    with skipping_malformed(home, path.name):
        why = "it is not NAME=value"
        home.variables |= read_dotenv(path, lambda line: home.skip(f"line {line} of .env", why))


def filled(home: ImportedHome, text: object) -> str:
    """With each `${NAME}` that the home's `.env` has."""
    return _PLACEHOLDER.sub(lambda found: home.variables.get(found[1], found[0]), str(text or ""))


def listed(value: object) -> list[str]:
    items = value if isinstance(value, list) else str(value or "").strip("[] ").split(",")
    return [name for item in items if (name := str(item).strip().strip("\"'"))]


def provider_here(name: str) -> str | None:
    name = _PROVIDERS.get(name, name)
    return name if name in (*PRESETS, "openai", "chatgpt") else None


def keep_key(home: ImportedHome, provider: str, key: str) -> None:
    here = provider_here(provider) or ""
    names = PRESETS[here].keys if here in PRESETS else ()
    if here == "openai" and here not in PRESETS:
        names = ("OPENAI_API_KEY",)
    known = [home.variables[name] for name in names if name in home.variables]
    if names and not known:
        home.variables[names[0]] = key
    elif key not in known:
        why = "Keryx takes one key for a provider" if names else "Keryx lacks that provider"
        home.skip(f"a key for {provider}", why)


def add_server(home: ImportedHome, name: str, url: str, key: str, **more: object) -> str:
    """Returns its name, as models' names start with it."""
    name = "-".join(re.findall(r"[a-z0-9]+", name.lower())) or "custom"
    while home.settings.get(f"models.servers.{name}", {"base_url": url})["base_url"] != url:
        name += "-2"
    server = {"base_url": url, **{option: value for option, value in more.items() if value}}
    if unfilled := _PLACEHOLDER.fullmatch(key):
        server["key_variable"] = unfilled[1]
        home.remarks.append(f"The server {name} needs {unfilled[1]}: add it to .env.")
    elif key:
        server["key_variable"] = variable = f"SERVER_{name.upper().replace('-', '_')}_API_KEY"
        home.variables[variable] = key
    home.settings[f"models.servers.{name}"] = server
    return name


@contextlib.contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """A copy, since even reading a WAL database writes beside it. Empty if there is none."""
    parts = [path, Path(f"{path}-wal")]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(_COPY_ATTEMPTS):
            before = _stamps(parts)
            for part in parts:
                Path(folder, part.name).unlink(missing_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(part, Path(folder, part.name))
            if before == _stamps(parts):
                break
        else:
            raise KeryxError("it keeps changing. Stop its program, and migrate again")
        with contextlib.closing(sqlite3.connect(Path(folder, path.name))) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield connection


def _stamps(paths: Iterable[Path]) -> list[tuple[int, int]]:
    return [(s.st_size, s.st_mtime_ns) for s in (path.stat() for path in paths if path.exists())]


def rows(
    db: sqlite3.Connection, table: str, rest: str = "", *values: object
) -> list[dict[str, Any]]:
    """As tables, since versions differ in their columns. None where the table is missing."""
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (table,)).fetchone():
        return []
    return list(map(dict, db.execute(f"SELECT * FROM {table} {rest}", values)))


def moment(value: object) -> float:
    """From ISO 8601, or from Unix seconds or milliseconds."""
    if isinstance(value, int | float):
        return value / 1000 if value > 1e11 else value
    return datetime.fromisoformat(str(value)).timestamp()


def words_of(content: object) -> str:
    """A message's text, from a string or a list of parts."""
    if not isinstance(content, list):
        return str(content or "")
    parts = (part if isinstance(part, dict) else {"text": part} for part in content)
    said = (p.get("text") or ("[an image]" if "image" in p.get("type", "") else "") for p in parts)
    return "\n".join(filter(None, said))


def tool_result(call: object, tool: object, text: str, *, failed: bool = False) -> ToolResult:
    """Nothing says where its text came from, so it may have come from anywhere."""
    status = Status.ERROR if failed else Status.OK
    return ToolResult(str(call or ""), str(tool or ""), text, status, "imported tool output")


def skip_other_files(
    home: ImportedHome, folder: Path, read: Iterable[str], why: str = UNUSED
) -> None:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        passing = re.search(r"^\.|\.(lock|pid|log|bak(\.\d+)?)$|-(wal|shm)$", path.name)
        if path.name not in read and not passing and (path.is_file() or any(path.glob("*"))):
            home.skip(str(path.relative_to(folder)), why)
