"""A tool call as one row, with its diff or the end of its output below."""

from collections.abc import Sequence

from lowtide.core import calls, hunks
from lowtide.core.events import Call, Result
from lowtide.core.figures import seconds
from lowtide.core.hunks import Hunk
from lowtide.core.layout import clip
from lowtide.core.text import spelled_out
from lowtide.terminal.rows import (
    BAD,
    BOLD,
    DIM,
    GOOD,
    WARN,
    ScreenRow,
    clipped,
    width_of,
    wrapped,
)
from lowtide.tools.todo import todos_in

_DIFF_LINES = 40
_OUTPUT_LINES = 4
_SIGN_STYLES = {"+": GOOD, "-": BAD, " ": DIM}
_TODO_MARKS = {"completed": ("✓", DIM), "in_progress": ("▸", BOLD), "pending": ("○", "")}


def call_row(call: Call, mark: tuple[str, str], note: str, width: int) -> ScreenRow:
    """The subject gives way first, so that the tool's name and the note stay in view."""
    head, tail = [mark, (BOLD, f" {call.name}")], [(DIM, f"  {note}")] if note else []
    subject = clip(calls.subject(call, 400), max(12, width - width_of(head + tail) - 1))
    return clipped([*head, ("", f" {subject}".rstrip()), *tail], width)


def result_rows(call: Call, result: Result, width: int, *, with_diff: bool) -> list[ScreenRow]:
    notes = [_size(result), seconds(result.seconds) if (result.seconds or 0) >= 1 else ""]
    mark, below = (GOOD, "●"), list[ScreenRow]()
    if result.ended == "declined":
        mark, notes, below = (WARN, "⊘"), ["declined"], _ending(result.text, width)
    elif result.ended == "stopped":
        mark, notes[0], below = (WARN, "■"), "stopped", _ending(result.text, width)
    elif result.error:
        mark, notes[0], below = (BAD, "✗"), "", _ending(result.text, width)
    else:
        below = _todos(call, width)
    if with_diff:
        below += diff_rows(result.hunks, width)
    return [call_row(call, mark, " · ".join(filter(None, notes)), width), *below]


def output_rows(output: str, width: int) -> list[ScreenRow]:
    """The end of what a running command has printed. A progress bar shows as it stands."""
    lines = (line.rstrip().rpartition("\r")[2] for line in output.split("\n"))
    return [clipped([(DIM, f"  {line}")], width) for line in lines if line][-_OUTPUT_LINES:]


def diff_rows(
    changes: Sequence[Hunk], width: int, *, most: int | None = _DIFF_LINES, named: bool = False
) -> list[ScreenRow]:
    """Up to `most` lines. Files are `named` in any case if there are several."""
    rows, shown, paths = list[ScreenRow](), 0, {hunk.path for hunk in changes}
    heading = paths.pop() if len(paths) == 1 and not named else None
    for hunk in changes:
        if hunk.path != heading:
            heading = hunk.path
            rows += wrapped([(BOLD, spelled_out(hunk.path))], width, [("", "  ")])
        elif rows:
            rows.append([(DIM, "     ⋮")])
        for line in hunks.numbered(hunk):
            if shown == most:
                return [*rows, clipped([(DIM, "     ⋮ /diff shows the rest")], width)]
            style, shown = _SIGN_STYLES[line.sign], shown + 1
            margin = [(DIM, f"{line.number:>6} "), (style, f"{line.sign} ")]
            rows += wrapped([(style, spelled_out(line.text))], width, margin)
        if hunk.cut:
            rows += wrapped(
                [(WARN, "⋮ the change goes on, too long to show")], width, [("", "     ")]
            )
    return rows


def _size(result: Result) -> str:
    if result.hunks:
        added, removed = hunks.count(result.hunks, "+"), hunks.count(result.hunks, "-")
        return "" if result.hunks[-1].cut else f"+{added} −{removed}"
    if result.spill:
        return f"{result.spill.size:,} bytes"
    if result.lines > 1:
        return f"{result.lines:,} lines"
    return clip(result.text[:200].strip().partition("\n")[0], 32)


def _ending(text: str, width: int) -> list[ScreenRow]:
    lines = [line for line in text.split("\n") if line.strip()][-_OUTPUT_LINES:]
    return [row for line in lines for row in wrapped([(DIM, line[:300])], width, [("", "  ")])]


def _todos(call: Call, width: int) -> list[ScreenRow]:
    rows = []
    for todo in todos_in(call):
        mark, style = _TODO_MARKS[todo.status]
        rows.append(clipped([(style, f"  {mark} {todo.content}")], width))
    return rows
