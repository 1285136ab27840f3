"""What a running turn shows. Events are disposable: the journal holds what counts."""

from collections.abc import Callable
from dataclasses import dataclass

from memory.journal.entries import ToolCall, ToolResult


@dataclass(frozen=True)
class Thinking:
    """A model call begins, so text streamed before is no longer part of the answer."""


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class Progress:
    """One line about a wait."""

    text: str


@dataclass(frozen=True)
class Calling:
    call: ToolCall


@dataclass(frozen=True)
class Called:
    result: ToolResult


Event = Thinking | TextDelta | Progress | Calling | Called
Emit = Callable[[Event], None]


def unwatched(_: Event) -> None:
    """For work that nobody watches."""
