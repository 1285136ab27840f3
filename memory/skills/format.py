"""The Agent Skills format. Reading forgives Hermes's and OpenClaw's forms; writing is strict."""

import difflib
import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from config.errors import KeryxError
from memory.skills.frontmatter import read_yaml

MAIN_FILE = "SKILL.md"
TEXT_CHARACTERS = 100_000
DESCRIPTION_CHARACTERS = 1024
NAME_CHARACTERS = 64
FILE_BYTES = 8 * 1024 * 1024
SKILL_BYTES = 20 * 1024 * 1024
FILES = 1000
_FRONTMATTER_CHARACTERS = 20_000
_COMPATIBILITY_CHARACTERS = 500
_FENCED = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$\n?(.*)", re.DOTALL | re.MULTILINE)
SYSTEMS = {"darwin": "macos", "win32": "windows"}

# Each condition's key in strict `metadata`, then where the looser forms keep it.
_CONDITIONS = {
    "platforms": ("platforms", "os"),
    "requires-tools": ("requires_tools",),
    "requires-toolsets": ("requires_toolsets",),
    "requires-env": ("required_environment_variables", "env"),
    "requires-programs": ("bins",),
    "requires-any-program": ("anyBins",),
    "fallback-for-tools": ("fallback_for_tools",),
    "fallback-for-toolsets": ("fallback_for_toolsets",),
    "tags": ("tags",),
}


class SkillError(KeryxError):
    pass


@dataclass(frozen=True)
class Card:
    """What is known of a skill without opening it."""

    name: str
    description: str = ""
    lists: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Its conditions and tags, by their keys in `metadata`."""
    error: str = ""


@dataclass(frozen=True)
class Package:
    """A whole skill: the text of its SKILL.md, and its support files by relative path."""

    text: str
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def body(self) -> str:
        return (found[2] if (found := _FENCED.match(self.text)) else self.text).strip()

    @property
    def everything(self) -> dict[str, bytes]:
        return {MAIN_FILE: self.text.encode(), **dict(sorted(self.files.items()))}

    @property
    def digest(self) -> str:
        listing = [(path, digest_of(data)) for path, data in self.everything.items()]
        return digest_of(json.dumps(listing).encode())

    def with_body(self, body: str) -> "Package":
        head = self.text[: found.start(2)] if (found := _FENCED.match(self.text)) else ""
        return Package(f"{head.rstrip()}\n\n{body.strip()}\n", self.files)

    def check(self) -> None:
        if len(self.text) > TEXT_CHARACTERS:
            raise SkillError(
                f"{MAIN_FILE} is longer than {TEXT_CHARACTERS:,} characters.",
                fix="Move the details to files under references/.",
            )
        check_size({path: len(data) for path, data in self.files.items()})
        for path in self.files:
            check_path(path)
            if path.lower() == MAIN_FILE.lower() or any(
                other.startswith(f"{path}/") for other in self.files
            ):
                raise SkillError(f"{path!r} is already in use.", fix="Choose another path.")


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def check_size(sizes: Mapping[str, int]) -> None:
    if large := [path for path, size in sizes.items() if size > FILE_BYTES]:
        raise SkillError(f"{large[0]} is larger than {FILE_BYTES:,} bytes.", fix="Leave it out.")
    if len(sizes) > FILES or sum(sizes.values()) > SKILL_BYTES:
        raise SkillError(
            f"A skill may hold {FILES:,} files and {SKILL_BYTES:,} bytes.", fix="Leave some out."
        )


def check_path(path: str) -> None:
    parts = path.split("/")
    if "\\" in path or not path.isprintable() or {"", ".", "..", ".git"} & set(parts):
        raise SkillError(f"{path!r} is not a path inside the skill's folder.")
    if any(len(part.encode()) > 200 for part in parts) or len(path) > 500:
        raise SkillError(f"The path {path[:60]!r}… is too long.")


def slug(name: str) -> str:
    """The nearest name that the format allows."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    return "-".join(words).encode()[:200].decode(errors="ignore")[:NAME_CHARACTERS].strip("-")


def read_card(text: str, folder: str, reader: Callable[[str], dict[str, Any]] = read_yaml) -> Card:
    """Never raises: what is wrong is in the card's `error`."""
    fallback = slug(folder) or "skill"
    found = _FENCED.match(text)
    if not found:
        problem = "must start with a name and a description between two `---` lines"
        return Card(fallback, error=f"{MAIN_FILE} {problem}.")
    if len(found[1]) > _FRONTMATTER_CHARACTERS:
        problem = f"has over {_FRONTMATTER_CHARACTERS:,} characters of frontmatter"
        return Card(fallback, error=f"{MAIN_FILE} {problem}.")
    fields = reader(found[1])
    name = slug(_text(fields.get("name"))) or fallback
    if not (description := _text(fields.get("description"))):
        return Card(name, error=f"{MAIN_FILE} has no `description`.")
    places = _places(fields)
    lists = {}
    for key, others in _CONDITIONS.items():
        names = [n for place in places for k in (key, *others) for n in _names(place.get(k))]
        if key == "platforms":
            names = [SYSTEMS.get(system.lower(), system.lower()) for system in names]
        if names:
            lists[key] = tuple(dict.fromkeys(names))
    return Card(name, description[:DESCRIPTION_CHARACTERS], lists)


def compose(name: str, description: str, body: str) -> str:
    description = " ".join(description.split())[:DESCRIPTION_CHARACTERS]
    return (
        f"---\nname: {_quoted(name)}\ndescription: {_quoted(description)}\n---\n\n{body.strip()}\n"
    )


def strict(package: Package, name: str) -> Package:
    """The same skill as the specification wants it. Looser keys move into `metadata`."""
    card = read_card(package.text, name)
    if card.error or not (found := _FENCED.match(package.text)):
        raise SkillError(f"The skill `{name}` cannot be read: {card.error}", fix="Correct it.")
    fields = read_yaml(found[1])
    top = {"name": name, "description": card.description}
    for key in ("license", "compatibility", "allowed-tools"):
        top[key] = _text(fields.get(key))
    top["compatibility"] = top["compatibility"][:_COMPATIBILITY_CHARACTERS]
    moved = {*top, *(other for others in _CONDITIONS.values() for other in others)}
    metadata = {
        key: _text(value)
        for place in _places(fields)
        for key, value in place.items()
        if key not in moved and _text(value)
    }
    metadata |= {key: ", ".join(names) for key, names in card.lists.items()}
    lines = [f"{key}: {_quoted(value)}" for key, value in top.items() if value]
    if metadata:
        lines.append("metadata:")
    lines += [f"  {_quoted(key)}: {_quoted(value)}" for key, value in sorted(metadata.items())]
    return Package("\n".join(["---", *lines, "---", "", package.body, ""]), package.files)


def diff(old: Package | None, new: Package | None) -> str:
    before, after = (package.everything if package else {} for package in (old, new))
    lines: list[str] = []
    for path in dict.fromkeys([*before, *after]):
        pair = before.get(path, b""), after.get(path, b"")
        if pair[0] != pair[1] and any(b"\0" in data for data in pair):
            lines.append(f"The binary file {path} differs.")
        elif pair[0] != pair[1]:
            first, second = (data.decode(errors="replace").splitlines() for data in pair)
            lines += difflib.unified_diff(first, second, path, path, lineterm="", n=1)
    return "\n".join(lines)


def _places(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Every mapping that may hold a condition."""
    places = [fields]
    for key in ("metadata", "hermes", "openclaw", "clawdbot", "moltbot", "requires"):
        places += [place[key] for place in places if isinstance(place.get(key), dict)]
    return places


def _text(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return " ".join(" ".join(item for item in items if isinstance(item, str)).split())


def _names(value: object) -> list[str]:
    if isinstance(value, list):
        needed = (i for i in value if not (isinstance(i, dict) and i.get("optional") == "true"))
        value = [item.get("name") if isinstance(item, dict) else item for item in needed]
    return re.findall(r"[^\s,\[\]\"']+", _text(value))


def _quoted(text: str) -> str:
    if re.fullmatch(r"[A-Za-z][\w .,;()/'-]*", text) and "---" not in text:
        return text
    # The reference validator ends the frontmatter at the first `---`, even inside a value.
    printable = "".join(filter(str.isprintable, text))
    return json.dumps(printable, ensure_ascii=False).replace("---", r"-\x2d-")
