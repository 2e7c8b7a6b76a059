"""The stages that shorten results in place and call no model. Each only proposes."""

from collections.abc import Iterator

from lowtide.context import markers
from lowtide.context.fairness import level
from lowtide.context.settings import Micro, Pruner
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.events import Edit, Reply, Result, Rewrite, Stage
from lowtide.core.text import clean


def clear(view: View, settings: Micro) -> Rewrite:
    """Micro-compaction: replace whitelisted results, all but the newest, with a placeholder."""
    listed = [result for result in _results(view) if result.tool in settings.clearable_tools]
    old = listed[: max(0, len(listed) - settings.retain_recent)]
    spared = _unseen(view) | _fetched_again(view)
    changes = [(r, _pointer(view, r, "result cleared")) for r in old if r.seq not in spared]
    return _rewrite("micro", changes)


def prune(view: View, limits: Pruner, skip: Rewrite | None = None) -> Rewrite:
    """Cut the middle out of long results that the model has seen and `skip` does not touch."""
    spared = _unseen(view) | _fetched_again(view) | {e.seq for e in (skip.edits if skip else ())}
    changes = []
    for result in _results(view):
        text = result.text
        if len(text) > limits.threshold_chars and result.seq not in spared and not result.images:
            # Not text[-tail:], which is the whole text when tail is 0.
            head, tail = text[: limits.head_chars], text[len(text) - limits.tail_chars :]
            changes.append((result, _ends(view, result, head, tail)))
    return _rewrite("prune", changes)


def squeeze(view: View, excess: int) -> Rewrite:
    """The last resort: take `excess` estimated tokens from the largest results, seen or not."""
    results = list(_results(view))
    sizes = [result.tokens for result in results]
    cap = level(sizes, sum(sizes) - excess)
    changes = []
    for result in results:
        if result.tokens > cap:
            allowed = max(0, cap - tokens.message_tokens(_ends(view, result, "", "")))
            head = tokens.head(result.text, allowed * 2 // 3)
            tail = tokens.tail(result.text[len(head) :], allowed // 3)
            changes.append((result, _ends(view, result, head, tail)))
    return _rewrite("squeeze", changes)


def offload(view: View, keep: int) -> Rewrite:
    """Drop the oldest images, until the rest are within `keep` bytes."""
    changes, held = [], view.media
    for result in _results(view):
        if result.images and held > keep:
            held -= sum(image.size for image in result.images)
            paths = ", ".join(image.path for image in result.images)
            changes.append((result, f"{result.text}\n[image no longer shown; stored at {paths}]"))
    return _rewrite("media", changes)


def replace(view: View, texts: dict[int, str]) -> Rewrite:
    """What a plugin's policy asked for, with a pointer to each original."""
    named = (result for result in _results(view) if result.seq in texts)
    return _rewrite(
        "policy", [(r, f"{clean(texts[r.seq])}\n{_pointer(view, r, 'shortened')}") for r in named]
    )


def _rewrite(stage: Stage, changes: list[tuple[Result, str]]) -> Rewrite:
    edits, freed = [], 0
    for result, text in changes:
        if (size := tokens.message_tokens(text)) < result.tokens or result.images:
            edits.append(Edit(result.seq, text, size))
            freed += result.tokens - size
    return Rewrite(stage, edits, freed)


def _ends(view: View, result: Result, head: str, tail: str) -> str:
    pointer = _pointer(view, result, "pruned", unless_in=tail)
    return f"{head}\n{markers.PRUNED}\n{tail}\n{pointer}"


def _pointer(view: View, result: Result, what: str, unless_in: str = "") -> str:
    pointer = view.pointer(what, result.seq)
    if not view.envelope.recall:
        return pointer
    if result.spill and (line := markers.STORED_AT + result.spill.path) not in unless_in:
        return f"{pointer}\n{line}"
    return pointer


def _results(view: View) -> Iterator[Result]:
    return (item for item in view.items if isinstance(item, Result))


def _unseen(view: View) -> set[int]:
    return {item.seq for item in view.items[view.last_step :]}


def _fetched_again(view: View) -> set[int]:
    """The newest result of each call that was repeated after its first result had been cut.

    The model has shown that it needs these; cutting them again would start a loop.
    """
    asked: dict[str, tuple[str, str]] = {}
    lost: set[tuple[str, str]] = set()
    newest: dict[tuple[str, str], int] = {}
    for item in view.items:
        if isinstance(item, Reply):
            asked = {call.id: (call.name, call.arguments) for call in item.calls}
        elif isinstance(item, Result) and (call := asked.get(item.call)):
            if item.cut:
                lost.add(call)
            elif call in lost:
                newest[call] = item.seq
    return set(newest.values())
