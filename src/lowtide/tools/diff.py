"""A unified diff for people, bounded in size and in time."""

from collections.abc import Iterable, Iterator
from itertools import islice

_CONTEXT = 3
_COMPARED = 500  # lines from the first change on; difflib is quadratic or worse
_SHOWN = 200
_WIDTH = 400


def unified(name: str, before: str, after: str) -> str:
    if before == after:
        return ""
    old, new = _lines(before), _lines(after)
    start = _alike(old, new)
    end = max(0, _alike(reversed(old[start:]), reversed(new[start:])) - _CONTEXT)
    start = max(0, start - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    lines = [*islice(_hunks(old[:_COMPARED], new[:_COMPARED], start), _SHOWN + 1)]
    if len(lines) > _SHOWN or max(len(old), len(new)) > _COMPARED:
        lines[_SHOWN:] = ["\\ The rest is not shown"]
    return "\n".join([f"--- a/{name}", f"+++ b/{name}", *(line[:_WIDTH] for line in lines)])


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _alike(old: Iterable[str], new: Iterable[str]) -> int:
    count = 0
    for one, other in zip(old, new, strict=False):
        if one != other:
            break
        count += 1
    return count


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    from difflib import SequenceMatcher

    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        yield f"@@ -{_range(skipped + a, a_end - a)} +{_range(skipped + b, b_end - b)} @@"
        for kind, a, a_end, b, b_end in group:
            yield from ((" " if kind == "equal" else "-") + line for line in old[a:a_end])
            if kind != "equal":
                yield from ("+" + line for line in new[b:b_end])


def _range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"
