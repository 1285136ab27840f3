"""A trajectory's tokens under a chat template, with all but the assistant's masked."""

import json
from functools import partial
from typing import Any

from agent_core.training.formats import Json, Trajectory, with_arguments
from config.errors import KeryxError

MASKED = -100
_MARK = "\ue000"
_FIX = "Give one that replays tool calls and keeps earlier turns, with --chat-template."
_CALL = {"id": "123456789", "type": "function", "function": {"name": _MARK, "arguments": "{}"}}


class Masker:
    def __init__(self, tokenizer: Any) -> None:
        """`tokenizer` is one of `transformers`."""
        self._tokenizer = tokenizer
        if not tokenizer.chat_template:
            raise KeryxError("The tokenizer has no chat template.", fix=_FIX)
        asked, said = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": _MARK}
        self._end_of_turn = self._render([asked, said], []).rpartition(_MARK)[2].strip()
        calling = said | {"content": "", "tool_calls": [_CALL]}
        if not self._end_of_turn or _MARK not in self._render([asked, calling], []):
            raise KeryxError("The chat template drops tool calls, or ends no turn.", fix=_FIX)

    def encode(self, trajectory: Trajectory) -> tuple[list[int], list[int]]:
        """The tokens, and the same with `MASKED` wherever the assistant did not write."""
        messages = trajectory.messages
        text, spans = self._render(messages, trajectory.tools), []
        for number, message in enumerate(messages):
            if message["role"] == "assistant":
                before = self._render(messages[:number], trajectory.tools, asking=True)
                if not text.startswith(before):
                    raise KeryxError("The chat template rewrites earlier turns.", fix=_FIX)
                end = text.index(self._end_of_turn, len(before)) + len(self._end_of_turn)
                spans.append(range(len(before), end))
        found = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        tokens = found["input_ids"]
        return tokens, [
            token if any(start in span for span in spans) else MASKED
            for token, (start, _) in zip(tokens, found["offset_mapping"], strict=True)
        ]

    def _render(self, messages: list[Json], tools: list[Json], *, asking: bool = False) -> str:
        render = partial(
            self._tokenizer.apply_chat_template,
            tools=tools or None,
            tokenize=False,
            add_generation_prompt=asking,
        )
        try:
            return str(render([with_arguments(message, json.loads) for message in messages]))
        except TypeError:  # Most templates take the arguments as an object, and some as text.
            return str(render(messages))
