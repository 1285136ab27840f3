"""A tool is a typed function: its signature is its schema, and its effect decides approval."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, get_type_hints

from pydantic import BaseModel, ValidationError, create_model

from agent_core.policy import Effect, Intent, Reach
from agent_core.turn import Turn
from config.errors import KeryxError
from memory.journal.entries import StoredFile, ToolSpec
from memory.scopes import Role


class ToolError(Exception):
    """A failure that the model can mend. Say what was wrong and what to do instead."""


class Interrupted(asyncio.CancelledError):
    """Raised by a cancelled tool to keep what it had produced."""


@dataclass(frozen=True)
class Output:
    """A result with more to it than text."""

    text: str
    failed: bool = False
    taint: str | None = None
    """Where its untrusted text came from, such as "a web page"."""
    files: tuple[StoredFile, ...] = ()
    refs: tuple[str, ...] = ()
    ends_turn: bool = False
    """The turn ends here, with no answer but what the tool itself said."""


Arguments = Mapping[str, Any]


class Tool(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def repeatable(self) -> bool:
        """Safe to run again after a crash even though it is not a read."""

    @property
    def essential(self) -> bool:
        """Worth its tokens in the lean prompt."""

    def parse(self, arguments: Arguments) -> Arguments: ...

    async def intent(self, turn: Turn, arguments: Arguments) -> Intent: ...

    async def run(self, turn: Turn, arguments: Arguments) -> Output: ...


Function = Callable[..., Awaitable[str | Output]]
IntentOf = Callable[[Turn, Arguments], Awaitable[Intent]]


@dataclass(frozen=True)
class FunctionTool:
    function: Function
    declared: Intent | IntentOf
    untrusted: str | None
    repeatable: bool
    essential: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def spec(self) -> ToolSpec:
        schema = _terse(self._shape.model_json_schema())
        description = " ".join((self.function.__doc__ or "").split())
        return ToolSpec(self.name, description, json.dumps(schema, separators=(",", ":")))

    def parse(self, arguments: Arguments) -> Arguments:
        # Models write null for "not given".
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return dict(self._shape.model_validate(given))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Wrong arguments. {'; '.join(problems)}.") from None

    async def intent(self, turn: Turn, arguments: Arguments) -> Intent:
        declared = self.declared
        return declared if isinstance(declared, Intent) else await declared(turn, arguments)

    async def run(self, turn: Turn, arguments: Arguments) -> Output:
        try:
            result = await self.function(turn, **arguments)
        except (ToolError, KeryxError) as error:
            if not self.untrusted:
                raise
            return Output(f"Error: {error}", failed=True, taint=self.untrusted)  # It may quote it.
        return result if isinstance(result, Output) else Output(result, taint=self.untrusted)

    @cached_property
    def _shape(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, **fields)


def tool(
    effect: Effect | IntentOf,
    reach: Reach = Reach.HOST,
    *,
    untrusted: str | None = None,
    repeatable: bool = False,
    essential: bool = False,
) -> Callable[[Function], FunctionTool]:
    """Make a tool of `async def name(turn, ...)`. Its docstring is what the model reads.

    Where the effect depends on the arguments, pass a function that returns the `Intent`.
    `untrusted` names the source of the text and errors that it returns; an `Output` names its own.
    """
    declared = Intent(effect, reach) if isinstance(effect, Effect) else effect
    return lambda function: FunctionTool(function, declared, untrusted, repeatable, essential)


@dataclass(frozen=True)
class Toolset:
    name: str
    summary: str
    """Its line in the prompt's index."""
    tools: Sequence[Tool]
    resident: bool = False
    """Declared in every prompt. Others cost one line until `find_tools` loads them."""
    role: Role = Role.OWNER
    """The lowest role that is offered it."""


def _terse(schema: Any) -> Any:
    """A schema without what costs tokens and tells a model nothing."""
    if isinstance(schema, list):
        return list(map(_terse, schema))
    if not isinstance(schema, dict):
        return schema
    terse = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            terse[key] = {name: _terse(inner) for name, inner in value.items()}
        elif key != "title" and not (key == "default" and value in (None, "", [], False)):
            terse[key] = _terse(value)
    options = [option for option in terse.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        del terse["anyOf"]
        terse = options[0] | terse
    return terse
