"""The live area at the foot of the normal scrollback, and the printing of final rows above it."""

import asyncio
import os
import sys
from collections.abc import Callable

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.formatted_text import StyleAndTextTuples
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
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from lowtide.core.layout import cells, clip
from lowtide.terminal.keyboard import Keyboard
from lowtide.terminal.rows import ACCENT, BOLD, ScreenRow, paint, safe, width_of

_FRAME = 1 / 30  # seconds
_DRAFT_ROWS = 10
_NOTIFYING = {"iTerm.app", "WezTerm", "ghostty", "xterm-ghostty", "xterm-kitty"}
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"  # a terminal shows the two as one update


class _Output(Vt100_Output):
    """Can hold back a frame, so that erasing, printing and redrawing do not flicker."""

    holding = False

    def flush(self) -> None:
        if not self.holding:
            super().flush()


class Screen:
    def __init__(self) -> None:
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
        self.app: Application[None] | None = None

    def width(self) -> int:
        """One column is left free: terminals differ on what filling the last one does."""
        return max(10, self._size().columns - 1)

    def write(self, rows: list[ScreenRow]) -> None:
        self._final += rows
        self.refresh()

    def refresh(self, within: float = _FRAME) -> None:
        """Redraw soon. However fast events come, one frame is drawn for all of them."""
        loop = asyncio.get_running_loop()
        if self.app and (self._timer is None or self._timer.when() > loop.time() + within):
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(within, self._redraw, self.app)

    def flush(self) -> None:
        rows, self._final = self._final, []
        paint(self._output, rows)

    def notify(self, message: str) -> None:
        """Ring the bell. A terminal that is known to do so also shows `message` on the desktop."""
        if {os.environ.get("TERM_PROGRAM"), os.environ.get("TERM")} & _NOTIFYING:
            self._output.write_raw(f"\x1b]9;lowtide: {clip(message, 100)}\x07")
        self._output.bell()

    def build(
        self,
        draft: Buffer,
        keys: KeyBindingsBase,
        compose: Callable[[], tuple[list[ScreenRow], list[ScreenRow]]],
    ) -> Application[None]:
        """`compose` gives the rows above the draft, and those below it."""
        search = SearchToolbar(
            forward_search_prompt="  search: ", backward_search_prompt="  search: "
        )
        editor = Window(
            BufferControl(draft, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=_DRAFT_ROWS),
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
                self._output.cursor_up(self._rewrapped(draft, size.columns))
                self._output.erase_down()
            if self._final:
                app.renderer.erase()
                self.flush()
            above, self._below = compose()
            room = size.rows - len(self._below) - min(_DRAFT_ROWS, draft.document.line_count) - 1
            self._above, self._drawn_width = above[-max(1, room) :], size.columns

        def end(_: Application[None]) -> None:
            self._output.holding = False
            self._output.write_raw(_END_FRAME)
            self._output.flush()

        self.app = app = Application(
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
        return app

    def _redraw(self, app: Application[None]) -> None:
        self._timer = None
        app.invalidate()

    def _rewrapped(self, draft: Buffer, columns: int) -> int:
        """How many rows the live area gained above the cursor, when the terminal grew narrow."""
        widths, room = [width_of(row) for row in self._above], max(1, self._drawn_width - 2)
        for line in draft.document.text_before_cursor.split("\n")[-_DRAFT_ROWS:]:
            full, rest = divmod(cells(line), room)
            widths += [self._drawn_width] * min(full, _DRAFT_ROWS) + [rest + 2]
        return sum(max(0, width - 1) // columns for width in widths)


def _window(rows: Callable[[], list[ScreenRow]]) -> Window:
    def fragments() -> StyleAndTextTuples:
        parts: StyleAndTextTuples = []
        for row in rows():
            parts += [*((style, safe(text)) for style, text in row), ("", "\n")]
        return parts[:-1]

    return Window(FormattedTextControl(fragments), height=lambda: len(rows()))
