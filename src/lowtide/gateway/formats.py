"""The three wire formats as the gateway meets them: a body is read only as far as it must be."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from lowtide.config.traits import Traits
from lowtide.core.events import ToolSpec
from lowtide.core.vendor import Record, blocks, text_of
from lowtide.mirror.mirror import Frame
from lowtide.mirror.styles import MARK, Style, Voice, blocks_of, plain, spec_of
from lowtide.mirror.vendors import Anthropic, OpenAI, Responses
from lowtide.models.wire import decode, encode

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ON_THE_SERVER = ("previous_response_id", "conversation", "prompt")  # history that we cannot see
_FOR_ANY_REQUEST = ("model", "stream", "stream_options", "store", "provider", *_CAPS)
_RECALL = re.compile(r"(?:^|[_.-])lowtide[_.-]+recall$")
_ADDS_TOOLS = re.compile(b'"additional_tools"').search
# An escaped backslash, a surrogate pair, or (group 1) half of one.
_SURROGATES = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})")
_DSH_LOG = "dsh_session_log"  # DSH's own report to its vendor, which is not ours to repeat
_LEAST_RESPONSE = 16  # the Responses API refuses a lower cap
_MARKED_WITHIN = 4  # clients mark their last few messages


class Format(Struct, frozen=True):
    provider: str
    path: str  # how its path ends
    messages: str  # the field that holds the history
    system: str | None

    def style(self, voice: Voice, *, bound: bool) -> Style:
        if self is MESSAGES:
            return Anthropic(voice, bound=bound)
        return OpenAI(voice) if self is CHAT else Responses(voice)


CHAT = Format("openai-compatible", "/chat/completions", "messages", None)
MESSAGES = Format("anthropic", "/messages", "messages", "system")
RESPONSES = Format("openai-responses", "/responses", "input", "instructions")


def format_at(path: str) -> Format | None:
    return next((each for each in (CHAT, MESSAGES, RESPONSES) if path.endswith(each.path)), None)


class Body:
    """Every field and every message stays the client's own bytes. Raises `ValueError`."""

    def __init__(self, format: Format, data: bytes) -> None:
        self.format, self._fields, self.size = format, _fields(data), len(data)
        self.model = self.get("model")
        if not isinstance(self.model, str) or format.messages not in self._fields:
            raise ValueError(f"it lacks `model` or `{format.messages}`")
        if held := next((name for name in _ON_THE_SERVER if self.get(name)), None):
            raise ValueError(f"it has `{held}`, so the server holds its history")
        self.messages = _elements(self._fields[format.messages])
        if not self.messages:
            raise ValueError("it has no messages")

    def get(self, name: str) -> Any:
        return decode(bytes(self._fields[name])) if name in self._fields else None

    def prints(self) -> list[int]:
        return [*map(xxh3_64_intdigest, self.messages)]

    def cap(self) -> int | None:
        """The limit that the client sets on the reply."""
        return next((cap for name in _CAPS if isinstance(cap := self.get(name), int)), None)

    def frame(self) -> Frame:
        system = blocks(self.get(self.format.system)) if self.format.system else []
        # Claude Code's first block is a header in disguise, and may differ at each request.
        texts = (text for text in map(text_of, system) if not text.startswith("x-anthropic-"))
        declared = self.get("tools") or []
        if self.format is RESPONSES:
            # Codex declares its tools in the history, and adds those that come late further on.
            adding = (each for each in self.messages if _ADDS_TOOLS(each, 0, 200))
            declared += [tool for each in adding for tool in plain(each).get("tools", ())]
        tools = [*_flattened(declared)]
        recall = next((tool.name for path, tool in tools if _RECALL.search(path)), "")
        return Frame("\n\n".join(texts), [tool for _, tool in tools], recall)

    def mark(self) -> Record | None:
        """The client's cache mark, if it sets one."""
        marks = (_mark_in(message) for message in self.messages[-_MARKED_WITHIN:])
        return next(filter(None, marks), None) or self.get(MARK)

    def with_messages(self, messages: Sequence[Any]) -> bytes:
        return _encoded(self._fields, self.format, messages)

    def for_summary(self, messages: Sequence[Any], cap: int, *, alone: bool) -> bytes:
        """A request of ours. It repeats the client's settings, for the cache, unless `alone`."""
        fields = {
            name: value
            for name, value in self._fields.items()
            if (name in _FOR_ANY_REQUEST if alone else name != _DSH_LOG)
        }
        thinking = None if alone else self.get("thinking")
        cap += thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
        fields |= {
            name: Raw(b"%d" % min(cap, self.cap() or cap)) for name in _CAPS if self.get(name)
        }
        return _encoded(fields, self.format, messages)

    def for_renewal(self, messages: Sequence[Any], traits: Traits) -> bytes:
        """The client's request again, to be answered with as little as the host allows."""
        usual = "max_output_tokens" if self.format is RESPONSES else traits.output_field
        cap = next((name for name in _CAPS if self.get(name)), usual)
        least = max(traits.least_output, _LEAST_RESPONSE if self.format is RESPONSES else 0)
        changes: Record = {cap: least} if least else {cap: 0, "stream": False}
        if self.format is RESPONSES and traits.cache_options:
            options = self.get("prompt_cache_options") or {}
            changes["prompt_cache_options"] = options | {"prewarm": True}
        fields = self._fields | {name: Raw(encode(value)) for name, value in changes.items()}
        fields.pop(_DSH_LOG, None)
        return _encoded(fields, self.format, messages)

    def marked(self, messages: list[Any]) -> list[Any]:
        """`messages` with a cache mark at their end, if they lack one of the client's latest."""
        theirs = [*filter(None, map(_mark_in, self.messages[-_MARKED_WITHIN:]))]
        ours = [*map(_mark_in, messages[-_MARKED_WITHIN:])]
        if ours[-1] or len([*filter(None, ours)]) >= len(theirs):
            return messages
        mark = theirs[-1]
        last = plain(messages[-1])
        content = blocks_of(last.get("content"))
        if not content or content[-1]["type"].endswith("thinking"):
            return messages
        return [*messages[:-1], last | {"content": [*content[:-1], content[-1] | {MARK: mark}]}]


def _fields(data: bytes) -> dict[str, Raw]:
    """A JavaScript client that cuts its output within an emoji sends the half for ever after."""
    try:
        return _members(data)
    except msgspec.DecodeError:
        return _members(_SURROGATES.sub(lambda found: rb"\ufffd" if found[1] else found[0], data))


def _encoded(fields: dict[str, Raw], format: Format, messages: Sequence[Any]) -> bytes:
    elements = [each if isinstance(each, Raw) else Raw(encode(each)) for each in messages]
    return msgspec.json.encode({**fields, format.messages: elements})


def _flattened(tools: list[Record], namespace: str = "") -> Iterator[tuple[str, ToolSpec]]:
    """Each tool with its whole name."""
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _flattened(tool["tools"], f"{tool['name']}.")
        else:
            spec = spec_of(tool)
            yield namespace + spec.name, spec


def _mark_in(message: Any) -> Record | None:
    if isinstance(message, Raw) and MARK.encode() not in bytes(message):
        return None
    message = plain(message)
    holders = [*blocks_of(message.get("content")), message]
    return next((each[MARK] for each in reversed(holders) if each.get(MARK)), None)
