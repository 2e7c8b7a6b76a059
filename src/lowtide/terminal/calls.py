"""A tool call as one line, with its diff or the end of its error below."""

from lowtide.core import calls, hunks
from lowtide.core.events import Call, Result
from lowtide.core.figures import seconds
from lowtide.core.layout import clip
from lowtide.terminal.rows import BAD, BOLD, DIM, GOOD, ScreenRow, clipped, width_of, wrapped

_DIFF_LINES = 40
_ERROR_LINES = 4
_TODO_MARKS = {"completed": ("✓", DIM), "in_progress": ("▸", BOLD)}


def call_row(call: Call, mark: tuple[str, str], note: str, width: int) -> ScreenRow:
    """The subject gives way first, so that the tool's name and the note stay in view."""
    subject = calls.subject(call, 400)
    head, tail = [mark, (BOLD, f" {call.name}")], [(DIM, f"  {note}")] if note else []
    subject = clip(subject, max(12, width - width_of(head + tail) - 1))
    return clipped([*head, ("", f" {subject}".rstrip()), *tail], width)


def result_rows(call: Call, result: Result, width: int) -> list[ScreenRow]:
    lines, below = result.text.rstrip().split("\n"), list[ScreenRow]()
    notes = [f"{len(lines):,} lines" if len(lines) > 1 else clip(lines[0][:200], 32)]
    if result.hunks:
        added, removed = hunks.count(result.hunks, "+"), hunks.count(result.hunks, "-")
        notes = [] if result.hunks[-1].cut else [f"+{added} −{removed}"]
        below = _diff(result.hunks, width)
    elif result.error:
        notes, ending = [], [line for line in lines if line.strip()][-_ERROR_LINES:]
        margin = [("", "  ")]
        below = [r for line in ending for r in wrapped([(DIM, line[:300])], width, margin)]
    elif result.spill:
        notes = [f"{result.spill.size:,} bytes"]
    elif call.name == "todo_write":
        below = _todos(call, width)
    if (result.seconds or 0) >= 1:
        notes.append(seconds(result.seconds))
    mark = (BAD, "✗") if result.error else (GOOD, "●")
    return [call_row(call, mark, " · ".join(notes), width), *below]


def _diff(changes: list[hunks.Hunk], width: int) -> list[ScreenRow]:
    rows, room = list[ScreenRow](), _DIFF_LINES
    for hunk in changes:
        rows += [[(DIM, "     ⋮")]] if rows else []
        for line in list(hunks.numbered(hunk))[:room]:
            style = {"+": GOOD, "-": BAD}.get(line.sign, DIM)
            margin = [(DIM, f"{line.number:>6} "), (style, f"{line.sign} ")]
            rows += wrapped([(style, line.text)], width, margin)
        room -= len(hunk.lines)
        if room < 0 or hunk.cut:
            return [*rows, clipped([(DIM, "     ⋮ the rest is not shown")], width)]
    return rows


def _todos(call: Call, width: int) -> list[ScreenRow]:
    rows, todos = [], calls.arguments(call).get("todos")
    for todo in todos if isinstance(todos, list) else ():
        if isinstance(todo, dict):
            mark, style = _TODO_MARKS.get(str(todo.get("status")), ("○", ""))
            rows.append(clipped([(style, f"  {mark} {todo.get('content')}")], width))
    return rows
