"""Searching and fetching everything that was ever in the context, whatever became of it."""

from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from lowtide.context import spill
from lowtide.context.journal import Bytes, Content, Journal
from lowtide.context.rewinding import taken_back
from lowtide.core import tokens
from lowtide.core.encoding import UTF8, decode
from lowtide.core.errors import ToolError
from lowtide.core.events import Checkpoint, Logged, Note, Reply, Result, User
from lowtide.core.text import clean, one_line

NAME = "recall"
DESCRIPTION = (
    "Get back anything from this session that was spilled, pruned, cleared or compacted. "
    "`query` searches; `id` fetches one event whole; neither lists the stored results."
)
_MOST_HITS = 40
_HITS_AN_EVENT = 3
_AROUND = 120  # bytes on each side of a match


class Recall(Struct, forbid_unknown_fields=True):
    query: str = ""
    id: int | None = None
    offset: int = 0


class Hit(Struct):
    seq: int
    kind: str
    offset: int
    text: str


class Page(Struct):
    """Part of an original. `end` is the offset of the next page; all three count bytes."""

    text: str
    end: int
    size: int


def recall(journal: Journal, asked: Recall, limit: int) -> str:
    """The tool's answer, within `limit` estimated tokens."""
    limit = max(50, limit - 40)
    if asked.id is not None and not asked.query.strip():
        part = page(journal, asked.id, asked.offset, limit)
        if part.end >= part.size:
            return part.text
        more = f"{journal.view.envelope.recall}(id={asked.id}) offset={part.end}"
        return f"{part.text}\n[{part.size:,} bytes in all; {more}]"
    if asked.query.strip():
        hits, lines = search(journal, asked.query, asked.id), []
        # A weak model fills in every argument, and would go on guessing ids.
        if not hits and asked.id is not None and (hits := search(journal, asked.query)):
            lines.append(f"Found outside id={asked.id}:")
        lines += [f"id={hit.seq} offset={hit.offset} {hit.kind}: {hit.text}" for hit in hits]
        nothing = f"Nothing in this session matches {asked.query!r}. Try fewer or other words."
    else:
        lines = [*_stored(journal)][::-1]
        nothing = "No result of this session was large enough to be stored. Search with `query`."
    listing = "\n".join(lines)
    shown = tokens.head(listing, limit)
    return (shown if shown == listing else f"{shown}\n[more; narrow the query]") or nothing


def page(journal: Journal, seq: int, offset: int, limit: int) -> Page:
    """The original of event `seq` from byte `offset` on, within `limit` estimated tokens."""
    event = journal.find(seq)
    content = _original(journal, event) if event else None
    if content is None:
        raise ToolError(f"No message or result has id {seq}. Find its id with `query`.")
    offset = min(max(0, offset), content.size)
    codec, data = spill.codec_of(content), content.read(offset, limit * 8 + 4)
    # surrogateescape keeps one character for each odd byte, so that offsets stay exact.
    errors = "replace" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"
    text = getincrementaldecoder(codec)(errors).decode(data, offset + len(data) == content.size)
    taken = text[: len(tokens.head(clean(text), limit)) or 1].encode(codec, errors)
    return Page(decode(taken, codec), offset + len(taken), content.size)


def search(journal: Journal, query: str, within: int | None = None) -> list[Hit]:
    """Matches of the whole phrase, or failing that of all its words; newest first.

    Checkpoints repeat what came before them, so their matches follow the originals, each once.
    """
    view, words = journal.view, clean(query).split()
    exact: deque[Hit] = deque(maxlen=_MOST_HITS)
    loose: deque[Hit] = deque(maxlen=_MOST_HITS)
    repeated: dict[str, Hit] = {}
    is_taken_back = taken_back(view)
    for event in journal.events(words) if words else ():
        if within is None:
            if _is_echo(event, view.envelope.recall) or is_taken_back(event.seq):
                continue
        elif event.seq != within:
            continue
        try:
            content = _original(journal, event)
        except ToolError:
            continue
        if content is None:
            continue
        codec = UTF8 if isinstance(content, Bytes) else spill.codec_of(content)
        phrase, *needles = (
            part.encode(codec, "xmlcharrefreplace").lower()
            for part in (clean(query).strip(), *words)
        )
        found: dict[int, Hit] = {}
        most = _HITS_AN_EVENT if within is None else _MOST_HITS
        for start, chunk in spill.chunks(content, 0, content.size, len(phrase) - 1):
            lowered, at = chunk.lower(), 0
            while len(found) < most and (at := lowered.find(phrase, at)) >= 0:
                found[start + at] = _hit(event, content, start + at, len(phrase), codec)
                at += len(phrase) + _AROUND
            if len(found) >= most:
                break
            if not found and not exact and all(needle in lowered for needle in needles):
                longest = max(needles, key=len)
                at = start + lowered.find(longest)
                loose.append(_hit(event, content, at, len(longest), codec))
        if isinstance(event, Checkpoint):
            for hit in reversed(found.values()):
                repeated.setdefault(hit.text, hit)
        else:
            exact.extend(reversed(found.values()))
    hits = [*reversed(exact), *reversed(repeated.values())] or [*reversed(loose)]
    return hits[:_MOST_HITS]


def text_of(event: Logged) -> str | None:
    """All that an event put in the context, or None if it is not of that kind."""
    match event:
        case Result() | User():
            return event.original or event.text
        case Note():
            return event.text
        case Reply():
            calls = (f"{call.name} {call.arguments}" for call in event.calls)
            return "\n".join(part for part in (event.reasoning, event.text, *calls) if part)
        case Checkpoint():
            return "\n".join(part for part in event.parts if part)
    return None


def _original(journal: Journal, event: Logged) -> Content | None:
    if isinstance(event, Result) and event.original:
        return Bytes(event.original.encode())
    if isinstance(event, Result | User) and event.spill:
        try:
            return journal.stored(event.spill.path)
        except OSError as error:
            raise ToolError(
                f"The stored copy at {event.spill.path} is gone ({error.strerror}): something "
                "outside lowtide removed it. Run the call again to get its output."
            ) from error
    text = text_of(event)
    return None if text is None else Bytes(text.encode())


def _is_echo(event: Logged, name: str) -> bool:
    """Earlier recalls would match every repeated query."""
    if isinstance(event, Reply):
        return bool(event.calls) and all(call.name == name for call in event.calls)
    return isinstance(event, Result) and event.tool == name


def _hit(event: Logged, content: Content, at: int, length: int, codec: str) -> Hit:
    start = max(0, at - _AROUND)
    before, rest = content.read(start, at - start), content.read(at, length + _AROUND)
    around = (decode(before, codec) + decode(rest, codec)).strip("\ufffd")
    kind = f"{event.tool} result" if isinstance(event, Result) else type(event).__name__.lower()
    return Hit(event.seq, kind, start, one_line(around, 400))


def _stored(journal: Journal) -> Iterator[str]:
    is_taken_back = taken_back(journal.view)
    for event in journal.events():
        if isinstance(event, Result | User) and event.spill and not is_taken_back(event.seq):
            start = one_line(event.text, 60)
            yield f"id={event.seq} {event.spill.size:,} bytes at {event.spill.path}: {start}"
