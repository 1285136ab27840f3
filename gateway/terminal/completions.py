"""Completes commands, paths and past conversations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from gateway.terminal.wording import one_line

RESUME = "/resume "
OWN_COMMANDS = {
    "attach": "Send files with the next message; on its own, drop them",
    "exit": "Leave",
}
_PATHS = PathCompleter(expanduser=True)


@dataclass
class Completions(Completer):
    commands: dict[str, str] = field(default_factory=dict)
    conversations: list[dict[str, Any]] = field(default_factory=list)

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        text = document.text_before_cursor
        if text.startswith(RESUME):
            yield from self._conversations(text.removeprefix(RESUME))
        elif text.startswith("/attach "):
            yield from _PATHS.get_completions(Document(text[len("/attach ") :]), complete_event)
        elif re.fullmatch(r"/\w*", text):
            for name, summary in sorted((self.commands | OWN_COMMANDS).items()):
                if name.startswith(text[1:].lower()):
                    yield Completion(f"/{name}", -len(text), display_meta=one_line(summary))
        elif complete_event.completion_requested:
            word = re.split(r"[\s@]", text)[-1]
            yield from _PATHS.get_completions(Document(word), complete_event)

    def _conversations(self, typed: str) -> Iterator[Completion]:
        for found in self.conversations:
            number, name = str(found["id"]), one_line(found["name"])[:60]
            if all(word in f"{number} {name}".lower() for word in typed.lower().split()):
                when = datetime.fromtimestamp(found["active_at"]).astimezone()
                yield Completion(
                    number, -len(typed), f"{number:>3}  {name}", f"{when:%Y-%m-%d %H:%M}"
                )
