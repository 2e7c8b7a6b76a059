"""A host's own kind of message: how to read one, and how to write a shortened copy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Raw, Struct

from lowtide.core.events import Call, ToolSpec
from lowtide.core.vendor import Record, blocks, text_of
from lowtide.models.wire import decode

REST = -1  # the slot of whatever a message holds beside the pieces that have their own
MARK = "cache_control"
_TEXTUAL = ("text", "thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call")

Kind = Literal[
    "user",  # the person's own words
    "reply",
    "result",
    "note",  # the host's words, which fold like any others
    "system",  # always sent if it leads the history; later, repeated in each checkpoint
    "setup",  # always sent if it comes before the first reply; later, as "system"
    "reminder",  # always sent if it comes before the first reply; later, as "note"
    "fixed",  # always sent
]


class Piece(Struct):
    """A part of a message that stays or goes as one."""

    kind: Kind
    text: str = ""
    slot: int = REST  # where it is in its message
    media: int = 0  # how many images and other attachments it has
    reasoning: str = ""
    calls: list[Call] = []
    call: str = ""  # the id that a result answers
    error: bool = False
    setting: bool = False  # it holds until the next of its like, as a change of effort does
    trails: bool = False  # it may stand only between a user's message and a reply


class Shorter(Struct):
    """New text for a piece. Unless it is `cut`, it keeps its attachments."""

    text: str
    cut: bool = False


class Voice:
    """Tells the person's words from the host's, where both come in the user's role."""

    attached: Kind = "user"  # what the words of a document, or of any block but text, are

    def system(self, text: str) -> Kind:
        """What a message in the system's role is."""
        return "system"

    def heard(self, message: Record, texts: list[str], index: int) -> tuple[Kind, str]:
        """What block `index` of a user message is, and its words. `texts` has every block's."""
        return "user", texts[index]

    def pruned(self, result: str) -> bool:
        """Whether the host has cut this result to make room."""
        return False

    def interjection(self, result: str) -> str:
        """What the host has put at the end of this result as typed by the person."""
        return ""


class Style(ABC):
    voice = Voice()

    @abstractmethod
    def read(self, message: Any) -> list[Piece]: ...

    @abstractmethod
    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        """A copy with only the slots in `kept`. None leaves a slot as it is."""

    def user(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def tool(self, spec: ToolSpec) -> Record:
        return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}

    def together(self, trailing: list[Any]) -> list[Any]:
        """Messages that trail, as they may stand side by side."""
        return trailing

    def unsigned(self, message: Any) -> Any:
        """A reply without the thinking whose signature held for a history that is now rewritten."""
        return message


def plain(value: Any) -> Record:
    """A dict, from one, from its JSON, or from an object of a vendor's SDK."""
    if isinstance(value, Raw):
        value = decode(bytes(value))
    return value.model_dump(exclude_unset=True) if hasattr(value, "model_dump") else dict(value)


def spec_of(tool: Any) -> ToolSpec:
    """A tool's definition, from any vendor's form."""
    if isinstance(tool, ToolSpec):
        return tool
    fields = plain(tool)
    fields = fields.get("function", fields)
    schema = fields.get("parameters") or fields.get("input_schema") or {}
    name = fields.get("name") or fields.get("type", "")
    return ToolSpec(name, fields.get("description") or "", schema)


def blocks_of(content: Any) -> list[Record]:
    return [blocks(part)[0] if isinstance(part, str) else plain(part) for part in blocks(content)]


def words_of(block: Record) -> str:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "text":  # a plain-text document
        return str(source["data"])
    return text_of(block)


def is_media(block: Record) -> bool:
    return not (block["type"].endswith(_TEXTUAL) or words_of(block))


def text_and_media(content: Any) -> tuple[str, int]:
    parts = blocks_of(content)
    if any(part["type"] == "tool_result" for part in parts):
        raise ValueError("it has a `tool_result` block")
    return "\n".join(filter(None, map(words_of, parts))), sum(map(is_media, parts))


def shortened(content: Any, shorter: Shorter, text_type: str = "text") -> str | list[Record]:
    """`content` with new text. A cache mark on what goes moves to the end of what stays."""
    parts = blocks_of(content)
    media = [] if shorter.cut else [*filter(is_media, parts)]
    marks = [part[MARK] for part in parts if MARK in part and part not in media]
    if not media and not marks:
        return shorter.text
    *others, last = {"type": text_type, "text": shorter.text}, *media
    return [*others, last | {MARK: marks[-1]} if marks else last]


def without_signed(content: Any) -> list[Record] | None:
    """None if it has no signed thinking."""
    parts = blocks_of(content)
    kept = [p for p in parts if not (p.get("signature") or p["type"] == "redacted_thinking")]
    return None if len(kept) == len(parts) else kept or blocks("(empty)")
