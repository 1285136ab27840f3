"""An answer as it arrives, in any wire format, and what of it a person may see meanwhile."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Any

from agent_core.events import Emit, TextDelta, Thinking
from agent_core.models.contract import BadAnswer, ModelError, Request
from agent_core.models.inline_calls import BARE, CLOSE, MARKUP, OPEN, split_calls, split_thinking
from config.text import well_formed
from memory.journal.entries import Answer, ToolCall, Usage

ANSWER_CHARACTERS = 1_000_000
_SUSPECT = re.compile(r"[<\[{`]")
_HELD_FROM = re.compile(rf"{MARKUP}|{CLOSE}|(?:```\w*\s*)?{BARE}")
_LOOKAHEAD = 28


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    index: object = None


class Preview:
    """Streams text, but for reasoning and whatever may turn out to be a call."""

    def __init__(self, emit: Emit, *, thinking: bool) -> None:
        self._emit = emit
        self._thinking = thinking
        self._held = False
        self._pending = ""
        self._shown: list[str] = []

    def add(self, text: str) -> None:
        if self._held:
            return
        self._pending += text
        if not self._shown:
            self._pending = self._pending.lstrip()
            self._thinking = self._thinking or self._pending.startswith(OPEN)
        if self._thinking:
            _, closed, after = self._pending.partition(CLOSE)
            self._thinking = not closed
            self._pending = after.lstrip() if closed else self._pending[-len(CLOSE) :]
            if not closed:
                return
        held = _HELD_FROM.search(self._pending)
        suspect = held or _SUSPECT.search(self._pending, max(0, len(self._pending) - _LOOKAHEAD))
        end = suspect.start() if suspect else len(self._pending)
        self._show(self._pending[:end])
        self._held, self._pending = bool(held), self._pending[end:]

    def finish(self, text: str) -> None:
        """Make what was shown into `text`."""
        shown = "".join(self._shown)
        if text.startswith(shown):
            self._show(text[len(shown) :])
        elif text != shown.rstrip():
            self._emit(Thinking())
            self._show(text)

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._emit(TextDelta(well_formed(text)))


class Draft:
    def __init__(self, emit: Emit, *, starts_in_thought: bool = False) -> None:
        self.emit = emit
        self.calls: list[PartialCall] = []
        self.state: list[dict[str, Any]] = []
        """Signed or encrypted reasoning, as received."""
        self.usage = Usage()
        self.finish: str | None = None
        """Why it ended: `length`, `refused`, or any word for a normal end."""
        self.size = 0
        self.started_in_thought = False
        self.from_ollama = False
        self._preview = Preview(emit, thinking=starts_in_thought)
        self._text: list[str] = []
        self._reasoning: list[str] = []

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    def write(self, text: str | None) -> None:
        if text:
            self._text.append(self.counted(text))
            self._preview.add(text)

    def think(self, text: str | None) -> None:
        if text:
            self._reasoning.append(self.counted(text))

    def counted(self, text: str) -> str:
        self.size += len(text + "")  # Anything but text is a garbled answer.
        if self.size > ANSWER_CHARACTERS:
            raise BadAnswer(f"The model's answer ran past {ANSWER_CHARACTERS:,} characters.")
        return text

    def answer(self, model: str, request: Request) -> Answer:
        if self.finish is None:
            raise BadAnswer("The model's answer broke off.")
        written = well_formed("".join(self._text))
        thought, text = split_thinking(written, unopened=not self._reasoning)
        self.started_in_thought = bool(thought) and OPEN not in written
        text = text.strip()
        calls = [ToolCall(call.id, call.name, call.arguments) for call in self.calls]
        if request.tools:
            text, calls = _with_printed_calls(text, calls, request)
        if self.finish == "refused" and (calls or not text):
            raise ModelError("The model's provider declined to answer that.", fix="Reword it.")
        if not text and not calls:
            raise BadAnswer("The model's answer was empty.")
        self._preview.finish(text)
        return Answer(
            text,
            _identified(calls, request),
            well_formed("".join(self._reasoning)) + thought,
            model,
            self.usage,
            cut_off=self.finish in ("length", "refused"),
            provider_state=json.dumps(self.state) if self.state else "",
        )


def _with_printed_calls(
    text: str, calls: list[ToolCall], request: Request
) -> tuple[str, list[ToolCall]]:
    try:
        text, printed = split_calls(text, request.tools)
    except BadAnswer:
        if not calls:
            raise
        return re.split(MARKUP, text)[0].strip(), calls  # The server's parser left some behind.
    return text, calls or printed


def _identified(calls: list[ToolCall], request: Request) -> tuple[ToolCall, ...]:
    """Approvals and results are bound to a call's id, so no two may share one."""
    if not calls:
        return ()
    answers = (item for item in request.items if isinstance(item, Answer))
    taken = {"", *(call.id for answer in answers for call in answer.calls)}
    unique = []
    for call in calls:
        # Nine letters and digits suit the strictest chat template, Mistral's.
        call_id = f"c{secrets.token_hex(4)}" if call.id in taken else well_formed(call.id)
        taken.add(call_id)
        arguments = well_formed(call.arguments).strip() or "{}"
        unique.append(ToolCall(call_id, well_formed(call.name), arguments))
    return tuple(unique)
