"""The live area at the foot of the normal scrollback, and the printing of final rows above it."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import (
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from lowtide.config.sections import TerminalView
from lowtide.core.layout import cells, clip
from lowtide.terminal.editor import Editor
from lowtide.terminal.keyboard import Keyboard
from lowtide.terminal.rows import ACCENT, BOLD, ScreenRow, paint, printable, width_of

# Gives the rows above the editor, and those below it.
Compose = Callable[[], tuple[list[ScreenRow], list[ScreenRow]]]

_FRAME = 1 / 30  # seconds
_EDITOR_ROWS = 10
_NOTIFYING = {"iTerm.app", "WezTerm", "ghostty", "xterm-ghostty", "xterm-kitty"}
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"  # a terminal shows the two as one update


class _Output(Vt100_Output):
    """Can hold back a frame, so that erasing, printing and redrawing do not flicker."""

    holding = False

    def flush(self) -> None:
        if not self.holding:
            super().flush()


class Screen:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.notifying: TerminalView | None = None
        self._last_key = time.monotonic()
        usual = create_output(sys.stdout)
        self._size: Callable[[], Size] = usual.get_size
        # With no cursor reports, nothing waits on the terminal and no reply can be taken for keys.
        self._output = _Output(
            sys.stdout, self._size, default_color_depth=ColorDepth.from_env(), enable_cpr=False
        )
        self._final: list[ScreenRow] = []
        self._above: list[ScreenRow] = []
        self._below: list[ScreenRow] = []
        self._drawn_width = self._size().columns
        self._timer: asyncio.TimerHandle | None = None
        self._app: Application[None] | None = None

    @property
    def running(self) -> bool:
        return self._app is not None

    def width(self) -> int:
        """One column is left free: terminals differ on what filling the last one does."""
        return max(10, self._size().columns - 1)

    def height(self) -> int:
        return self._size().rows

    def write(self, rows: list[ScreenRow]) -> None:
        self._final += rows
        self.refresh()

    def refresh(self, within: float = _FRAME) -> None:
        """Redraw soon. However fast events come, one frame is drawn for all of them."""
        loop = asyncio.get_running_loop()
        if self._app and (self._timer is None or self._timer.when() > loop.time() + within):
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(within, self._redraw)

    def flush(self) -> None:
        rows, self._final = self._final, []
        paint(self._output, rows)

    def notify(self, message: str) -> None:
        """Ring the bell. A terminal that is known to do so also shows `message` on the desktop."""
        if not (self.notifying and self.notifying.notify):
            return
        if {os.environ.get("TERM_PROGRAM"), os.environ.get("TERM")} & _NOTIFYING:
            self._output.write_raw(f"\x1b]9;lowtide: {clip(message, 100)}\x07")
        self._output.bell()

    def notify_if_away(self, message: str) -> None:
        if self.notifying and time.monotonic() - self._last_key >= self.notifying.long_turn_seconds:
            self.notify(message)

    async def run(self, keys: KeyBindingsBase, compose: Compose) -> None:
        """Take keys and draw, until `stop`."""
        self._app = self._build(keys, compose)
        try:
            with suppress(EOFError):
                await self._app.run_async()
        finally:
            self._app = None

    def stop(self) -> None:
        if (app := self._app) and app.is_running and not app.is_done:
            app.exit()

    def _build(self, keys: KeyBindingsBase, compose: Compose) -> Application[None]:
        buffer = self._editor.buffer
        stars = ConditionalProcessor(PasswordProcessor(), Condition(lambda: self._editor.secret))
        search = SearchToolbar(
            forward_search_prompt="  search: ", backward_search_prompt="  search: "
        )
        editor = Window(
            BufferControl(
                buffer,
                input_processors=[stars],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=Dimension(min=1, max=_EDITOR_ROWS),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [
                (f"{BOLD} {ACCENT}", "  " if line or wraps else "› ")
            ],
        )
        upper, lower = _window(lambda: self._above), _window(lambda: self._below)

        def begin(app: Application[None]) -> None:
            size = self._size()
            self._output.holding = True
            self._output.write_raw(_BEGIN_FRAME)
            if size.columns < self._drawn_width:
                app.renderer.erase()
                self._output.cursor_up(self._rewrapped(size.columns))
                self._output.erase_down()
            if self._final:
                app.renderer.erase()
                self.flush()
            above, self._below = compose()
            free = size.rows - len(self._below) - min(_EDITOR_ROWS, buffer.document.line_count) - 1
            self._above, self._drawn_width = above[-max(1, free) :], size.columns

        def end(_: Application[None]) -> None:
            self._output.holding = False
            self._output.write_raw(_END_FRAME)
            self._output.flush()

        app = Application(
            Layout(HSplit([upper, editor, search, lower], align=VerticalAlign.TOP), editor),
            key_bindings=keys,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=begin,
            after_render=end,
            input=Keyboard(),
            output=self._output,
        )
        app.ttimeoutlen = app.timeoutlen = 0.05  # Esc must not wait a second to be told from Alt
        app.key_processor.after_key_press += self._note_key
        return app

    def _note_key(self, _: object) -> None:
        self._last_key = time.monotonic()

    def _redraw(self) -> None:
        self._timer = None
        if self._app:
            self._app.invalidate()

    def _rewrapped(self, columns: int) -> int:
        """How many rows the live area gained above the cursor, when the terminal grew narrow."""
        widths, text_width = [width_of(row) for row in self._above], max(1, self._drawn_width - 2)
        for line in self._editor.buffer.document.text_before_cursor.split("\n")[-_EDITOR_ROWS:]:
            full, rest = divmod(cells(line), text_width)
            widths += [self._drawn_width] * min(full, _EDITOR_ROWS) + [rest + 2]
        return sum(max(0, width - 1) // columns for width in widths)


def _window(rows: Callable[[], list[ScreenRow]]) -> Window:
    return Window(
        FormattedTextControl(lambda: [*printable(rows())[:-1]]), height=lambda: len(rows())
    )
