"""Fits a tool to one turn: a shorter schema, and the other names that models give arguments."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

from agent_core.policy import Intent
from agent_core.sandboxes.backends import Backends
from agent_core.sandboxes.workplace import choices
from agent_core.tool import Arguments, Output, Tool
from agent_core.turn import Turn
from memory.journal.entries import ToolSpec

_OTHER_NAMES = {
    "command": ("cmd", "script"),
    "code": ("script", "source"),
    "path": ("file_path", "filepath", "file", "filename", "file_name", "directory"),
    "content": ("contents", "text", "file_text"),
    "old_string": ("old_str", "old_text", "old"),
    "new_string": ("new_str", "new_text", "new"),
    "pattern": ("query", "regex"),
    "file_glob": ("glob", "include"),
    "workdir": ("cwd",),
    "id": ("session_id", "process_id"),
    "data": ("input", "text"),
}


@dataclass(frozen=True)
class Forgiving:
    tool: Tool
    spec: ToolSpec

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def repeatable(self) -> bool:
        return self.tool.repeatable

    @property
    def essential(self) -> bool:
        return self.tool.essential

    def parse(self, arguments: Arguments) -> Arguments:
        meant = {
            name: arguments[other]
            for name, others in _OTHER_NAMES.items()
            for other in others
            if other in arguments
        }
        given = {**meant, **arguments}
        if isinstance(given.get("content"), dict | list):
            given["content"] = json.dumps(given["content"], indent=2, ensure_ascii=False) + "\n"
        return self.tool.parse(given)

    async def intent(self, turn: Turn, arguments: Arguments) -> Intent:
        return await self.tool.intent(turn, arguments)

    async def run(self, turn: Turn, arguments: Arguments) -> Output:
        return await self.tool.run(turn, arguments)


def fitted(turn: Turn, tool: Tool, unlisted: Collection[str] = ()) -> Forgiving:
    """Arguments that the schema leaves out still work. A lean one has only those required."""
    named = turn.core.shared(Backends).settings.backends if tool.name == "terminal" else {}
    about = "; ".join(f"{name}: {b.about}" for name, b in named.items() if b.about)
    backends = tuple(choices(turn))
    return Forgiving(tool, _shortened(tool.spec, turn.lean, tuple(unlisted), backends, about))


@lru_cache(maxsize=64)
def _shortened(
    spec: ToolSpec, lean: bool, unlisted: tuple[str, ...], backends: tuple[str, ...], about: str
) -> ToolSpec:
    schema = json.loads(spec.parameters)
    shown = {
        name: shape
        for name, shape in schema["properties"].items()
        if (name in schema.get("required", ()) or not lean)
        and name not in unlisted
        and (name != "backend" or len(backends) > 1)
    }
    if "backend" in shown:
        shown["backend"] = {"type": "string", "enum": backends}
        if about:
            shown["backend"]["description"] = about
    parameters = json.dumps(schema | {"properties": shown}, separators=(",", ":"))
    return replace(spec, parameters=parameters)
