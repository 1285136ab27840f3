"""OpenAI's Responses wire format. Nothing is stored on the server: each request is whole."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, ClassVar

from agent_core.models.contract import Item, Request, Said
from agent_core.models.draft import Draft, PartialCall
from agent_core.models.faults import Refusal
from agent_core.models.pictures import Pictures, data_url
from agent_core.models.server import Server
from agent_core.models.wire import Body, WireModel, count, plain_id
from memory.journal.entries import Answer, ToolResult, ToolSpec, Usage

_NAMESPACE = "keryx"
_BETWEEN_MESSAGES = "\n\n"


class ResponsesServer(Server):
    def model(self, name: str) -> "ResponsesModel":
        return ResponsesModel(self, name)


class ResponsesModel(WireModel):
    path = "/responses"
    optional = ("include", "reasoning", "prompt_cache_key", "max_output_tokens")
    lessons: ClassVar = {"no text": r"text\.format|json_schema"}
    schema_field = "text"

    def encode(self, request: Request, pictures: Pictures) -> Body:
        body: Body = {
            "model": self.id,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": hashlib.sha256(request.system.encode()).hexdigest()[:32],
            "instructions": request.system,
        }
        if tools := list(map(_tool, request.tools)):
            group = {"type": "namespace", "name": _NAMESPACE, "description": "Your tools."}
            body["tools"] = [{**group, "tools": tools}] if "namespaced" in self.quirks else tools
        body["input"] = [part for item in request.items for part in self._input(item, pictures)]
        if request.json_schema:
            shape = {"name": "answer", "schema": json.loads(request.json_schema), "strict": False}
            body["text"] = {"format": {"type": "json_schema", **shape}}
        if request.max_tokens:
            body["max_output_tokens"] = max(request.max_tokens, 16)
        if self.traits.effort:
            body["reasoning"] = {"effort": self.traits.effort}
        return body

    def decode(self, event: Any, draft: Draft) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                draft.write(event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                draft.think(event["delta"])
            case "response.function_call_arguments.delta":
                draft.counted(event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "message":
                draft.write(_BETWEEN_MESSAGES * draft.has_text)
            case "response.output_item.done":
                _add_item(event["item"], draft, streamed=draft.has_text)
            case "response.completed" | "response.incomplete" | "response.failed":
                _close(event["response"], draft)
            case "error":
                raise Refusal(None, event)
            case None if "output" in event:
                _close(event, draft)

    def _input(self, item: Item, pictures: Pictures) -> Iterator[Body]:
        if isinstance(item, Said):
            yield {"type": "message", "role": "user", "content": _content(item, pictures)}
        elif isinstance(item, ToolResult):
            output = _content(item, pictures) if item.files else item.text
            yield {"type": "function_call_output", "call_id": plain_id(item.call), "output": output}
        else:
            yield from self._answer(item)

    def _answer(self, answer: Answer) -> Iterator[Body]:
        state = self.state_of(answer)
        yield from (item for item in state if item["type"] == "reasoning")
        if answer.text:
            content = [{"type": "output_text", "text": answer.text}]
            labelled = [{"type": "message"}, *(item for item in state if item["type"] == "message")]
            yield {**labelled[-1], "role": "assistant", "content": content}
        group = {"namespace": _NAMESPACE} if "namespaced" in self.quirks else {}
        for call in answer.calls:
            named = {"call_id": plain_id(call.id), "name": call.name, **group}
            yield {"type": "function_call", **named, "arguments": call.arguments}


def _tool(tool: ToolSpec) -> Body:
    named = {"type": "function", "name": tool.name, "description": tool.description}
    return {**named, "parameters": json.loads(tool.parameters), "strict": False}


def _content(item: Said | ToolResult, pictures: Pictures) -> list[Body]:
    images = ({"type": "input_image", "image_url": data_url(f, pictures)} for f in item.files)
    return [{"type": "input_text", "text": item.text}, *images]


def _add_item(item: Body, draft: Draft, *, streamed: bool) -> None:
    if item["type"] == "function_call":
        name, arguments = draft.counted(item["name"]), item.get("arguments") or ""
        draft.calls.append(PartialCall(item.get("call_id") or "", name, arguments + ""))
    elif item["type"] == "reasoning" and item.get("encrypted_content"):
        # Without its id, which the server would look for among stored items.
        kept = {
            "summary": item.get("summary") or [],
            "encrypted_content": item["encrypted_content"],
        }
        draft.state.append({"type": "reasoning", **kept})
    elif item["type"] == "message":
        if item.get("phase"):  # Without it, the model takes its own commentary for an answer.
            draft.state.append({"type": "message", "phase": item["phase"]})
        if not streamed:
            text = "".join(p.get("text") or p.get("refusal") or "" for p in item["content"])
            draft.write(_BETWEEN_MESSAGES * draft.has_text + text)


def _close(response: Body, draft: Draft) -> None:
    if response.get("error") or response.get("status") == "failed":
        raise Refusal(None, response.get("error") or "The response failed.")
    if not draft.calls and not draft.state:  # Some servers give their items only here.
        streamed = draft.has_text
        for item in response.get("output") or ():
            _add_item(item, draft, streamed=streamed)
    reason = (response.get("incomplete_details") or {}).get("reason")
    draft.finish = "refused" if reason == "content_filter" else "length" if reason else "stop"
    usage = response.get("usage")
    draft.usage = Usage(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(usage, "input_tokens_details", "cached_tokens"),
        count(usage, "input_tokens_details", "cache_write_tokens"),
    )
