"""File text that stays in view after a fold: what the user pointed to, and what is being edited."""

import re
from typing import Any

from msgspec import structs

from lowtide.context import markers
from lowtide.core import tokens
from lowtide.core.events import Excerpt, FileUse, Result

_FILE_NAME = re.compile(r"[\w-][\w.-]{0,80}", re.ASCII)
_DOCUMENT = re.compile(
    r"(?i).+\.(?:md|mdx|txt|rst|adoc)|.*(?:spec|requirement|instruction|task|plan).*\.\w+"
)
_PRINTS = re.compile(r"(?:cat|head|sed|nl)\s[^|;&#>]*?([^\s'\"|;&#>]+)['\"]?\s*$")
_AROUND = 12  # lines on each side of an edit


def documents_named(text: str) -> set[str]:
    names = (name.rstrip(".") for name in set(_FILE_NAME.findall(text)))
    return {name.lower() for name in names if "." in name and _DOCUMENT.fullmatch(name)}


class WorkingSet:
    """Follows reads and edits, so that each excerpt is the text as the model last knew it."""

    def __init__(self, earlier: list[Excerpt], documents: set[str]) -> None:
        self._excerpts = list(earlier)
        self._documents = documents
        self._edits: dict[str, list[str]] = {}

    def read(self, path: str, result: Result) -> None:
        if not result.cut and not result.images:
            self._put(Excerpt(result.seq, path, result.text, self._is_pointed(path)))

    def ran(self, command: str, result: Result) -> None:
        if len(command) < 500 and (m := _PRINTS.match(command)) and self._is_pointed(m[1]):
            self.read(m[1], result)

    def changed(self, path: str, given: dict[str, Any], seq: int) -> None:
        old, new = given.get("old_string"), given.get("new_string", given.get("content"))
        mine = [excerpt for excerpt in self._excerpts if excerpt.path == path]
        if not isinstance(old, str):  # written whole, so what was known of it is void
            self._excerpts = [excerpt for excerpt in self._excerpts if excerpt.path != path]
        if not isinstance(new, str):
            return
        holder = next((e for e in reversed(mine) if isinstance(old, str) and old in e.text), None)
        if holder and isinstance(old, str):
            self._excerpts.remove(holder)
            text = holder.text.replace(old, new, -1 if given.get("replace_all") else 1)
            self._put(structs.replace(holder, seq=seq, text=text))
        else:
            self._put(Excerpt(seq, path, new, self._is_pointed(path) and old is None))
        self._edits.setdefault(path, []).append(new if old else "")

    def documents(self, budget: int) -> list[Excerpt]:
        pointed = [excerpt for excerpt in self._excerpts if excerpt.pointed]
        return _within(pointed[::-1], budget, budget)

    def regions(self, files: dict[str, FileUse], budget: int) -> list[Excerpt]:
        """Files that had to be read again come first, then the latest to be touched."""
        others = [self._near_edits(e) for e in reversed(self._excerpts) if not e.pointed]
        again = [e for e in others if e.path in files and files[e.path].rereads]
        kept = _within(again, 2 * budget, budget)
        return kept + _within([e for e in others if e not in again], budget, budget // 2)

    def _is_pointed(self, path: str) -> bool:
        return path.rpartition("/")[2].lower() in self._documents

    def _put(self, excerpt: Excerpt) -> None:
        """Add it in place of older copies of the same part of the file."""
        start = excerpt.text[:200]
        self._excerpts = [
            old
            for old in self._excerpts
            if old.path != excerpt.path
            or not (old.text.startswith(start) or old.text in excerpt.text)
        ]
        self._excerpts.append(excerpt)

    def _near_edits(self, excerpt: Excerpt) -> Excerpt:
        text, lines = excerpt.text, set[int]()
        for new in self._edits.get(excerpt.path, ())[-3:]:
            if new and (at := text.find(new)) >= 0:
                first = text.count("\n", 0, at)
                lines.update(range(first - _AROUND, first + new.count("\n") + _AROUND + 1))
        if not lines:
            return excerpt
        kept = (
            line if n in lines else "[...]"
            for n, line in enumerate(text.split("\n"))
            if n in lines or n - 1 in lines or n == 0
        )
        return structs.replace(excerpt, text="\n".join(kept))


def _within(excerpts: list[Excerpt], budget: int, each: int) -> list[Excerpt]:
    kept = []
    for excerpt in excerpts:
        room = min(budget, each) - tokens.estimate(excerpt.path) - 30
        if room < 100:
            break
        text = tokens.head(excerpt.text, room)
        if text != excerpt.text:
            text = f"{text.rpartition(chr(10))[0] or text}\n{markers.pointer('more', excerpt.seq)}"
        kept.append(structs.replace(excerpt, text=text))
        budget -= tokens.estimate(text + excerpt.path) + 15
    return sorted(kept, key=lambda excerpt: excerpt.seq)
