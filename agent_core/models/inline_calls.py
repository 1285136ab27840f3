"""Reasoning and tool calls that a model wrote into its text, where they do not belong."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from agent_core.models.contract import BadAnswer, Item, Request, Said
from agent_core.models.json_text import json_at
from memory.journal.entries import Answer, ToolCall, ToolResult, ToolSpec

OPEN, CLOSE = "<think>", "</think>"
MARKUP = r"<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>"
BARE = r'(?:\[\s*)?\{\s*"(?:name|tool|function|type|arguments)"'
_CALL = re.compile(rf"(?P<markup>{MARKUP})|^{BARE}", re.M)
_FENCED = re.compile(r"```(?:json|tool_call)?\s*([{\[].*)```", re.S)
_BETWEEN = re.compile(r"(?:[\s,;]|</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)*")
_FUNCTION = re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.S)
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.S)
_NAME_FIRST = re.compile(r"([\w.-]+)(?:\[ARGS\])?\s*(?=\{)")
_CANDIDATES = 20


def split_thinking(text: str, *, unopened: bool) -> tuple[str, str]:
    """The reasoning and the answer. With `unopened`, the chat template may have opened the tag."""
    before, closed, after = text.partition(CLOSE)
    if before.lstrip().startswith(OPEN):
        return before.lstrip().removeprefix(OPEN).strip(), after
    spoken_of = OPEN in before or _in_code(before) or before.endswith((" ", '"', "'", "(", "“"))
    return (before.strip(), after) if unopened and closed and not spoken_of else ("", text)


def split_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[str, list[ToolCall]]:
    """The words, and the calls to offered tools. Markup that is no such call is a bad answer."""
    offered = {tool.name: tool for tool in tools}
    fenced = _FENCED.fullmatch(text)
    source = fenced[1].strip() if fenced else text
    for _, found in zip(range(_CANDIDATES), _CALL.finditer(source), strict=False):
        before = source[: found.start()]
        if _in_code(before):
            continue
        calls, rest = _read_calls(source[found.start() :], offered)
        usable = calls and all(call.name in offered for call in calls)
        if found["markup"] and usable:
            return before.strip(), calls  # What follows a call was written without its result.
        if found["markup"] and not re.match(r"<tool_call> +[a-z]+ ", source[found.start() :]):
            raise BadAnswer(
                "The model wrote a tool call that could not be read.",
                fix="Turn on its server's tool parser, or use a model trained for tools.",
            )
        if usable and not rest:
            return before.strip(), calls
    return text, []


def with_tools_as_text(request: Request) -> Request:
    """The same request, for a server that refuses `tools`."""
    lines = [f"{tool.name}: {tool.description} {tool.parameters}" for tool in request.tools]
    guide = 'To use a tool, write <tool_call>{"name": "...", "arguments": {...}}</tool_call>.'
    system = "\n".join([request.system, "", guide, *lines])
    return replace(request, system=system, items=tuple(map(_as_text, request.items)), tools=())


def _as_text(item: Item) -> Item:
    if isinstance(item, ToolResult):
        return Said(f"<tool_response>\n{item.text}\n</tool_response>", item.files)
    if isinstance(item, Answer):
        calls = (
            f'<tool_call>{{"name": "{call.name}", "arguments": {call.arguments}}}</tool_call>'
            for call in item.calls
        )
        return Answer(item.text + "".join(calls))
    return item


def _in_code(before: str) -> bool:
    return bool(before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2)


def _read_calls(text: str, offered: dict[str, ToolSpec]) -> tuple[list[ToolCall], str]:
    calls: list[ToolCall] = []
    at = 0
    while True:
        at = between.end() if (between := _BETWEEN.match(text, at)) else at
        named = _NAME_FIRST.match(text, at)
        if function := _FUNCTION.match(text, at):
            calls.append(_tagged_call(function[1], function[2], offered))
            at = function.end()
        elif named and (found := json_at(text, named.end())):
            calls.append(_call(named[1], found[0]))
            at = found[1]
        elif (found := json_at(text, at)) and (more := list(_json_calls(found[0]))):
            calls += more
            at = found[1]
        else:
            return calls, text[at:]


def _json_calls(value: Any) -> Iterator[ToolCall]:
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            continue
        call = item["function"] if isinstance(item.get("function"), dict) else item
        name = call.get("name") or call.get("tool") or call.get("function")
        given = [call[key] for key in ("arguments", "parameters", "args") if key in call]
        if isinstance(name, str) and "description" not in call and (given or len(call) == 1):
            yield _call(name, given[0] if given else {})


def _tagged_call(name: str, body: str, offered: dict[str, ToolSpec]) -> ToolCall:
    if found := json_at(body.strip()):
        return _call(name, found[0])
    schema = json.loads(offered[name].parameters).get("properties", {}) if name in offered else {}
    arguments = {}
    for key, text in _PARAMETER.findall(body):
        found = None if schema.get(key, {}).get("type") == "string" else json_at(text)
        arguments[key] = found[0] if found and found[1] == len(text.rstrip()) else text
    return _call(name, arguments)


def _call(name: str, arguments: object) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall("", name, text)
