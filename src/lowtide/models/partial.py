"""A reply while it streams in, and the record of its blocks that lets it be sent back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from lowtide.core.errors import ModelError
from lowtide.core.events import Call, Reply
from lowtide.core.live import CallSoFar, Delta
from lowtide.core.prices import Usage
from lowtide.core.text import clean
from lowtide.models.wire import MOST_TOKENS, Json, decode, encode

Finish = Literal["stop", "length", "filtered", "other"]
Kind = Literal["text", "reasoning", "call", "opaque"]

_FINISHES: dict[Finish, str] = {
    "stop": r"stop(_sequence)?|end(_turn)?|eos(_token)?|completed?|finished|normal"
    r"|tool_(calls?|use)|function_call",
    "length": r"(model_)?length|max_(output_)?tokens",
    "filtered": r"content_filter|refusal|sensitive|safety|recitation|blocklist|prohibited_content"
    r"|spii|guardrail_intervened",
}
_WINDOW_FULL = "model_context_window_exceeded"
# Every escape that can hide another is consumed, so that only a true lone surrogate is captured.
_LONE_ESCAPE = r"(?i)\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})"


class ReplyBlock(Struct):
    """A run of text or reasoning, or one call. `fields` are the provider's own."""

    kind: Kind
    fields: Json = {}
    pieces: list[str] = []
    id: str = ""
    name: str = ""
    extra: Json | None = None

    @property
    def text(self) -> str:
        return _mended("".join(self.pieces))


class PartialReply(ABC):
    """Takes one dialect's events. `finish` is None until the model has said why it stopped."""

    def __init__(self) -> None:
        self.blocks: dict[object, ReplyBlock] = {}
        self.finish: Finish | None = None
        self.finish_reason = ""  # in the provider's word
        self.usage: Usage | None = None
        self.closed = False  # the last event has come
        self._deltas: list[Delta] = []
        self._half = ""

    @abstractmethod
    def take(self, event: Json) -> None:
        """Add one event of a stream."""

    @abstractmethod
    def take_whole(self, answer: Json) -> None:
        """Add the answer of a server that did not stream."""

    @abstractmethod
    def extra(self) -> Json | None:
        """What must go back to this model besides text, reasoning and calls."""

    def end(self, reason: str) -> None:
        """The model has said why it stopped. A word that we do not know is no success."""
        self.finish_reason = clean(reason)[:100]
        kinds = (kind for kind, words in _FINISHES.items() if re.fullmatch(words, reason.lower()))
        self.finish = next(kinds, "other")

    def write(self, block: ReplyBlock, piece: str | None) -> None:
        if not piece:
            return
        block.pieces.append(piece)
        if block.kind == "text" or block.kind == "reasoning":
            # Some gateways cut their strings between the halves of a surrogate pair.
            piece, self._half = self._half + piece, ""
            if "\ud800" <= piece[-1] <= "\udbff":
                piece, self._half = piece[:-1], piece[-1]
            self._deltas.append(Delta(block.kind, _mended(piece)))

    def deltas(self) -> list[Delta]:
        """What has been written since this was last asked."""
        fresh, self._deltas = self._deltas, []
        return fresh

    def call_so_far(self) -> CallSoFar | None:
        """The latest call, as far as it has come."""
        calls = [block for block in self.blocks.values() if block.kind == "call"]
        return CallSoFar(clean(calls[-1].name), sum(map(len, calls[-1].pieces))) if calls else None

    @property
    def begun(self) -> bool:
        return any(block.pieces or block.name for block in self.blocks.values())

    def texts(self, kind: Kind) -> list[str]:
        return [block.text for block in self.blocks.values() if block.kind == kind]

    def layout(self) -> list[Json]:
        """The blocks in order. Each holds its text's length, as the reply holds the text."""
        return [
            {"kind": block.kind, "chars": len(block.text), "fields": block.fields}
            for block in self.blocks.values()
        ]

    def reply(self) -> Reply:
        if self.finish_reason.lower() == _WINDOW_FULL:
            raise ModelError(f"it stopped with {_WINDOW_FULL}", "overflow", usage=self.usage)
        thoughts = self.texts("reasoning")
        return Reply(
            text="".join(self.texts("text")),
            reasoning="".join(thoughts) if thoughts else None,
            calls=[_call(block) for block in self.blocks.values() if block.kind == "call"],
            extra=_storable(self.extra()),
            finish=self.finish or "stop",
            finish_reason=self.finish_reason if self.finish == "other" else None,
            usage=self.usage,
        )


def laid_out(reply: Reply, layout: list[Json]) -> Iterator[tuple[Kind, Json, Any]]:
    """The reply's blocks again: kind, fields, and the text or the `Call`.

    The reply is the truth. If it was edited since, the layout gives only order and fields.
    """
    rest = {"text": reply.text, "reasoning": reply.reasoning or ""}
    last = {entry["kind"]: entry for entry in layout}
    calls = iter(reply.calls)
    for entry in layout:
        kind = entry["kind"]
        if kind in rest:
            size = len(rest[kind]) if entry is last[kind] else entry["chars"]
            yield kind, entry["fields"], rest[kind][:size]
            rest[kind] = rest[kind][size:]
        elif kind == "opaque":
            yield kind, entry["fields"], None
        elif call := next(calls, None):
            yield kind, entry["fields"], call
    if rest["text"]:
        yield "text", {}, rest["text"]
    for call in calls:
        yield "call", {}, call


def usage_of(
    *,
    prompt: Any,
    output: Any,
    read: Any,
    written: Any,
    reasoning: Any,
    billed: float | None = None,
) -> Usage | None:
    """No prompt is empty, so a count of zero means that the server did not count."""
    prompt, output, read, written, reasoning = map(
        _count, (prompt, output, read, written, reasoning)
    )
    if not prompt:
        return None
    if (cached := (read or 0) + (written or 0)) > prompt:
        prompt += cached  # a gateway has passed on Anthropic's count, which leaves them out
    return Usage(
        prompt,
        output or 0,
        cache_read=read,
        cache_write=written,
        reasoning=reasoning,
        billed=billed,
    )


def _count(given: Any) -> int | None:
    """A count that cannot be true is unknown, which is no reason to lose the reply."""
    return int(given) if given is not None and 0 <= float(given) < MOST_TOKENS else None


def _mended(text: str) -> str:
    if clean(text) == text:
        return text
    return clean(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _call(block: ReplyBlock) -> Call:
    arguments = block.text or "{}"
    if "\\u" in arguments:
        arguments = re.sub(
            _LONE_ESCAPE, lambda found: "\ufffd" if found[1] else found[0], arguments
        )
    return Call(clean(block.id), clean(block.name), arguments, _storable(block.extra))


def _storable(fields: Json | None) -> Json | None:
    return decode(encode(fields)) if fields else None
