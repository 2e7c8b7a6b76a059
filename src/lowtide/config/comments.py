"""Putting back the comments that an edit of a YAML file lost.

ruamel hangs a comment on the key or item before it, and drops it when that goes.
"""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from msgspec import Struct
from ruamel.yaml import YAML
from ruamel.yaml.tokens import ScalarToken


class _Line(Struct):
    content: str
    comment: str = ""  # with the spaces before it

    @property
    def indent(self) -> str:
        whole = self.content + self.comment
        return whole[: len(whole) - len(whole.lstrip())]


def with_comments_of(old: str, new: str) -> str:
    """`new` with every comment of `old`: beside its line if that is still there, else alone."""
    before, after = _lines(old), _lines(new)
    kept = Counter(line.comment.strip() for line in after)
    lost = Counter(line.comment.strip() for line in before if line.comment) - kept

    def is_lost(line: _Line) -> bool:
        lost[line.comment.strip()] -= 1
        return lost[line.comment.strip()] >= 0

    def merged() -> Iterator[str]:
        matcher = SequenceMatcher(a=[*map(_key, before)], b=[*map(_key, after)], autojunk=False)
        for change, a, a_end, b, b_end in matcher.get_opcodes():
            if change != "equal":
                alone = (line for line in before[a:a_end] if is_lost(line))
                yield from (line.indent + line.comment.strip() for line in alone)
                yield from (line.content + line.comment for line in after[b:b_end])
                continue
            for was, now in zip(before[a:a_end], after[b:b_end], strict=True):
                if was.comment.strip() == now.comment.strip() or not is_lost(was):
                    yield now.content + now.comment
                else:
                    yield now.content + now.comment + was.comment

    return "".join(f"{line}\n" for line in merged())


def _key(line: _Line) -> str:
    return line.content.strip() or line.comment.strip()


def _lines(text: str) -> list[_Line]:
    """A `#` starts a comment where it is in no value, which only the scanner can tell."""
    text = text.replace("\r\n", "\n")
    masked = list(text)
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):
            start, end = token.start_mark.index, token.end_mark.index
            if token.style in ("|", ">"):  # its first line may end with a comment
                start += len(text[start:end].partition("\n")[0])
            masked[start:end] = text[start:end].replace("#", "_")
    lines = []
    for line, mask in zip(text.split("\n"), "".join(masked).split("\n"), strict=True):
        cut = len(mask.partition("#")[0].rstrip()) if "#" in mask else len(line)
        lines.append(_Line(line[:cut], line[cut:]))
    return lines[:-1] if text.endswith("\n") else lines
