"""Whether text that the model once saw in a file is still there."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import structs

from lowtide.context.compaction.deeds import Deed
from lowtide.core.events import Excerpt

_MOST_ADDED = 400  # characters, to make whole lines of a text
_IN_PLACE = r"\b(?:sed|perl)\s+(?:-\S+\s+)*?-\w*i"
# Commands that may change files which they do not name.
_SWEEPING = re.compile(
    r"\bgit\s+(?:-\S+\s+(?:\S+\s+)?)?"
    r"(?:checkout|switch|restore|reset|revert|stash|pull|merge|rebase|cherry-pick|apply|am|clean)\b"
    r"|\bpatch\s+[-<]|--(?:fix|write)\b|\b(?:go|cargo)\s+fmt\b|\b(?:ruff\s+format|black)\b"
    r"|\b(?:xargs|-exec)\s+(?:sed|perl)\b"
    rf'|{_IN_PLACE}.*\s"?[$`][({{\w]'  # of files that a variable or another command names
)
# Commands that may change the files which they do name.
_WRITING = re.compile(rf"{_IN_PLACE}|\b(?:mv|cp|rm|tee|truncate|python3?|node|ruby)\s|\s-w\s")
_REDIRECT = re.compile(r"""(?<![-=\d&])>>?[ \t]*(?!/dev/|&)("[^"]*"|'[^']*'|\S+)""")
_GLOB = re.compile(r"(?<![\w./-])[\w./-]*+\*[\w./*-]*")
# What looks like a sweep and changes no file.
_HARMLESS = re.compile(
    r"\bgit (?:(?:checkout -b|switch -c) [\w./-]+(?=[ \t]*(?:$|[\n;&|]|2>))"
    r"|merge-base\b|stash (?:list|show)\b)"
)
_MOVING = re.compile(r"\b(?:mv|rm|cp)\s([^;&|\n]+)")  # these take whole folders too


class Freshness:
    """Checks against the disk where there is one. Where not, doubts whatever may have changed."""

    def __init__(self, done: Sequence[Deed], read: Callable[[str], str | None] | None) -> None:
        self._read = cache(read) if read else None
        self._swept = 0  # the last result after which any file may differ
        self._writes: list[tuple[Deed, str]] = []
        for deed in done:
            if _SWEEPING.search(_HARMLESS.sub("", deed.effect.command)):
                self._swept = deed.result.seq
            elif (written := _written_by(deed.effect.command)) or deed.effect.changes:
                self._writes.append((deed, written))

    def text(self, path: str) -> str | None:
        """The file as it is now, if that can be known."""
        return self._read(path) if self._read else None

    def current(self, excerpt: Excerpt) -> Excerpt | None:
        """The excerpt with its place, if that is known. None if it may be out of date.

        It is widened to whole lines, since `limit = 3` is still found in `limit = 30`.
        """
        if self._read is None:
            return None if self._doubtful(excerpt) else structs.replace(excerpt, line=0)
        text = self._read(excerpt.path) or ""
        if (found := _lines_holding(excerpt.text, text)) is None:
            return None
        start, end = found
        lines = text[start:end].strip() if excerpt.kind == "line" else text[start:end]
        return structs.replace(excerpt, text=lines, line=text.count("\n", 0, start) + 1)

    def _doubtful(self, excerpt: Excerpt) -> bool:
        for deed, written in reversed(self._writes):
            if deed.result.seq <= excerpt.seq:
                break
            changes = [change for change in deed.effect.changes if change.path == excerpt.path]
            if any(_undoes(change.old, change.new, excerpt.text) for change in changes):
                return True
            if not deed.effect.changes and _names(written, excerpt.path):
                return True
        return self._swept > excerpt.seq


def _lines_holding(part: str, text: str) -> tuple[int, int] | None:
    """The ends of the lines of `text` that are `part`, or else of the first that hold it."""
    part, first = part.strip("\n"), None
    at = text.find(part) if part else -1
    while at >= 0:
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at + len(part))
        end = len(text) if end < 0 else end
        if end - start - len(part) <= _MOST_ADDED:
            if text[start:end].strip() == part.strip():
                return start, end
            first = first or (start, end)
        at = text.find(part, end)
    return first


def _written_by(command: str) -> str:
    """The part of a command that names what it may write: all of it, or its redirections."""
    targets = " ".join(_REDIRECT.findall(command))
    return command if _WRITING.search(command) or "$" in targets else targets


def _names(command: str, path: str) -> bool:
    *folders, name = path.split("/")
    moved = (word for words in _MOVING.findall(command) for word in words.split())
    if any(posixpath.basename(word.strip("'\"").rstrip("/")) in folders for word in moved):
        return True
    # Wherever the command ran, a pattern's last part may match the file or a folder that holds it.
    patterns = {posixpath.basename(glob.rstrip("/")) for glob in _GLOB.findall(command)}
    return name in command or any(fnmatch.filter([*folders, name], each) for each in patterns)


def _undoes(old: str | None, new: str | None, text: str) -> bool:
    """Whether replacing `old` by `new` in a file may have spoilt this `text` of it."""
    if new is None:
        return True
    if text.strip() in map(str.strip, new.split("\n")) or ("\n" in text and text in new):
        return False
    if old is None or old in text:
        return True
    gone = {line.strip() for line in old.split("\n")} - {line.strip() for line in new.split("\n")}
    return any(len(line) > 3 and line in text for line in gone)
