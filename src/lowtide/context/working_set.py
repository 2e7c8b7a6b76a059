"""File text that stays in view after a fold, because the model is likely to need it again.

Three kinds earn their place: documents that the user pointed to, files that had to be read again
after the last fold, and the model's own recent edits, which it revises far more often than it
returns to anything that it only read.
"""

import re
from typing import Any
from zlib import crc32

from msgspec import structs

from lowtide.context import markers
from lowtide.core import tokens
from lowtide.core.events import Excerpt, FileUse, Ledger, Result

_DOCUMENT = re.compile(
    r".+\.(?:md|mdx|txt|rst|adoc)"
    r"|(?:.*[_-])?(?:spec|requirement|instruction|task|plan)s?\.(?:ya?ml|json|toml|org|html)"
)
_PRINTS = re.compile(r"(?:cat|head|sed|nl)\s[^|;&#>]*?([^\s'\"|;&#>]+)['\"]?\s*$")
_LARGEST_EDIT = 5_000  # characters; more is a new file, and is read again when it is wanted
_ANY_EDITS, _A_REVISION, _A_REREAD = 1_500, 400, 3_000  # tokens kept for each
_LONG_AGO = 16  # events; an edit mended sooner than that would still have been in view
_TELLING_LINE = 16  # characters; a shorter line, such as a lone brace, may come from anywhere


class WorkingSet:
    """Follows reads and edits, so that each excerpt is the text as the model last knew it."""

    def __init__(self, earlier: Ledger, user_said: str) -> None:
        self._excerpts = list(earlier.excerpts)
        self.written = dict.fromkeys(earlier.written, 0)  # a line's checksum -> when it was written
        self.revisions = earlier.revisions / 2
        self._user_said = user_said.lower()

    def read(self, path: str, result: Result) -> None:
        if not result.cut and not result.images:
            pointed = self._is_pointed(path)
            self._excerpts.append(
                Excerpt(
                    result.seq,
                    path,
                    result.original or result.text,
                    "pointed" if pointed else "read",
                )
            )

    def ran(self, command: str, result: Result) -> None:
        if len(command) < 500 and (m := _PRINTS.match(command)) and self._is_pointed(m[1]):
            self.read(m[1], result)

    def changed(self, path: str, given: dict[str, Any], seq: int) -> None:
        old, new = given.get("old_string"), given.get("new_string", given.get("content"))
        if isinstance(new, str):
            self._count_revision(old if isinstance(old, str) else new, new, seq)
        if not (isinstance(old, str) and isinstance(new, str)):  # what was known of it is void
            self._excerpts = [excerpt for excerpt in self._excerpts if excerpt.path != path]
            if isinstance(new, str) and self._is_pointed(path):
                self._excerpts.append(Excerpt(seq, path, new, "pointed"))
            elif isinstance(new, str) and len(new) <= _LARGEST_EDIT:
                self._excerpts.append(Excerpt(seq, path, new, "edited"))
            return
        covered = False
        for excerpt in [e for e in self._excerpts if e.path == path]:
            if old in excerpt.text:
                self._excerpts.remove(excerpt)
                text = excerpt.text.replace(old, new, -1 if given.get("replace_all") else 1)
                self._excerpts.append(structs.replace(excerpt, text=text))
                covered |= excerpt.kind != "read"
            elif excerpt.kind == "edited" and not _lines(old).isdisjoint(_lines(excerpt.text)):
                self._excerpts.remove(excerpt)  # the edit overlaps it, so it is out of date
        if not covered and new.strip() and len(new) <= _LARGEST_EDIT:
            self._excerpts.append(Excerpt(seq, path, new, "edited"))

    def documents(self, budget: int) -> list[Excerpt]:
        return _within([e for e in self._excerpts if e.kind == "pointed"], budget)

    def regions(self, files: dict[str, FileUse], budget: int) -> list[Excerpt]:
        """The more often the model has returned to its edits, the more of them are kept."""
        again = {path for path, use in files.items() if use.rereads}
        read = [e for e in self._excerpts if e.kind == "read" and e.path in again]
        edited = [e for e in self._excerpts if e.kind == "edited"]
        for_reads = min(budget // 2, len(again) * _A_REREAD)
        for_edits = min(budget - for_reads, round(_ANY_EDITS + self.revisions * _A_REVISION))
        return _within(read, for_reads) + _within(edited, for_edits)

    def _count_revision(self, replaced: str, new: str, seq: int) -> None:
        touched = _checksums(replaced)
        older = sum(self.written.get(line, seq) < seq - _LONG_AGO for line in touched)
        self.revisions += older >= max(3, len(touched) * 0.3)
        if len(new) <= _LARGEST_EDIT:
            self.written.update(dict.fromkeys(_checksums(new), seq))

    def _is_pointed(self, path: str) -> bool:
        name = path.rpartition("/")[2].lower()
        if not _DOCUMENT.fullmatch(name):
            return False
        # Not \b: Chinese puts no space around a file's name.
        return bool(re.search(rf"(?<![a-z0-9_-]){re.escape(name)}(?![a-z0-9])", self._user_said))


def _within(excerpts: list[Excerpt], budget: int) -> list[Excerpt]:
    """The newest that fit, in their order, less those that newer ones mostly repeat."""
    kept, known = [], set[str]()
    for excerpt in reversed(excerpts):
        lines = _lines(excerpt.text)
        if len(lines & known) > len(lines) * 3 // 4:
            continue
        if (room := budget - tokens.estimate(excerpt.path) - 30) < 100:
            break
        text = tokens.head(excerpt.text, room)
        if text != excerpt.text:
            text = f"{text.rpartition(chr(10))[0] or text}\n{markers.pointer('more', excerpt.seq)}"
        kept.append(structs.replace(excerpt, text=text))
        known |= lines
        budget -= tokens.estimate(text + excerpt.path) + 10
    return kept[::-1]


def _checksums(text: str) -> list[int]:
    return sorted(crc32(line.encode()) for line in _lines(text))


def _lines(text: str) -> set[str]:
    return {line for raw in text.split("\n") if len(line := raw.strip()) >= _TELLING_LINE}
