"""A file as text that can be changed, while every byte that is not changed stays as it was."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from lowtide.core.encoding import UTF8
from lowtide.core.errors import ToolError

_BOM = "\ufeff"
_LINE = re.compile(r"([^\n]*?)(\r?\n)")


class Splice(NamedTuple):
    """Puts `text` in place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Document(Protocol):
    text: str

    def saved(self, splices: Sequence[Splice]) -> tuple[bytes, str]:
        """The file's new bytes, and its new `text`. The splices are in order."""


class TextFile:
    def __init__(self, name: str, data: bytes, encoding: str) -> None:
        self._name, self._data, self._encoding = name, data, encoding
        # Either way, what is not valid in the encoding survives the round trip.
        wide = encoding.startswith(("utf-16", "utf-32"))
        self._errors = "surrogatepass" if wide else "surrogateescape"
        try:
            text = data.decode(encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError(f"{name} is damaged {encoding} text. Change it with bash.") from None
        self._bom = _BOM if text.startswith(_BOM) else ""
        self.text = text.removeprefix(_BOM)

    def saved(self, splices: Sequence[Splice]) -> tuple[bytes, str]:
        # Copied, not encoded again: Shift JIS and Big5 have two codes for some characters.
        parts, copied, passed, offset = [], 0, 0, len(self._encode(self._bom))
        for splice in splices:
            offset += len(self._encode(self.text[passed : splice.start]))
            parts += [self._data[copied:offset], self._encode(splice.text)]
            offset += len(self._encode(self.text[splice.start : splice.end]))
            copied, passed = offset, splice.end
        data, text = b"".join([*parts, self._data[copied:]]), spliced(self.text, splices)
        if self._encoding != UTF8 and data.decode(self._encoding, self._errors) != self._bom + text:
            raise ToolError(
                f"{self._name} is {self._encoding} text in which this change would alter other "
                "characters. It is unchanged. Convert it to UTF-8 with iconv first."
            )
        return data, text

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding, self._errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self._name} is {self._encoding} text, which cannot hold "
                f"{text[error.start]!r}. Write that another way, or convert the file with iconv."
            ) from None


def spliced(text: str, splices: Sequence[Splice]) -> str:
    parts, passed = [], 0
    for splice in splices:
        parts += [text[passed : splice.start], splice.text]
        passed = splice.end
    return "".join([*parts, text[passed:]])


def ends_lines_with_cr(text: str) -> bool:
    return "\n" not in text and "\r" in text


def replacements(text: str, spans: Sequence[tuple[int, int]], new: str) -> list[Splice]:
    """`new` in place of each span of `text`, with the line ends that the span has.

    A model sees and writes LF alone.
    """
    lines = new.replace("\r\n", "\n").split("\n")
    if ends_lines_with_cr(text):
        new = "\r".join(lines)
    elif "\n" in new and "\r\n" in text:
        return [_with_line_ends(text, start, end, lines) for start, end in spans]
    return [Splice(start, end, new) for start, end in spans]


def _with_line_ends(text: str, start: int, end: int, lines: list[str]) -> Splice:
    # Whole lines: the part's last line has an end too. The file's last may have none.
    stop = text.find("\n", max(start, end - 1)) + 1 or len(text)
    old = _LINE.findall(text, start, text.rfind("\n", start, stop) + 1)
    if not old:
        old = [("", "\r\n" if text.endswith("\r\n", 0, text.rfind("\n") + 1) else "\n")]
    return Splice(start, end, "".join(_ended(lines[:-1], old)) + lines[-1])


def _ended(lines: list[str], old: list[tuple[str, str]]) -> list[str]:
    """A line that stays keeps its end. Any other takes that of the line in whose place it is."""
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, (line, _) in enumerate(old):
        places[line].append(index)
    ended, at = [], -1
    for line in lines:
        at = places[line].popleft() if places.get(line) else min(at + 1, len(old) - 1)
        ended.append(line + old[at][1])
    return ended
