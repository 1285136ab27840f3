"""The live part of the screen, and its keys."""

import os
from collections.abc import Callable
from typing import Protocol

from prompt_toolkit import ANSI, Application
from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from gateway.terminal.drawing import PROMPT

_INPUT_LINES = 10
_OTHER_LINES = 6


class Driver(Protocol):
    buffer: Buffer

    def live(self, width: int, height: int) -> str: ...

    def status(self) -> str: ...

    def submit(self) -> None: ...

    def interrupt(self) -> None: ...

    def paste(self, text: str) -> None: ...

    def paste_image(self) -> None: ...

    def quit(self) -> None: ...


def build_screen(driver: Driver) -> Application[None]:
    output = create_output(always_prefer_tty=True)  # With stdout piped, the prompt is on stderr.
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # Nothing here needs to know where the cursor is.

    def live() -> ANSI:
        size = output.get_size()
        room = size.rows - _OTHER_LINES - min(driver.buffer.document.line_count, _INPUT_LINES)
        return ANSI(driver.live(size.columns - 1, room))

    search = SearchToolbar()
    typing = Window(
        BufferControl(driver.buffer, search_buffer_control=search.control, preview_search=True),
        height=Dimension(max=_INPUT_LINES),
        wrap_lines=True,
        dont_extend_height=True,
        get_line_prefix=lambda line, wraps: [("bold ansicyan", "  " if line or wraps else PROMPT)],
    )
    rows: list[AnyContainer] = [
        ConditionalContainer(_text(live), Condition(lambda: bool(live().value))),
        Window(height=1),
        typing,
        search,
        CompletionsMenu(max_height=8),
        _text(lambda: ANSI(f"\x1b[2m{driver.status()}\x1b[0m")),
    ]
    return Application(
        Layout(HSplit(rows), typing),
        key_bindings=_keys(driver),
        output=output,
        color_depth=ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else None,
        erase_when_done=True,
        min_redraw_interval=0.04,
    )


def _text(text: Callable[[], ANSI]) -> Window:
    return Window(FormattedTextControl(text), dont_extend_height=True)


def _keys(driver: Driver) -> KeyBindings:
    keys, buffer = KeyBindings(), driver.buffer
    typing = Condition(lambda: get_app().current_buffer is buffer)

    def enter(_: KeyPressEvent) -> None:
        if buffer.document.char_before_cursor == "\\" and buffer.document.is_cursor_at_the_end:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            driver.submit()

    keys.add("enter", filter=typing)(enter)
    for newline in (("escape", "enter"), ("c-j",)):
        keys.add(*newline, filter=typing)(lambda _: buffer.insert_text("\n"))
    for interrupt in (Keys.ControlC, Keys.SIGINT):
        keys.add(interrupt, filter=typing)(lambda _: driver.interrupt())
    keys.add("c-d", filter=typing & Condition(lambda: not buffer.text))(lambda _: driver.quit())
    keys.add("c-v", filter=typing)(lambda _: driver.paste_image())
    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    keys.add(Keys.BracketedPaste, filter=typing)(lambda event: driver.paste(event.data))
    return keys
