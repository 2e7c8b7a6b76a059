"""A tool call as one line, with its diff or the end of its error below."""

import re

from lowtide.core import calls
from lowtide.core.events import Call, Result
from lowtide.core.figures import seconds
from lowtide.core.layout import clip
from lowtide.terminal.rows import BAD, BOLD, DIM, GOOD, Row, clipped, width_of, wrapped

_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+)")
_DIFF_LINES = 40
_ERROR_LINES = 4
_TODO_MARKS = {"completed": ("✓", DIM), "in_progress": ("▸", BOLD)}


def call_row(call: Call, mark: tuple[str, str], note: str, width: int) -> Row:
    """The subject gives way first, so that the tool's name and the note stay in view."""
    given = calls.arguments(call)
    subject = calls.subject(call, 400)
    if subject.startswith("{") and given:  # no argument stands out, so show the plain ones
        plain = (v for v in given.values() if isinstance(v, str | int))
        subject = " ".join(" ".join(map(str, plain))[:400].split())
    head, tail = [mark, (BOLD, f" {call.name}")], [(DIM, f"  {note}")] if note else []
    subject = clip(subject, max(12, width - width_of(head + tail) - 1))
    return clipped([*head, ("", f" {subject}".rstrip()), *tail], width)


def result_rows(call: Call, result: Result, width: int) -> list[Row]:
    lines, below = result.text.rstrip().split("\n"), list[Row]()
    notes = [f"{len(lines):,} lines" if len(lines) > 1 else clip(lines[0][:200], 32)]
    if result.diff:
        changes = result.diff.split("\n")[2:]
        added, removed = (sum(line.startswith(sign) for line in changes) for sign in "+-")
        cut = changes[-1].startswith("\\")
        notes, below = [] if cut else [f"+{added} −{removed}"], _diff(changes, width)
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


def _diff(changes: list[str], width: int) -> list[Row]:
    rows, old, new = list[Row](), 0, 0
    for line in changes[:_DIFF_LINES]:
        sign, text = line[:1], line[1:]
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            rows += [[(DIM, "     ⋮")]] if rows else []
        elif sign != "\\":
            style = {"+": GOOD, "-": BAD}.get(sign, DIM)
            margin = [(DIM, f"{old if sign == '-' else new:>6} "), (style, f"{sign} ")]
            rows += wrapped([(style, text)], width, margin)
            old, new = old + (sign != "+"), new + (sign != "-")
    if len(changes) > _DIFF_LINES or changes[-1].startswith("\\"):
        rows.append(clipped([(DIM, "     ⋮ the rest is not shown")], width))
    return rows


def _todos(call: Call, width: int) -> list[Row]:
    rows, todos = [], calls.arguments(call).get("todos")
    for todo in todos if isinstance(todos, list) else ():
        if isinstance(todo, dict):
            mark, style = _TODO_MARKS.get(str(todo.get("status")), ("○", ""))
            rows.append(clipped([(style, f"  {mark} {todo.get('content')}")], width))
    return rows
