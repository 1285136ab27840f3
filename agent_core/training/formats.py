"""Journal records as OpenAI messages, and those as ShareGPT turns."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_core.loop.request import items_of
from agent_core.models.contract import Said
from memory.journal.entries import (
    Answer,
    Epoch,
    Message,
    Record,
    Summary,
    ToolResult,
    ToolSpec,
    TurnEnded,
)

Json = dict[str, Any]
FORMATS = ("sharegpt", "openai")

_TOOL_USE = """\
You can call the functions described between <tools> and </tools>. To call one, write JSON \
with its name and arguments between <tool_call> and </tool_call>. Each result comes back \
between <tool_response> and </tool_response>."""


@dataclass(frozen=True)
class Trajectory:
    messages: list[Json]
    tools: list[Json]

    @classmethod
    def of(
        cls, records: Sequence[Record], epochs: Sequence[Epoch], *, context: bool = False
    ) -> "Trajectory":
        """`context` keeps the persona, the pinned notes and what was recalled."""
        specs = {spec.name: spec for epoch in epochs for spec in epoch.tools}
        system = [{"role": "system", "content": e.system} for e in epochs[-1:] if context]
        messages = messages_of(records, context=context)
        while messages and messages[-1]["role"] == "user":
            messages.pop()
        return cls([*system, *messages] if messages else [], list(map(_tool, specs.values())))

    def cleaned(self, clean: Callable[[str], str]) -> "Trajectory":
        return replace(self, messages=[_cleaned(message, clean) for message in self.messages])

    def as_format(self, name: str) -> Json:
        if name == "openai":
            return {"messages": self.messages, "tools": self.tools}
        return {"conversations": _sharegpt(self)}


def messages_of(records: Sequence[Record], *, context: bool) -> list[Json]:
    """Each call is followed by its result, and no two messages of one speaker stand together."""
    shown = [
        record
        if context or not isinstance(record.entry, Message)
        else replace(record, entry=replace(record.entry, context=()))
        for record in records
        if not isinstance(record.entry, TurnEnded | Summary)
    ]
    messages: list[Json] = []
    for item in items_of(shown):
        match item:
            case Said(text, files):
                text = "\n".join([text, *(f"[File: {file.name}]" for file in files)])
                if messages and messages[-1]["role"] == "user":
                    text = f"{messages.pop()['content']}\n\n{text}"
                messages.append({"role": "user", "content": text})
            case Answer() if messages and (item.text or item.calls):
                if messages[-1]["role"] == "assistant":
                    item = replace(item, text=f"{messages.pop()['content']}\n\n{item.text}")
                messages.append(_assistant(item))
            case ToolResult(call, name, text) if messages:
                messages.append(
                    {"role": "tool", "tool_call_id": call, "name": name, "content": text}
                )
    return messages


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _loads(text: str) -> Any:
    """Python reads NaN and 1e999, and would write what is not JSON."""

    def number(digits: str) -> float | str:
        return float(digits) if math.isfinite(float(digits)) else digits

    return json.loads(text, parse_constant=str, parse_float=number)


def _tool(spec: ToolSpec) -> Json:
    function = {"name": spec.name, "description": spec.description}
    return {"type": "function", "function": function | {"parameters": json.loads(spec.parameters)}}


def _assistant(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    for call in answer.calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function}
        )
    return message


def with_arguments(message: Json, change: Callable[[str], Any]) -> Json:
    calls = [
        call | {"function": call["function"] | {"arguments": change(call["function"]["arguments"])}}
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


def _cleaned(message: Json, clean: Callable[[str], str]) -> Json:
    def within(value: Any, label: str = "") -> Any:
        """Value by value, so that the arguments stay JSON. A key such as `password` is a clue."""
        if isinstance(value, dict):
            return {clean(key): within(inner, f"{clean(key)}: ") for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(within, value))
        cleaned = clean(f"{label}{value}").removeprefix(label)
        return value if cleaned == str(value) else cleaned

    prose = {key: clean(message[key]) for key in ("content", "reasoning_content") if key in message}
    return with_arguments(message | prose, lambda text: dumps(within(_loads(text))))


def _sharegpt(trajectory: Trajectory) -> list[Json]:
    tools = [tool["function"] | {"required": None} for tool in trajectory.tools]
    turns = [{"from": "system", "value": f"{_TOOL_USE}\n<tools>\n{dumps(tools)}\n</tools>"}]
    for message in trajectory.messages:
        speaker, value = _turn(message)
        if speaker in ("system", "tool") and turns[-1]["from"] == speaker:
            value = f"{turns.pop()['value']}\n{value}"
        turns.append({"from": speaker, "value": value})
    return turns


def _turn(message: Json) -> tuple[str, str]:
    role, content = message["role"], message["content"]
    if role == "tool":
        result = {key: message[key] for key in ("tool_call_id", "name")}
        return role, _tagged("tool_response", [result | {"content": _embedded(content)}])
    if role != "assistant":
        return "human" if role == "user" else role, content
    thought = f"{message['reasoning_content']}\n" if "reasoning_content" in message else ""
    calls = (call["function"] for call in with_arguments(message, _loads).get("tool_calls", ()))
    said = "\n".join(filter(None, (content, _tagged("tool_call", calls))))
    return "gpt", f"<think>\n{thought}</think>\n{said}"


def _tagged(tag: str, values: Iterable[Json]) -> str:
    # The same JSON, in which no text can close the tag.
    texts = (dumps(value).replace(f"</{tag}", f"<\\/{tag}") for value in values)
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for text in texts)


def _embedded(text: str) -> Any:
    try:
        return _loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
