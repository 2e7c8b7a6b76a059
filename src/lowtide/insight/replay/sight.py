"""What a call had to copy from earlier in the session, and whether that is still in sight."""

import re
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct

from lowtide.core.events import Checkpoint, Item, Reply

_CANDIDATE = re.compile(r"[A-Za-z_][\w./-]{4,159}", re.ASCII)
_JOINTED = re.compile(r"[_./]|[a-z][A-Z]")
_WORD_BEFORE, _WORD_AFTER = re.compile(r"\w+\W+\Z"), re.compile(r"\W+\w+")
_REACH = 60  # characters within which a neighbouring word is looked for


class Need(Struct, frozen=True):
    """A path, a code name, or a line that an edit quotes."""

    text: str
    source: int  # the index of the latest recorded event that held it
    is_name: bool = True


def names_in(text: str) -> list[str]:
    """Paths and code names, each once: words that a model must copy and cannot guess.

    A fold chooses its lines by `compaction.names`. This judges that choice, so it has a rule of its
    own: with one rule for both, a change to it would move the measure too.
    """
    words = dict.fromkeys(found.rstrip("_./-") for found in _CANDIDATE.findall(text))
    return [word for word in words if len(word) > 4 and ".." not in word and _JOINTED.search(word)]


def in_sight(
    need: Need, items: Sequence[Item], recorded: Sequence[str], files: Collection[str]
) -> bool:
    """`recorded` is all that the session had shown by then, and `files` the paths it had used.

    A message shows a name in its setting. A checkpoint is put together, and a bare name in it tells
    a model nothing. There a name counts in the summary, beside a word that it really stood by, or
    as the path of a file that was worked on.
    """
    escaped = msgspec.json.encode(need.text)[1:-1].decode()
    for item in reversed(items):
        if isinstance(item, Checkpoint):
            found = _in_checkpoint(need, item, recorded, files)
        elif isinstance(item, Reply):
            written = any(escaped in call.arguments for call in item.calls)
            found = written or need.text in item.text or need.text in (item.reasoning or "")
        else:
            found = need.text in item.text
        if found:
            return True
    return False


def _in_checkpoint(
    need: Need, checkpoint: Checkpoint, recorded: Sequence[str], files: Collection[str]
) -> bool:
    text = "\n".join(checkpoint.parts)
    if need.text not in text:
        return False
    if not need.is_name or need.text in checkpoint.summary:
        return True
    if any(file.endswith(need.text) for file in files):
        return True
    settings = set(_settings(need.text, text))
    holders = (earlier for earlier in reversed(recorded) if need.text in earlier)
    return any(setting in earlier for earlier in holders for setting in settings)


def _settings(name: str, text: str) -> Iterator[str]:
    """The name with the word before it, and with the word after it, wherever it is on a line."""
    for found in re.finditer(re.escape(name), text):
        before = text[max(0, found.start() - _REACH) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + _REACH].partition("\n")[0]
        if word := _WORD_BEFORE.search(before):
            yield word[0] + name
        if word := _WORD_AFTER.match(after):
            yield name + word[0]
