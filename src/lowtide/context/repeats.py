"""Not showing a long passage twice. Most reads return to a file, and overlap what is in view.

A result *leans* on the results that hold its missing passages. If one of those is cut or folded,
the view makes the leaning result whole again, so a pointer never leads to nothing.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from lowtide.context.view import View
from lowtide.core import calls
from lowtide.core.events import Call, Reply, Result

_PROBE = 8  # lines
_LEAST_LINES, _LEAST_CHARS = 2 * _PROBE, 800
_LANDMARKS = 2  # lines kept at each end of a passage, by which the model finds it
_REACH = 250_000  # characters of results; anything further back is worth showing again


def without_repeats(text: str, call: Call, view: View) -> tuple[str, list[int]] | None:
    """`text` with pointers for passages that are in view, and the results that it then leans on."""
    if len(text) < _LEAST_CHARS or len(lines := text.split("\n")) < _LEAST_LINES:
        return None
    sources = list(_sources(view))
    if any(r.leans and (c.name, c.arguments) == (call.name, call.arguments) for c, r in sources):
        return None  # the model was given a pointer for this very call, and still wants the text
    shown = "".join(f"\n{result.text}\n\0" for _, result in sources)
    ends = list(accumulate(len(result.text) + 3 for _, result in sources))
    kept: list[str] = []
    leans, done = set(), 0
    for first, last, at in _passages(lines, shown):
        asked, source = sources[bisect_right(ends, at)]
        first, last = first + _LANDMARKS, last - _LANDMARKS
        where = f"{asked.name} {calls.subject(asked, 60)}".replace("[", "(").replace("]", ")")
        what = f"{last - first} lines exactly as above, in the result of {where}"
        kept += [*lines[done:first], view.pointer(what, view.seq + 1)]
        leans.add(source.seq)
        done = last
    return ("\n".join([*kept, *lines[done:]]), sorted(leans)) if leans else None


def _sources(view: View) -> Iterator[tuple[Call, Result]]:
    """Whole results with their calls, newest first."""
    reach, results = _REACH, dict[str, Result]()
    for item in reversed(view.items):
        if isinstance(item, Result) and not item.cut and len(item.text) >= _LEAST_CHARS // 4:
            if (reach := reach - len(item.text)) < 0:
                return
            results[item.call] = item
        elif isinstance(item, Reply):
            yield from ((call, results.pop(call.id)) for call in item.calls if call.id in results)


def _passages(lines: list[str], shown: str) -> Iterator[tuple[int, int, int]]:
    """Each long run of `lines` that `shown` holds: its first line, its end, and where it is."""
    done = probe = 0
    while probe + _PROBE <= len(lines):
        first, last = probe, probe + _PROBE
        block = "\n".join(["", *lines[first:last], ""])
        if (start := shown.find(block)) >= 0:
            end = start + len(block)
            while last < len(lines) and shown.startswith(f"{lines[last]}\n", end):
                end, last = end + len(lines[last]) + 1, last + 1
            while first > done and shown.endswith(f"\n{lines[first - 1]}", 0, start):
                start, first = start - len(lines[first - 1]) - 1, first - 1
            if last - first >= _LEAST_LINES and end - start >= _LEAST_CHARS:
                yield first, last, start
                done = last
        probe = last
