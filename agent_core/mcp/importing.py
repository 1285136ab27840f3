"""Reads servers as other programs describe them, and saves them with their secrets apart."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import json5
from pydantic import ValidationError

from agent_core.mcp.settings import (
    LONGEST_TIMEOUT,
    NAME_CHARACTERS,
    PLACEHOLDER,
    McpSettings,
    ServerSettings,
    slug,
)
from config.editing import save_settings, save_variables
from config.errors import KeryxError
from config.secrets import SECRET_SHAPES
from config.settings import Config
from config.text import well_formed

# A long run with a digit in it, after the host: many hosted servers take their key that way.
_KEY_IN_A_URL = re.compile(r"^https?://[^/]+/(?:.*?[^\w-])?(?=[\w-]*\d)[\w-]{20}")
_HOLDERS = ("mcpServers", "mcp_servers", "mcp", "servers", "context_servers")
_SYNONYMS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "environment": "env",
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
}
_SECRET_WORDS = re.compile(
    r"token|key|secret|passw|auth|cookie|credential|(?<![a-z])(pat|pass|pwd|dsn)(?![a-z])", re.I
)
_UNFILLABLE = re.compile(r"\$\{[^}]*\}")
_TYPOGRAPHY = str.maketrans("“”„", '"""')
_EXAMPLE = 'It should look like {"mcpServers": {"name": {"command": "..."}}}.'


@dataclass
class Imported:
    servers: dict[str, ServerSettings] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was changed or left out, for the person to read."""


def parse_servers(text: str) -> Imported:
    """JSON as READMEs print it: with comments, trailing commas, or no outer braces."""
    text = re.sub(r"^```\w*$", "", text.replace("\xa0", " ").strip(), flags=re.MULTILINE).strip()
    if '"' not in text:
        text = text.translate(_TYPOGRAPHY)
    try:
        document = json5.loads(
            f"{{{text}\n}}" if text.startswith('"') else text, allow_duplicate_keys=False
        )
    except (ValueError, RecursionError) as error:
        raise KeryxError(
            f"That is not valid JSON ({str(error).replace('<string>:', 'line ')}).", fix=_EXAMPLE
        ) from None
    # json5 leaves an escaped emoji as two halves.
    return read_servers(json.loads(well_formed(json.dumps(document, ensure_ascii=False))))


def read_servers(document: object) -> Imported:
    """From a whole settings file, already parsed, or just its table of servers by name."""
    while isinstance(document, Mapping) and (
        holder := next((k for k in _HOLDERS if k in document and not _is_server(document[k])), None)
    ):
        document = document[holder]
    if not isinstance(document, Mapping) or not any(map(_is_server, document.values())):
        raise KeryxError("It names no MCP server with a `command` or a `url`.", fix=_EXAMPLE)
    imported = Imported()
    for given, entry in document.items():
        name = re.sub(r"[^\w-]+", "-", str(given), flags=re.ASCII).strip("-_")
        name = name[-NAME_CHARACTERS:].strip("-_") or "server"
        if slug(name) in map(slug, imported.servers):
            raise KeryxError(f"Two servers would be called {name!r}.", fix="Rename one.")
        if name != given:
            imported.notes.append(f"{given!r} is called {name} here.")
        imported.servers[name] = read_server(name, entry, imported.notes)
    return imported


def read_server(name: str, entry: object, notes: list[str]) -> ServerSettings:
    if not isinstance(entry, Mapping):
        raise KeryxError(f"The server {name} is not an object.", fix="Give it a command or a URL.")
    values = _translated({_SYNONYMS.get(k) or k: v for k, v in entry.items() if v is not None})
    oauth = values.get("oauth")
    usable = set(ServerSettings.model_fields) - (
        set() if isinstance(oauth, Mapping) and "issuer" in oauth else {"oauth"}
    )
    if unknown := [str(key) for key, value in values.items() if key not in usable and value]:
        notes.append(f"{name}: left out {', '.join(unknown)}, which Keryx does not use.")
    try:
        settings = ServerSettings(**{key: values[key] for key in usable if key in values})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (name, *first["loc"])))
        problem = first["msg"].removeprefix("Value error, ")
        raise KeryxError(f"{where} is not valid: {problem}.", fix="Correct it.") from None
    for unfillable in _UNFILLABLE.findall(PLACEHOLDER.sub("", settings.model_dump_json())):
        notes.append(f"{name}: Keryx cannot fill in {unfillable}. Replace it in config.toml.")
    return settings


def save_servers(config: Config, servers: Mapping[str, ServerSettings]) -> None:
    """Add or replace them. Secrets go to `.env`, since the agent can read `config.toml`."""
    _check_editable(config)
    try:
        McpSettings(servers={**config.read(McpSettings).servers, **servers})
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise KeryxError(f"Not saved: {problem}.", fix="Choose another name.") from None
    variables: dict[str, str | None] = {}
    tables: dict[str, object] = {}
    for name, settings in servers.items():
        tables[f"mcp.servers.{name}"], moved = _without_secrets(name, settings)
        variables |= moved
    if variables:
        save_variables(config.home, variables)
    save_settings(config.home, tables)


def remove_server(config: Config, name: str) -> None:
    """With the secrets that `save_servers` moved for it, unless another server uses them."""
    _check_editable(config)
    servers = config.read(McpSettings).servers
    uses = {
        other: {found[0] for found in PLACEHOLDER.findall(settings.model_dump_json())}
        for other, settings in servers.items()
    }
    own = uses.pop(name).difference(*uses.values())
    save_settings(config.home, {f"mcp.servers.{name}": None})
    if moved := [variable for variable in own if variable.startswith(_variable_prefix(name))]:
        save_variables(config.home, dict.fromkeys(moved))


def _check_editable(config: Config) -> None:
    if (found := config.found(McpSettings).get("servers")) and found.source != "config.toml":
        raise KeryxError(f"KERYX_MCP_SERVERS is set in {found.source}.", fix="Change it there.")


def _is_server(entry: object) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(entry, Mapping) and any(isinstance(entry.get(k), str | list) for k in keys)


def _translated(values: dict[str, Any]) -> dict[str, Any]:
    kinds = (values.pop("type", None), values.pop("transport", None))
    if "sse" in kinds or (not any(kinds) and re.search(r"/sse/?(\?|$)", str(values.get("url")))):
        values["transport"] = "sse"
    if str(values.pop("disabled", False)).lower() == "true":
        values["enabled"] = False
    if isinstance(tools := values.get("tools"), Mapping):
        values |= {key: tools[key] for key in ("include", "exclude") if key in tools}
        del values["tools"]
    timeout = values.get("timeout")
    if isinstance(timeout, int | float) and timeout > LONGEST_TIMEOUT:  # Some count milliseconds.
        values["timeout"] = timeout / 1000
    for key in ("command", "url", "cwd"):
        if isinstance(values.get(key), str):
            values[key] = values[key].strip()
    for key in ("env", "headers"):
        if isinstance(values.get(key), Mapping):
            values[key] = {
                name: str(value).lower() if isinstance(value, bool) else value
                for name, value in values[key].items()
                if value is not None
            }
    return values | _command_line(values.get("command"), values.get("args", []))


def _command_line(command: object, args: object) -> dict[str, Any]:
    """A command may come as a list, or as one line. A path may hold spaces, so it is not split."""
    try:
        words = shlex.split(args) if isinstance(args, str) else args
        if isinstance(command, str) and re.match(r"[\w.-]+ ", command):
            command = shlex.split(command)
    except ValueError:
        raise KeryxError("A command has an unclosed quote.", fix="Close it.") from None
    if isinstance(command, list) and command and isinstance(words, list):
        return {"command": command[0], "args": [*command[1:], *words]}
    return {"args": words}


def _variable_prefix(server: str) -> str:
    return f"MCP_{slug(server).upper()}__"


def _without_secrets(name: str, settings: ServerSettings) -> tuple[dict[str, Any], dict[str, str]]:
    table = settings.model_dump(mode="json", exclude_defaults=True)
    moved: dict[str, str] = {}

    def keep(label: str, value: str, *, secret: object) -> str:
        if not (secret or SECRET_SHAPES.search(value)) or not value or "${" in value:
            return value
        # This ending is what has its value masked in logs and output.
        variable = f"{_variable_prefix(name)}{slug(label).upper()}_SECRET"
        while variable in moved:
            variable = variable.replace("_SECRET", "_2_SECRET")
        scheme = re.match(r"(Bearer |Basic |--?[\w-]+=)?", value)
        start = scheme.end() if scheme else 0
        moved[variable] = value[start:]
        return f"{value[:start]}${{{variable}}}"

    for key in ("env", "headers"):
        for label, value in table.get(key, {}).items():
            table[key][label] = keep(label, value, secret=_SECRET_WORDS.search(label))
    for number, value in enumerate(settings.args):
        before = settings.args[number - 1] if number and not value.startswith("-") else ""
        label = re.match(r"[\w-]+[=:]", value) or re.fullmatch(r"-[\w-]+", before)
        secret = (label and _SECRET_WORDS.search(label[0])) or _KEY_IN_A_URL.search(value)
        table["args"][number] = keep(f"arg{number}", value, secret=secret)
    if settings.url:
        secret = _SECRET_WORDS.search(settings.url.partition("?")[2])
        secret = secret or _KEY_IN_A_URL.search(settings.url)
        table["url"] = keep("url", settings.url, secret=secret)
    if settings.oauth and settings.oauth.client_secret:
        table["oauth"]["client_secret"] = keep("client", settings.oauth.client_secret, secret=True)
    return table, moved
