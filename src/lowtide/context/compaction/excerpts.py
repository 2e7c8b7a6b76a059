"""Passages of files that stay in view after a fold, because the model is likely to need them.

Three kinds earn their place: documents that the user pointed to, files that had to be read again
after the last fold, and the model's own recent edits, which it revises far more often than it
returns to anything that it only read.
"""

import posixpath
import re
from collections.abc import Collection, Sequence

from msgspec import structs

from lowtide.context.compaction.deeds import Deed
from lowtide.context.compaction.freshness import Freshness
from lowtide.core import tokens
from lowtide.core.effects import Change
from lowtide.core.events import Excerpt

_DOCUMENT = re.compile(
    r".+\.(?:md|mdx|txt|rst|adoc)"
    r"|(?:.*[_-])?(?:spec|requirement|instruction|task|plan)s?\.(?:ya?ml|json|toml|org|html)"
)
_TOOL_REMARKS = re.compile(r"(?:\n+\[[^\n]*\])*\s*\Z")  # such as "[lines 1-80 of 300]"
_LINE_NUMBER = re.compile(r"(?m)^ *\d+(?:→|\t|: ?|\| ?)")
_LONGEST = 12_000  # characters; more is a whole file, and is read again when it is wanted
_AT_LEAST, _A_REVISION = 1_500, 800  # tokens
_LONG_AGO = 16  # events; an edit mended sooner than that would still have been in view
_TELLING_LINE = 16  # characters; a shorter line, such as a lone brace, may come from anywhere
_HEADING = 12  # tokens


def file_text(shown: str) -> str:
    """What a read showed of a file, without the tool's line numbers and closing remarks."""
    end = max(0, len(shown) - 1_000)
    text = shown[:end] + _TOOL_REMARKS.sub("", shown[end:], count=1)
    numbered = len(_LINE_NUMBER.findall(text)) > text.count("\n") * 0.9
    return (_LINE_NUMBER.sub("", text) if numbered else text).replace("\r\n", "\n")


def known(earlier: Sequence[Excerpt], done: Sequence[Deed], through: int) -> list[Excerpt]:
    """What was read and written up to event `through`, with every later edit applied to it."""
    found = [excerpt for excerpt in earlier if excerpt.kind != "line"]
    for deed in done:
        seq, effect = deed.result.seq, deed.effect
        if deed.result.error:
            continue
        if seq <= through and len(effect.read) == 1 and deed.shown and not deed.result.images:
            found.append(Excerpt(seq, effect.read[0], file_text(deed.shown), "read"))
        if effect.changes:
            # The last fold applied the edits in its tail already.
            ahead = [excerpt for excerpt in found if excerpt.seq >= seq and excerpt in earlier]
            found = [excerpt for excerpt in found if excerpt not in ahead]
            for change in effect.changes:
                found = _applied(found, change, seq, folded=seq <= through)
            found += ahead
    return found


def documents(found: Sequence[Excerpt], user_said: str, fresh: Freshness) -> list[Excerpt]:
    """The documents among them that the user named: whole and up to date, if there is a disk."""
    said, pointed = user_said.lower(), list[Excerpt]()
    for excerpt in found:
        name = posixpath.basename(excerpt.path).lower()
        # Not \b: Chinese puts no space around a file's name.
        named = rf"(?<![a-z0-9_-]){re.escape(name)}(?![a-z0-9])"
        if _DOCUMENT.fullmatch(name) and (excerpt.kind == "pointed" or re.search(named, said)):
            if whole := fresh.text(excerpt.path):
                excerpt = structs.replace(excerpt, text=whole, cut=False)
            pointed.append(structs.replace(excerpt, kind="pointed"))
    return pointed


def in_use(found: Sequence[Excerpt], read_again: Collection[str]) -> list[Excerpt]:
    short = (excerpt for excerpt in found if len(excerpt.text) <= _LONGEST)
    return [e for e in short if e.kind == "edited" or (e.kind == "read" and e.path in read_again)]


def wanted(earlier: Sequence[Excerpt], done: Sequence[Deed]) -> int:
    """The tokens worth giving to passages: more, the more often the model revises what it wrote."""
    written = {line: 0 for e in earlier if e.kind == "edited" for line in _lines(e.text)}
    revisions = 0
    for deed in done:
        for change in deed.effect.changes:
            replaced = _lines(change.old or change.new or "")
            own = [
                line for line in replaced if written.get(line, deed.step) < deed.step - _LONG_AGO
            ]
            if len(own) >= max(3, len(replaced) * 0.3):
                revisions += 1
            written.update(dict.fromkeys(_lines(change.new or ""), deed.step))
    return _AT_LEAST + revisions * _A_REVISION


def newest_within(found: Sequence[Excerpt], budget: int, fresh: Freshness) -> list[Excerpt]:
    """The newest that are still true and fit, less those that newer ones mostly repeat."""
    kept, shown = [], set[str]()
    for excerpt in reversed(found):
        room, lines = budget - tokens.estimate(excerpt.path) - _HEADING, _lines(excerpt.text)
        if room < 100:
            break
        if len(lines & shown) > len(lines) * 3 // 4 or (current := fresh.current(excerpt)) is None:
            continue
        text = tokens.head(current.text, room)
        if cut := text != current.text:
            text = text.rpartition("\n")[0] or text
        kept.append(structs.replace(current, text=text, cut=cut or excerpt.cut))
        shown |= lines
        budget = room - tokens.estimate(text)
    return kept[::-1]


def size(excerpts: Sequence[Excerpt]) -> int:
    return sum(tokens.estimate(excerpt.path + excerpt.text) + _HEADING for excerpt in excerpts)


def _applied(found: list[Excerpt], change: Change, seq: int, *, folded: bool) -> list[Excerpt]:
    """Passages that hold what `change` replaced get its new text, and become the newest."""
    untouched, revised = [], []
    for excerpt in found:
        if excerpt.path != change.path:
            untouched.append(excerpt)
        elif change.old and change.new is not None and change.old in excerpt.text:
            text = excerpt.text.replace(change.old, change.new, -1 if change.everywhere else 1)
            revised.append(structs.replace(excerpt, text=text, seq=seq))
        elif change.old:
            untouched.append(excerpt)
    if folded and change.new and all(excerpt.kind != "edited" for excerpt in revised):
        revised.append(Excerpt(seq, change.path, change.new.strip("\n"), "edited"))
    return untouched + revised


def _lines(text: str) -> set[str]:
    return {line for raw in text.split("\n") if len(line := raw.strip()) >= _TELLING_LINE}
