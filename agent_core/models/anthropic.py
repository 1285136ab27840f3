"""Anthropic's Messages wire format. Its own SDK would nearly double the daemon's memory."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, ClassVar

from agent_core.models.contract import Item, Request, Said
from agent_core.models.draft import Draft, PartialCall
from agent_core.models.pictures import Pictures
from agent_core.models.server import Server
from agent_core.models.wire import Body, WireModel, count, plain_id
from memory.journal.entries import Answer, Status, ToolResult

_CACHE = {"type": "ephemeral"}
_MAX_TOKENS, _MODEST_MAX_TOKENS = 32_000, 4096
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}
_LARGEST_BUDGET = 16_000
_FINISHES = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


class MessagesServer(Server):
    listing_path = "/models?limit=1000"  # A page holds 20 unless asked for more.

    def __init__(self, url: str, key: str | None, **options: Any) -> None:
        super().__init__(f"{url.removesuffix('/v1')}/v1", key, **options)
        self.headers |= {"x-api-key": key or "none", "anthropic-version": "2023-06-01"}
        self.sends_bearer = "bearer" in self.traits.quirks

    def model(self, name: str) -> "MessagesModel":
        model = MessagesModel(self, name)
        model.quirks.add("no schema")  # Its own field takes only a narrow kind of schema.
        return model


class MessagesModel(WireModel):
    path = "/messages"
    lessons: ClassVar = {"thinks by budget": r"adaptive.{0,30}not supp", "brief": r"max_tokens: \d"}
    optional = ("cache_control", "output_config", "thinking")

    def encode(self, request: Request, pictures: Pictures) -> Body:
        longest = _MODEST_MAX_TOKENS if "brief" in self.quirks else _MAX_TOKENS
        body: Body = {
            "model": self.id,
            "stream": True,
            "max_tokens": min(request.max_tokens or longest, longest),
        }
        # A side call is never continued, and writing to the cache costs more than plain input.
        cache = {"cache_control": _CACHE} if request.tools else {}
        if request.tools:
            body["tools"] = [
                {
                    "name": t.name,
                    "description": t.description,
                    "input_schema": json.loads(t.parameters),
                }
                for t in request.tools
            ]
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **cache}]
        body["messages"] = list(self._messages(request.items, pictures))
        # At the top level the breakpoint follows the last block, and no earlier byte changes.
        return body | cache | self._thinking(body["max_tokens"])

    def decode(self, event: Any, draft: Draft) -> None:
        match event.get("type"):
            case "message_start":
                _add_usage(event["message"].get("usage"), draft)
            case "content_block_start":
                _open_block(event["content_block"], event.get("index"), draft)
            case "content_block_delta":
                _add_delta(event["delta"], event.get("index"), draft)
            case "message_delta":
                _close(event["delta"].get("stop_reason"), event.get("usage"), draft)
            case "message":
                for index, block in enumerate(event["content"]):
                    _open_block(block, index, draft)
                _close(event.get("stop_reason") or "end_turn", event.get("usage"), draft)

    def _thinking(self, max_tokens: int) -> Body:
        effort = self.traits.effort
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if "thinks by budget" not in self.quirks:
            effort = "low" if effort == "minimal" else effort
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        budget = _BUDGETS.get(effort, _LARGEST_BUDGET)
        fits = budget < max_tokens
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if fits else {}

    def _messages(self, items: Sequence[Item], pictures: Pictures) -> Iterator[Body]:
        for _, group in groupby(items, type):
            results = []
            for item in group:
                if isinstance(item, Answer):
                    yield {"role": "assistant", "content": self._assistant(item)}
                elif isinstance(item, Said):
                    yield {"role": "user", "content": _content(item, pictures)}
                else:
                    results.append(_result(item, pictures))
            if results:
                yield {"role": "user", "content": results}

    def _assistant(self, answer: Answer) -> list[Body]:
        thoughts = [b for b in self.state_of(answer) if b.get("signature") or b.get("data")]
        text = [{"type": "text", "text": answer.text}] if answer.text else []
        calls = [
            {
                "type": "tool_use",
                "id": plain_id(c.id),
                "name": c.name,
                "input": json.loads(c.arguments),
            }
            for c in answer.calls
        ]
        return [*thoughts, *text, *calls]


def _content(item: Said | ToolResult, pictures: Pictures) -> list[Body]:
    sources = (
        {"type": "base64", "media_type": file.media_type, "data": pictures[file]}
        for file in item.files
    )
    text = item.text if item.text.strip() else "(No text.)"  # A blank block is refused.
    return [*({"type": "image", "source": s} for s in sources), {"type": "text", "text": text}]


def _result(result: ToolResult, pictures: Pictures) -> Body:
    return {
        "type": "tool_result",
        "tool_use_id": plain_id(result.call),
        "content": _content(result, pictures),
        "is_error": result.status is not Status.OK,
    }


def _open_block(block: Body, index: object, draft: Draft) -> None:
    match block["type"]:
        case "text":
            draft.write(block.get("text"))
        case "thinking" | "redacted_thinking":
            draft.think(block.get("thinking"))
            draft.state.append(dict(block))
        case "tool_use":
            given = json.dumps(block["input"], ensure_ascii=False) if block.get("input") else ""
            name = draft.counted(block["name"])
            draft.calls.append(PartialCall(block.get("id") or "", name, given, index))


def _add_delta(delta: Body, index: object, draft: Draft) -> None:
    match delta["type"]:
        case "text_delta":
            draft.write(delta["text"])
        case "thinking_delta" | "signature_delta":
            key = delta["type"].removesuffix("_delta")
            draft.think(delta.get("thinking"))
            draft.state[-1][key] = draft.state[-1].get(key, "") + delta[key]
        case "input_json_delta":
            for call in draft.calls:
                if call.index == index:
                    call.arguments += draft.counted(delta["partial_json"])


def _close(reason: str | None, usage: Any, draft: Draft) -> None:
    if reason:
        draft.finish = _FINISHES.get(reason, reason)
    _add_usage(usage, draft)


def _add_usage(usage: Any, draft: Draft) -> None:
    """The counts are running totals, and a later event may leave some out."""
    old = draft.usage
    cached = count(usage, "cache_read_input_tokens") or old.cached_tokens
    stored = count(usage, "cache_creation_input_tokens") or old.cache_write_tokens
    fresh = count(usage, "input_tokens")
    draft.usage = replace(
        old,
        input_tokens=fresh + cached + stored if fresh else max(old.input_tokens, cached + stored),
        output_tokens=count(usage, "output_tokens") or old.output_tokens,
        cached_tokens=cached,
        cache_write_tokens=stored,
    )
