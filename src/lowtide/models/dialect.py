"""What the wire formats share. An item is encoded once, and a body is joined from the pieces."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

from msgspec import Struct, structs

from lowtide.config.catalog import HOUR, known
from lowtide.config.document import MALFORMED
from lowtide.config.model import Model
from lowtide.core.calls import arguments
from lowtide.core.errors import ModelError
from lowtide.core.events import Call, Checkpoint, Envelope, Item, Reply, Result
from lowtide.core.request import Request
from lowtide.core.text import clean
from lowtide.models.partial import PartialReply
from lowtide.models.wire import Json, encode

BLANK = "(empty)"  # several providers refuse a message with nothing in it


class Fragment(Struct):
    """One item as elements of a JSON array. Holding `item` keeps its `id()` from being reused."""

    item: Item
    stale: bool
    elements: list[bytes]


class Picture(Struct):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Dialect(ABC):
    array: ClassVar[str]  # the field that holds the conversation
    draft: ClassVar[type[PartialReply]]
    hides_cap: ClassVar[bool] = False  # whether only usage may show that a reply hit its cap

    def __init__(self, model: Model) -> None:
        self.model = model
        self.host = _host(model.base_url)
        self.deepseek = self.host == "api.deepseek.com" or "deepseek" in model.name.lower()
        self.openai = self.host.endswith(("api.openai.com", ".openai.azure.com"))
        self.binds_thinking = False  # whether a signature covers all that came before it
        self.claude = "claude" in model.name.lower()
        self.mark = {"type": "ephemeral"}  # asks Claude to cache
        if (model.config.cache_ttl_seconds or 0) >= HOUR:
            self.mark["ttl"] = "1h"
        self._void_before = 0
        self._fragments: dict[int, Fragment] = {}

    @abstractmethod
    def path(self, base: str) -> str:
        """Where requests go, given the path of the base URL."""

    @abstractmethod
    def settings(self, request: Request) -> Json:
        """Every field of the body but the conversation."""

    @abstractmethod
    def said(self, parts: list[str], stable: int | None) -> list[Json]:
        """User-role text. `stable` is the last part that the next checkpoint will repeat."""

    @abstractmethod
    def replied(self, reply: Reply, own: bool) -> list[Json]:
        """A reply. Only if it is the model's `own` may its provider fields go back."""

    @abstractmethod
    def returned(self, result: Result, text: str, pictures: list[Picture]) -> list[Json]: ...

    @abstractmethod
    def conversation(self, envelope: Envelope, fragments: list[Fragment]) -> list[bytes]:
        """Pieces that, joined, are the inside of the array."""

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Request) -> bytes:
        settings = _merged(self.settings(request), self.model.config.extra_body)
        pieces = self.conversation(request.envelope, self._encoded(request))
        return b"".join([encode(settings)[:-1], b',"%s":[' % self.array.encode(), *pieces, b"]}"])

    def mended(self, request: Request, error: ModelError) -> Request | None:
        """A request that avoids this refusal, which would otherwise recur at every step."""
        if not (self.binds_thinking and re.search(r"signature.{1,20}thinking", str(error))):
            return None
        after_all = max((item.seq for item in request.items), default=0) + 1
        if request.purpose == "step":
            self._void_before = after_all
        return structs.replace(request, rewritten=after_all)

    def effort(self, request: Request) -> str | None:
        """A model that shows no sign of reasoning may refuse the field, so it is not sent one."""
        effort = self.model.config.reasoning_effort
        if not request.terse or effort in ("none", "minimal"):
            return effort
        if self.deepseek:
            return "none"
        reasons = any(isinstance(item, Reply) and self._reasoned(item) for item in request.items)
        return "low" if effort or reasons or known(self.model.name) else None

    def _reasoned(self, reply: Reply) -> bool:
        return reply.model == self.model.id and has_reasoning(reply)

    def _encoded(self, request: Request) -> list[Fragment]:
        void_before = max(request.rewritten, self._void_before) if self.binds_thinking else 0
        fragments = []
        for item in _in_call_order(request.items):
            stale = item.seq < void_before and isinstance(item, Reply)
            fragment = self._fragments.get(id(item))
            if fragment is None or fragment.stale != stale:
                fragment = Fragment(item, stale, list(map(encode, self._elements(item, stale))))
            fragments.append(fragment)
        # Only a step shows the whole live context, and so what can be forgotten.
        if request.purpose == "step":
            self._fragments = {id(fragment.item): fragment for fragment in fragments}
        return fragments

    def _elements(self, item: Item, stale: bool) -> list[Json]:
        if isinstance(item, Reply):
            # Provider fields of a strange shape would otherwise stop every later request.
            with suppress(*MALFORMED):
                return self.replied(item, item.model == self.model.id and not stale)
            return self.replied(item, False)
        if isinstance(item, Result):
            return self.returned(item, *self._with_pictures(item))
        if isinstance(item, Checkpoint):
            parts = [clean(part) for part in item.parts if part.strip()]
            repeated = sum(bool(part.strip()) for part in item.parts[: 1 + len(item.ledger.words)])
            return self.said(parts or [BLANK], repeated - 1 if item.ledger.words else None)
        return self.said([clean(item.text) if item.text.strip() else BLANK], None)

    def _with_pictures(self, result: Result) -> tuple[str, list[Picture]]:
        from binascii import b2a_base64

        lines, pictures = [result.text], []
        for image in result.images:
            if not self.model.config.images:
                lines.append(f"[This model cannot see the image {image.path}]")
                continue
            try:
                data = b2a_base64(Path(image.path).read_bytes(), newline=False)
                pictures.append(Picture(image.media_type, data.decode()))
            except OSError:
                lines.append(f"[The image {image.path} can no longer be read]")
        return clean("\n".join(lines)), pictures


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


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""  # the transport says what is wrong
