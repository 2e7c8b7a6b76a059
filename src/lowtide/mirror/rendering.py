"""From the engine's items back to the host's messages."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from lowtide.core.events import Checkpoint, Item, Reflection, Result, User
from lowtide.mirror.mirror import History
from lowtide.mirror.styles import Shorter


def render(
    history: History, reflections: Sequence[Reflection], items: Sequence[Item], rewritten: int
) -> list[Any]:
    """The messages for `items`, which are the context or a start of it.

    A message that is whole and unchanged is the host's own object.
    """
    present = {item.seq: item for item in items}
    checkpoint = items[0] if items and isinstance(items[0], Checkpoint) else None
    start = _first_after(reflections, checkpoint.through) if checkpoint else 0
    newest = max((i.through if isinstance(i, Checkpoint) else i.seq for i in items), default=0)
    end = max(start, _first_without(reflections, newest))
    messages = [*history.messages[start:end]]
    for index in _touched(reflections, range(start, end), items, rewritten):
        reflection = reflections[index]
        message = _message(history, index, reflection, _kept(reflection, present))
        if _is_stale(reflection, rewritten):
            message = history.style.unsigned(message)
        messages[index - start] = message
    if checkpoint is None:
        return messages

    # What may stand only before a reply goes before the first that is kept.
    tail = reflections[start:end]
    at = next((n for n, each in enumerate(tail) if each.reply or each.trails), len(tail))
    leading, trailing = list[Any](), list[Any]()
    for index in _carried(reflections[:start], superseded=at < len(tail) and tail[at].setting):
        message = _message(history, index, reflections[index], {})
        (trailing if reflections[index].trails and index else leading).append(message)
    rest = messages[at:]
    if rest and tail[at].trails:
        trailing.append(rest.pop(0))
    summary = history.style.user("".join(checkpoint.parts))
    return [*leading, summary, *messages[:at], *history.style.together(trailing), *rest]


def _first_after(reflections: Sequence[Reflection], seq: int) -> int:
    """The index of the first message that has an item newer than `seq`, or would have."""
    index = bisect_left(reflections, seq, key=lambda each: each.after)
    while index and any(origin.seq > seq for origin in reflections[index - 1].origins):
        index -= 1
    return index


def _first_without(reflections: Sequence[Reflection], seq: int) -> int:
    """The index of the first message whose items are all newer than `seq`."""
    index = bisect_left(reflections, seq, key=lambda each: each.after)
    while index < len(reflections) and not reflections[index].origins:
        index += 1
    return index


def _touched(
    reflections: Sequence[Reflection], span: range, items: Sequence[Item], rewritten: int
) -> list[int]:
    """The few messages that may not go as they are. A fold may have parted the two at the ends."""
    cut = {item.seq for item in items if isinstance(item, Result) and item.cut}
    shorter = {
        index
        for index in span
        for origin in reflections[index].origins
        if origin.altered or origin.seq in cut
    }
    stale = {index for index in span if _is_stale(reflections[index], rewritten)}
    last = islice((index for index in reversed(span) if reflections[index].origins), 1)
    return sorted({*shorter, *stale, *span[:1], *last})


def _is_stale(reflection: Reflection, rewritten: int) -> bool:
    return reflection.unsigned or (reflection.reply and reflection.after + 1 < rewritten)


def _kept(reflection: Reflection, present: Mapping[int, Item]) -> dict[int, Shorter | None]:
    kept: dict[int, Shorter | None] = {}
    for origin in reflection.origins:
        item = present.get(origin.seq)
        if isinstance(item, Result) and item.cut:
            kept[origin.slot] = Shorter(item.text, cut=True)
        elif origin.altered and isinstance(item, Result | User):
            kept[origin.slot] = Shorter(item.text)
        elif item:
            kept[origin.slot] = None
    return kept


def _message(
    history: History, index: int, reflection: Reflection, kept: Mapping[int, Shorter | None]
) -> Any:
    message = history.messages[index]
    whole = len(kept) == len(reflection.origins) and not any(kept.values())
    if whole or reflection.trails:
        return message
    return history.style.rebuilt(message, {**dict.fromkeys(reflection.fixed), **kept})


def _carried(folded: Sequence[Reflection], *, superseded: bool) -> list[int]:
    """The folded messages that are still sent: the fixed ones, and the setting in force."""
    marked = [(index, each) for index, each in enumerate(folded) if each.fixed or each.setting]
    settings = [] if superseded else [index for index, each in marked if each.setting][-1:]
    return [index for index, each in marked if each.fixed or index in settings]
