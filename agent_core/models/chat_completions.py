"""The Chat Completions wire format, with the ways in which its many servers differ."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from agent_core.events import Progress
from agent_core.models.contract import Item, Request, Said
from agent_core.models.draft import Draft, PartialCall
from agent_core.models.faults import Refusal
from agent_core.models.json_text import json_at
from agent_core.models.pictures import Pictures, data_url
from agent_core.models.server import Server
from agent_core.models.wire import Body, WireModel, cache_key, count, plain_id
from memory.journal.entries import Answer, StoredFile, ToolResult, ToolSpec, Usage

# DeepSeek, Z.ai and vLLM have words of their own for an answer that is not whole.
_BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
_A_HABIT = 3
"""No more than a turn's tries, so that such a server's first turn is answered too."""
_FINISHES = {
    **dict.fromkeys((*_BROKEN_OFF, "function_call_filter", "malformed_function_call"), "broken"),
    **dict.fromkeys(("content_filter", "sensitive", "refusal"), "refused"),
    **dict.fromkeys(
        ("max_tokens", "model_length", "model_context_window_exceeded", "repetition"), "length"
    ),
}
# Google documents this value for calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_SIGNED_CALL = "signed_call"


class ChatServer(Server):
    def model(self, name: str) -> "ChatModel":
        return ChatModel(self, name)


class ChatModel(WireModel):
    path = "/chat/completions"
    lessons: ClassVar = {
        "max_completion_tokens": r"max_completion_tokens.{0,3} instead",
        "wants reasoning": r"reasoning_content.{0,60}(missing|passed back)|missing.{0,9}reasoning_",
        "wants signatures": r"missing a thought_signature",
        "strict turns": r"roles must alternate",
        "answer after results": r"role .{1,2}user.{1,2} after role .{1,2}tool",
        "short ids": r"tool call id.{0,80}length of 9",
        "no ttl": r"\bttl\b",
        "no stream_options": r"include_usage",
        "no response_format": r"json_schema",
    }
    optional = (
        "stream_options",
        "response_format",
        "cache_control",
        "tool_stream",
        "prompt_cache_key",
    )
    schema_field = "response_format"

    _names_its_endings = False
    _silent_endings = 0

    def encode(self, request: Request, pictures: Pictures) -> Body:
        items = _alternating(request.items) if "strict turns" in self.quirks else request.items
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: Body = {"model": self.id, "stream": True, "stream_options": {"include_usage": True}}
        if "wants publisher" in self.quirks:
            body["model"] = f"google/{self.id.removeprefix('google/')}"
        if request.tools:
            body["tools"] = list(map(_tool, request.tools))
            if "tool_stream" in self.quirks:  # Or Z.ai is silent for as long as a call takes.
                body["tool_stream"] = True
        messages = self._messages(items, pictures)
        if "answer after results" in self.quirks:
            messages = _with_results_answered(messages)
        body["messages"] = [*system, *messages]
        if request.json_schema:
            schema = {"name": "answer", "schema": json.loads(request.json_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.max_tokens:
            renamed = "max_completion_tokens" in self.quirks
            body["max_completion_tokens" if renamed else "max_tokens"] = request.max_tokens
        body |= self._thinking(request.effort)
        if "takes cache key" in self.quirks:
            body["prompt_cache_key"] = cache_key(request)
        if "routes to claude" in self.quirks and "anthropic/" in self.id and request.tools:
            body["cache_control"] = self.cache_control(request)
        return body

    def _thinking(self, effort: str | None) -> Body:
        if effort == "none" and "thinking switch" in self.quirks:
            return {"thinking": {"type": "disabled"}}
        return {"reasoning_effort": effort} if effort else {}

    def decode(self, event: Any, draft: Draft) -> None:
        draft.from_ollama = draft.from_ollama or event.get("system_fingerprint") == "fp_ollama"
        if progress := event.get("prompt_progress"):
            done, total = count(progress, "processed"), count(progress, "total")
            draft.read_prompt(done)
            if done < total:
                draft.emit(Progress(f"Reading the prompt: {done:,} of {total:,} tokens."))
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise Refusal(None, choice)
            whole = None if choice.get("delta") else choice.get("message")
            _add_delta(whole or choice.get("delta") or {}, draft)
            if finish := choice.get("finish_reason") or (whole and "stop"):
                # Gemini adds its own word, as in "content_filter: SAFETY".
                draft.finish = _FINISHES.get(finish.partition(":")[0].lower(), finish)
                self._names_its_endings = True
            if usage := choice.get("usage"):
                draft.usage = self._usage(usage)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            draft.usage = self._usage(usage)

    def ended(self, draft: Draft) -> None:
        """Some servers never give a reason. A proxy may also close a stream that died, though."""
        if draft.finish is None:
            self._silent_endings += 1
            is_its_habit = self._silent_endings >= _A_HABIT and not self._names_its_endings
            if draft.usage.output_tokens or is_its_habit:
                draft.finish = "stop"

    def _usage(self, usage: Any) -> Usage:
        read = count(usage, "prompt_tokens")
        # Gemini counts reasoning only in the total.
        written = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - read)
        cached = (
            count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens")
            or count(usage, "cached_tokens")
        )
        stored = count(usage, "prompt_tokens_details", "cache_write_tokens")
        # `is_byok` shows OpenRouter under any name. Another server's cost may not be in dollars.
        reported = "reports cost" in self.quirks or "is_byok" in usage
        return Usage(read, written, cached, stored, _cost(usage) if reported else None)

    def _id(self, call_id: str) -> str:
        """Kimi needs its own ids back as they were, and OpenAI minds only the length."""
        if "short ids" in self.quirks and not (len(call_id) == 9 and call_id.isalnum()):
            return hashlib.sha256(call_id.encode()).hexdigest()[:9]
        return call_id if len(call_id) <= 40 else plain_id(call_id)

    def _messages(self, items: Sequence[Item], pictures: Pictures) -> Iterator[Body]:
        seen: list[StoredFile] = []
        for item, following in zip(items, [*items[1:], None], strict=False):
            if isinstance(item, Said):  # Far quicker than `match`, for thousands of items.
                yield _user(item.text, item.files, pictures)
            elif isinstance(item, Answer):
                yield self._assistant(item)
            else:
                text = item.text or "(No text.)"
                yield {"role": "tool", "tool_call_id": self._id(item.call), "content": text}
                seen += item.files
            if seen and not isinstance(following, ToolResult):  # A tool message holds no image.
                yield _user("(The images in those results.)", seen, pictures)
                seen = []

    def _assistant(self, answer: Answer) -> Body:
        message: Body = {"role": "assistant", "content": answer.text}
        if "wants reasoning" in self.quirks:
            own = answer.reasoning if answer.model == self.name else ""
            message["reasoning_content"] = own or " "  # An empty one counts as missing.
        elif "takes reasoning" in self.quirks and answer.calls and answer.model == self.name:
            message["reasoning"] = answer.reasoning
        if not (answer.calls or answer.provider_state):
            return message
        state = self.state_of(answer)
        if details := [part for part in state if part.get("type") != _SIGNED_CALL]:
            message["reasoning_details"] = details
        signed = {part["call"]: part["extra"] for part in state if part.get("type") == _SIGNED_CALL}
        if not signed and "wants signatures" in self.quirks:
            signed = {0: _UNSIGNED}
        for number, call in enumerate(answer.calls):
            function = {"name": call.name, "arguments": call.arguments}
            extra = {"extra_content": signed[number]} if number in signed else {}
            message.setdefault("tool_calls", []).append(
                {"id": self._id(call.id), "type": "function", "function": function, **extra}
            )
        return message


def _cost(usage: Body) -> float | None:
    """With the owner's own key behind OpenRouter, `cost` is only its fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float)]
    return sum(known) if known == parts else None


def _with_results_answered(messages: Iterator[Body]) -> Iterator[Body]:
    """Mistral lets only the model speak after a tool."""
    last = None
    for message in messages:
        if (last, message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "(Noted.)"}
        last = message["role"]
        yield message


def _tool(tool: ToolSpec) -> Body:
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": {**function, "parameters": json.loads(tool.parameters)}}


def _user(text: str, files: Sequence[StoredFile], pictures: Pictures) -> Body:
    if not files:
        return {"role": "user", "content": text if text.strip() else "(No text.)"}
    images = [{"type": "image_url", "image_url": {"url": data_url(f, pictures)}} for f in files]
    return {"role": "user", "content": [{"type": "text", "text": text or "(An image.)"}, *images]}


def _alternating(items: Sequence[Item]) -> list[Item]:
    merged: list[Item] = []
    for item in items:
        if merged and isinstance(item, Said) and isinstance(last := merged[-1], Said):
            merged[-1] = Said(f"{last.text}\n\n{item.text}", last.files + item.files)
        else:
            merged.append(item)
    return merged


def _add_delta(delta: Any, draft: Draft) -> None:
    draft.think(delta.get("reasoning_content") or delta.get("reasoning"))
    content = delta.get("content") or delta.get("refusal")
    if isinstance(content, list):
        for part in content:  # Mistral's reasoning is a part, with parts of its own.
            draft.think("".join(inner.get("text") or "" for inner in _parts(part.get("thinking"))))
        content = "".join(part.get("text") or "" for part in content)
    draft.write(content)
    for detail in delta.get("reasoning_details") or ():
        _add_detail(detail, draft.state)
        draft.writing = bool(content)
    for fragment in delta.get("tool_calls") or ():
        _add_call(fragment, draft)


def _parts(value: Any) -> list[Body]:
    return [{"text": value}] if isinstance(value, str) else value or []


def _add_detail(detail: Body, state: list[Body]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = state[-1] if state else {}
    if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
        text = (last.get(key) or "") + (detail.get(key) or "")
        last.update({name: value for name, value in detail.items() if value}, **{key: text})
    else:
        state.append(dict(detail))


def _add_call(fragment: Body, draft: Draft) -> None:
    function = fragment.get("function") or {}
    index, call_id = fragment.get("index"), str(fragment.get("id") or "")
    name, arguments = function.get("name") or "", function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    if not (call_id or name or arguments):
        return
    draft.writing = False
    call = _continued(draft.calls, index, call_id, name, arguments)
    if call is None:
        draft.calls.append(call := PartialCall(call_id, index=index))
    call.id, call.name = call.id or call_id, call.name or draft.counted(name)
    call.arguments += draft.counted(arguments)
    if extra := fragment.get("extra_content"):
        number = next(n for n, other in enumerate(draft.calls) if other is call)
        draft.state.append({"type": _SIGNED_CALL, "call": number, "extra": extra})


def _continued(
    calls: list[PartialCall], index: object, call_id: str, name: str, arguments: str
) -> PartialCall | None:
    """The call that a fragment belongs to. Servers repeat, omit and miscount indexes and ids."""
    numbered = [call for call in calls if index is None or call.index == index]
    same = [call for call in numbered if call_id and call.id == call_id]
    call = next(reversed(same or numbered), None)
    if not name:  # Only a name opens a call, unless the name is still to come.
        opens = call_id and not same and not arguments and (call is None or call.arguments)
        return None if opens or not calls else call or calls[-1]
    if call is None or not call.name:
        return call
    another = name != call.name or (call_id and call.id and call_id != call.id)
    restarts = arguments.lstrip()[:1] == "{" or not (arguments or same)
    return None if another or (restarts and json_at(call.arguments.lstrip())) else call
