"""Whether text that the model once saw in a file is still there."""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from lowtide.context.compaction.deeds import Deed
from lowtide.core.events import Excerpt

# Commands that may change files which they do not name.
_SWEEPING = re.compile(
    r"\bgit\s+(?:-\S+\s+(?:\S+\s+)?)?"
    r"(?:checkout|switch|restore|reset|revert|stash|pull|merge|rebase|cherry-pick|apply|am)\b"
    r"|\bpatch\s+[-<]|--(?:fix|write)\b|\b(?:go|cargo)\s+fmt\b|\b(?:ruff\s+format|black)\b"
    r"|\b(?:xargs|-exec)\s+(?:sed|perl)\b"
)
# Commands that may change the files which they do name.
_WRITING = re.compile(
    r"\b(?:sed|perl)\s+(?:-\S+\s+)*?-\w*i|\b(?:mv|cp|rm|tee|truncate|python3?|node|ruby)\s"
    r"|(?<![-=\d&])>>?\s*(?!/dev/|&)\S|\s-w\s"
)


class Freshness:
    """Checks against the disk where there is one. Where not, doubts whatever may have changed."""

    def __init__(self, done: Sequence[Deed], read: Callable[[str], str | None] | None) -> None:
        self._read = cache(read) if read else None
        self._swept = 0  # the last result after which any file may differ
        self._writes: list[Deed] = []
        for deed in done:
            if _SWEEPING.search(deed.effect.command):
                self._swept = deed.result.seq
            elif deed.effect.changes or _WRITING.search(deed.effect.command):
                self._writes.append(deed)

    def text(self, path: str) -> str | None:
        """The file as it is now, if that can be known."""
        return self._read(path) if self._read else None

    def line_of(self, excerpt: Excerpt) -> int | None:
        """Where it starts in its file; 0 if that is not known; None if it may be out of date."""
        if self._read is None:
            return None if self._doubtful(excerpt) else 0
        text = self._read(excerpt.path) or ""
        at = text.find(excerpt.text)
        return None if at < 0 else text.count("\n", 0, at) + 1

    def _doubtful(self, excerpt: Excerpt) -> bool:
        name = posixpath.basename(excerpt.path)
        for deed in reversed(self._writes):
            if deed.result.seq <= excerpt.seq:
                break
            changes = [change for change in deed.effect.changes if change.path == excerpt.path]
            if any(_undoes(change.old, change.new, excerpt.text) for change in changes):
                return True
            command = deed.effect.command
            if not deed.effect.changes and (name in command or "*" in command):
                return True
        return self._swept > excerpt.seq


def _undoes(old: str | None, new: str | None, text: str) -> bool:
    """Whether replacing `old` by `new` in a file may have spoilt this `text` of it."""
    if new is None:
        return True
    if text in new:
        return False
    if old is None or old in text:
        return True
    gone = {line.strip() for line in old.split("\n")} - {line.strip() for line in new.split("\n")}
    return any(len(line) > 3 and line in text for line in gone)
