"""What has been said, in the terminal's own scrollback, and what is being said, below it."""

import io
import time
from collections.abc import Callable, Iterable

from rich.console import Console, RenderableType

from connectors.contract import Activity, Button, Kind, Part
from gateway.terminal import drawing
from gateway.terminal.wording import Call, one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_PREVIEW_CHARACTERS = 6000
_FENCE = "```"
_ASKS = "clarify"  # Its question arrives as a reply.


class Transcript:
    def __init__(self, make_way: Callable[[], None]) -> None:
        """`make_way` clears the live part of the screen, and has it drawn again."""
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._make_way = make_way
        self._streamed = ""
        self._shown_early: list[str] = []
        self._preview: tuple[tuple[str, int], list[str]] = (("", 0), [])
        self._doing = ""
        self._call = Call("", {})
        """The latest. Edits run one at a time, so the result after one is its own."""
        self._busy_since: float | None = None
        self.buttons: tuple[Button, ...] = ()
        """Those of the latest reply, until something is typed."""

    @property
    def busy(self) -> bool:
        return self._busy_since is not None

    def set_busy(self, busy: bool) -> None:
        if not busy:
            self._busy_since, self._streamed, self._doing = None, "", ""
        elif self._busy_since is None:
            self._busy_since = time.monotonic()

    def print(self, items: Iterable[RenderableType], *, gap: bool = True) -> None:
        with self._console.capture() as drawn:
            for item in (items := list(items)):
                self._console.print(item, overflow=getattr(item, "overflow", None))
        if items:
            self._make_way()
            print(f"\n{drawn.get()}" if gap else drawn.get(), end="", flush=True)

    def activity(self, activity: Activity, text: str) -> None:
        self.set_busy(True)
        self._doing = one_line(text) if activity is Activity.PROGRESS else ""
        match activity:
            case Activity.THINKING:
                self._streamed = ""
            case Activity.TEXT:
                self._streamed += text
            case Activity.CALL:
                self._settle_words()
                self._call = Call.parse(text)
                self._doing = f"Running {self._call.name}"
                if self._call.name != _ASKS:
                    self.print([drawing.call(self._call)])
            case Activity.RESULT if self._call.name != _ASKS:
                self.print(drawing.result(text, self._call), gap=False)
            case Activity.ERROR:
                self._settle_words()
                self.print(drawing.failure(text), gap=False)

    def part(self, part: Part) -> None:
        shown = part.kind is Kind.NOTICE and part.markdown in self._shown_early
        if shown:
            self._shown_early.remove(part.markdown)
        elif part.markdown.startswith(self._streamed.strip()):
            self._streamed = ""
        self.print(drawing.reply(part, text_shown=shown))
        self.buttons = part.buttons or self.buttons

    def live(self, width: int, height: int) -> str:
        """The end of the streaming answer and a line about the wait, with escape codes."""
        if self._busy_since is None:
            return ""
        if self._preview[0] != (self._streamed, width):
            self._preview = (self._streamed, width), self._render(_tail(self._streamed), width)
        waited = time.monotonic() - self._busy_since
        spinner = _SPINNER[int(waited * 8) % len(_SPINNER)]
        wait = f"\x1b[2m{spinner} {self._doing or 'Working'} ({waited:.0f} s, Ctrl-C stops)\x1b[0m"
        return "\n".join(["", *self._preview[1][-max(height, 1) :], wait])

    def _settle_words(self) -> None:
        """The words before a call are on their way as a notice, but belong above it."""
        if said := self._streamed.strip():
            self.print([drawing.markdown(said)])
            self._shown_early.append(said)
        self._streamed = ""

    def _render(self, text: str, width: int) -> list[str]:
        out = io.StringIO()
        console = Console(file=out, width=width, force_terminal=True, color_system="standard")
        console.print(drawing.markdown(text))
        return out.getvalue().splitlines()


def _tail(text: str) -> str:
    """Only the end is on screen, so a long answer costs no more to draw than a short one."""
    if len(text) <= _PREVIEW_CHARACTERS:
        return text
    start = text.find("\n", -_PREVIEW_CHARACTERS, -_PREVIEW_CHARACTERS // 2) + 1
    start = start or len(text) - _PREVIEW_CHARACTERS
    in_code = text.count(_FENCE, 0, start) % 2 == 1
    return f"{_FENCE}\n{text[start:]}" if in_code else text[start:]
