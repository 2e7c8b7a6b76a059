"""What the wire formats share. An item is encoded once, and a body is joined from the pieces."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct

from lowtide.config.catalog import HOUR
from lowtide.config.document import MALFORMED
from lowtide.config.model import Model
from lowtide.config.traits import Traits
from lowtide.core.calls import arguments
from lowtide.core.events import Call, Checkpoint, Item, Note, Reply, Result, User
from lowtide.core.request import Request
from lowtide.core.text import clean
from lowtide.models.partial import PartialReply
from lowtide.models.wire import Json, encode

BLANK = "(empty)"  # several providers refuse a message with nothing in it
_DIALECTS = {
    "openai-compatible": ("chat", "ChatDialect"),
    "anthropic": ("messages", "MessagesDialect"),
    "openai-responses": ("responses", "ResponsesDialect"),
}


class ItemStyle(Struct, frozen=True):
    """How an item is written in one request."""

    stale: bool = False  # a reply whose thinking no longer matches the history
    ends: bool = False  # a cache entry is to end with it
    repeats: bool = False  # a checkpoint: one is to end with what the next checkpoint repeats


_PLAIN, _STALE = ItemStyle(), ItemStyle(stale=True)


class Fragment(Struct):
    """One item as elements of a JSON array. Holding `item` keeps its `id()` from being reused."""

    item: Item
    style: ItemStyle
    elements: list[bytes]


class Picture(Struct):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Dialect(ABC):
    array: ClassVar[str]  # the field that holds the conversation
    partial: ClassVar[type[PartialReply]]
    hides_cap: ClassVar[bool] = False  # whether only usage may show that a reply hit its cap

    def __init__(self, model: Model, traits: Traits | None = None) -> None:
        self.model, self.traits = model, traits or model.traits
        self._fragments: dict[int, Fragment] = {}

    @abstractmethod
    def path(self, base: str) -> str:
        """Where requests go, given the path of the base URL."""

    @abstractmethod
    def settings(self, request: Request) -> Json:
        """Every field of the body but the conversation."""

    @abstractmethod
    def said(self, parts: list[str], pictures: list[Picture], marked: set[int]) -> list[Json]:
        """A user-role message. A cache entry is to end with each `marked` part."""

    @abstractmethod
    def replied(self, reply: Reply, own: bool) -> list[Json]:
        """A reply. Only if it is the model's `own` may its provider fields go back."""

    @abstractmethod
    def returned(
        self, result: Result, text: str, pictures: list[Picture], marked: bool
    ) -> list[Json]: ...

    @abstractmethod
    def conversation(self, request: Request, fragments: list[Fragment]) -> list[bytes]:
        """Pieces that, joined, are the inside of the array."""

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Request) -> bytes:
        settings = self.settings(request)
        if self.traits.session_field:
            settings[self.traits.session_field] = request.session or None
        settings = _merged(settings, self.model.config.extra_body)
        pieces = self.conversation(request, self._encoded(request))
        return b"".join([encode(settings)[:-1], b',"%s":[' % self.array.encode(), *pieces, b"]}"])

    def marks(self, request: Request) -> bool:
        """Whether the request says where cache entries end."""
        return self.traits.cache_marks and caches(request)

    @property
    def mark(self) -> Json:
        long = (self.model.config.cache_ttl_seconds or 0) >= HOUR
        return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if long else {})}

    def output(self, request: Request) -> int:
        return self.traits.least_output if request.purpose == "keep-warm" else request.max_tokens

    def effort(self, request: Request) -> str | None:
        effort = self.model.config.reasoning_effort
        if request.terse and effort not in ("none", "minimal"):
            # A model that shows no sign of reasoning may refuse the field.
            reasons = effort or any(map(self._reasoned, request.items))
            effort = self.traits.terse_effort or ("low" if reasons else None)
        return "low" if effort == "none" and self.traits.always_thinks else effort

    def _reasoned(self, item: Item) -> bool:
        return isinstance(item, Reply) and item.model == self.model.id and has_reasoning(item)

    def _encoded(self, request: Request) -> list[Fragment]:
        items = [*_in_call_order(request.items)]
        marked = _marked(request, items) if self.marks(request) else {}
        void_before = request.rewritten if self.traits.binds_thinking else 0
        fragments = []
        for item in items:
            if isinstance(item, Reply):
                style = _STALE if item.seq < void_before else _PLAIN
            else:
                style = marked.get(id(item), _PLAIN)
            fragment = self._fragments.get(id(item))
            if fragment is None or fragment.style != style:
                fragment = Fragment(item, style, list(map(encode, self._elements(item, style))))
            fragments.append(fragment)
        # Only a step shows the whole live context, and so what can be forgotten.
        if request.purpose == "step":
            self._fragments = {id(fragment.item): fragment for fragment in fragments}
        return fragments

    def _elements(self, item: Item, style: ItemStyle) -> list[Json]:
        if isinstance(item, Reply):
            # Provider fields of a strange shape would otherwise stop every later request.
            with suppress(*MALFORMED):
                return self.replied(item, item.model == self.model.id and not style.stale)
            return self.replied(item, False)
        if isinstance(item, Checkpoint):
            parts = [clean(part) for part in item.parts if part.strip()] or [BLANK]
            marked = {len(parts) - 1} if style.ends else set()
            if style.repeats and item.ledger.quotes:
                repeated = [
                    part for part in item.parts[: 1 + len(item.ledger.quotes)] if part.strip()
                ]
                marked.add(len(repeated) - 1)
            return self.said(parts, [], marked)
        text, pictures = self._with_pictures(item)
        if isinstance(item, Result):
            return self.returned(item, text, pictures, style.ends)
        return self.said([text if text.strip() else BLANK], pictures, {0} if style.ends else set())

    def _with_pictures(self, item: User | Note | Result) -> tuple[str, list[Picture]]:
        from binascii import b2a_base64

        lines, pictures = [item.text], []
        for image in () if isinstance(item, Note) else item.images:
            if not self.model.config.images:
                lines.append(f"[This model cannot see the image {image.path}]")
                continue
            try:
                data = b2a_base64(Path(image.path).read_bytes(), newline=False)
                pictures.append(Picture(image.media_type, data.decode()))
            except OSError:
                lines.append(f"[The image {image.path} can no longer be read]")
        return clean("\n".join(lines)), pictures


def dialect_of(provider: str) -> type[Dialect]:
    """Imports only the one that is asked for."""
    module, name = _DIALECTS[provider]
    dialect: type[Dialect] = getattr(import_module(f"lowtide.models.{module}"), name)
    return dialect


def caches(request: Request) -> bool:
    return request.cache and not request.terse


def has_reasoning(reply: Reply) -> bool:
    """Whether the model sent the field. An interrupted reply has it blank either way."""
    return bool(reply.reasoning) or (reply.reasoning == "" and reply.finish != "interrupted")


def call_id(given: str, longest: int = 64) -> str:
    """An id that any provider takes, whichever one made it."""
    if len(given) <= longest and re.fullmatch(r"[\w-]+", given, re.ASCII):
        return given
    from hashlib import sha256

    return "call_" + sha256(clean(given).encode()).hexdigest()[:24]


def call_name(call: Call) -> str:
    """A name that the model made up must not make the history invalid."""
    return re.sub(r"[^\w-]", "_", call.name[:64], flags=re.ASCII) or "unnamed"


def call_arguments(call: Call) -> str:
    """Strict servers refuse anything but a JSON object. The result tells what was wrong."""
    return call.arguments if arguments(call) else "{}"


def _marked(request: Request, items: list[Item]) -> dict[int, ItemStyle]:
    """The items at which cache entries end, by `id()`. With the system prompt, they make four.

    A mark looks back 20 blocks for an entry, and a wide batch of calls has more, so the end of
    the previous request is marked as well as the end of this one.
    """
    last = len(items) - 1
    if request.purpose == "compaction":
        last -= 1  # no later request will hold its instruction
    ends: list[Item] = []
    for place in range(last, -1, -1):
        closes_turn = place == last or isinstance(items[place + 1], Reply)
        if closes_turn and not isinstance(items[place], Reply):
            ends.append(items[place])
        if len(ends) == 2:
            break
    marked = {id(item): ItemStyle(ends=True) for item in ends}
    if items and isinstance(first := items[0], Checkpoint):
        marked[id(first)] = ItemStyle(ends=id(first) in marked, repeats=True)
    return marked


def _in_call_order(items: Sequence[Item]) -> Iterator[Item]:
    """Some chat templates pair results with calls by position alone."""
    previous = None
    for _, group in groupby(items, type):
        run: list[Any] = list(group)
        if len(run) > 1 and isinstance(previous, Reply) and isinstance(run[0], Result):
            rank = {call.id: place for place, call in enumerate(previous.calls)}
            run.sort(key=lambda result: rank.get(result.call, 0))
        yield from run
        previous = run[-1]


def _merged(ours: Json, theirs: Json) -> Json:
    """`theirs` wins, objects merge, and null removes a field."""
    merged = ours | theirs
    for name, value in theirs.items():
        if isinstance(value, dict) and isinstance(ours.get(name), dict):
            merged[name] = _merged(ours[name], value)
    return {name: value for name, value in merged.items() if value is not None}
