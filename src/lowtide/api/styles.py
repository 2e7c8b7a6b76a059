"""A host's own kind of message: how to read one, and how to write a shortened copy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from lowtide.core.events import Call, ToolSpec
from lowtide.core.vendor import blocks, call_of, text_of

Record = dict[str, Any]
REST = -1  # the slot of whatever a message holds beside its tool results
_TEXTUAL = ("text", "thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call")


class Piece(Struct):
    """A part of a message that stays or goes as one. A `fixed` one is never folded."""

    kind: Literal["system", "note", "user", "reply", "result", "fixed"]
    text: str = ""
    slot: int = REST  # where it is in its message
    media: int = 0  # how many images and other attachments it has
    reasoning: str = ""
    calls: list[Call] = []
    call: str = ""  # the id that a result answers
    error: bool = False


class Shorter(Struct):
    """New text for a piece. Unless it is `cut`, it keeps its attachments."""

    text: str
    cut: bool = False


class Style(ABC):
    @abstractmethod
    def read(self, message: Any) -> list[Piece]: ...

    @abstractmethod
    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        """A copy with only the slots in `kept`. None leaves a slot as it is."""

    def user(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def tool(self, spec: ToolSpec) -> Record:
        return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}

    def unsigned(self, message: Any) -> Any:
        """A reply without the thinking whose signature held for a history that is now rewritten."""
        return message


class OpenAI(Style):
    """Chat Completions."""

    def read(self, message: Any) -> list[Piece]:
        message = plain(message)
        text, media = text_and_media(message.get("content"))
        match message["role"]:
            case "system" | "developer":
                return [Piece("system", text)]
            case "user":
                return [Piece("user", text, media=media)]
            case "tool":
                return [Piece("result", text, media=media, call=message["tool_call_id"])]
            case "assistant":
                reasoning = text_of(message.get("reasoning_content") or message.get("reasoning"))
                calls = [*map(self._call, message.get("tool_calls") or ())]
                return [Piece("reply", text, reasoning=reasoning, calls=calls)]
        raise ValueError(f"unknown role {message['role']!r}")

    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        return with_text(plain(message), kept[REST])

    def tool(self, spec: ToolSpec) -> Record:
        return {"type": "function", "function": super().tool(spec)}

    def _call(self, call: Any) -> Call:
        call = plain(call)
        asked = plain(call.get("function") or call["custom"])
        return call_of(call["id"], asked["name"], asked.get("arguments", asked.get("input")))


class Anthropic(Style):
    """Messages, where one user message may hold several results and the user's words."""

    def read(self, message: Any) -> list[Piece]:
        message = plain(message)
        content = _blocks(message["content"])
        if message["role"] == "assistant":
            uses = (block for block in content if block["type"] == "tool_use")
            calls = [call_of(use["id"], use["name"], use["input"]) for use in uses]
            reasoning = "\n".join(block.get("thinking", "") for block in content).strip()
            return [Piece("reply", text_of(content), reasoning=reasoning, calls=calls)]
        if message["role"] not in ("user", "system"):
            raise ValueError(f"unknown role {message['role']!r}")
        pieces = [*self._results(content)]
        rest = [block for block in content if block["type"] != "tool_result"]
        if rest or not pieces:
            text, media = text_and_media(rest)
            pieces.append(Piece(message["role"], text, media=media))
        return pieces

    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        message = plain(message)
        content = _blocks(message["content"])
        results = [with_text(content[slot], kept[slot]) for slot in sorted(kept) if slot != REST]
        rest = [block for block in content if block["type"] != "tool_result" and REST in kept]
        if shorter := kept.get(REST):
            rest = blocks(shortened(rest, shorter))
        return message | {"content": results + rest}

    def tool(self, spec: ToolSpec) -> Record:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def unsigned(self, message: Any) -> Any:
        content = without_signed(plain(message)["content"])
        return message if content is None else plain(message) | {"content": content}

    def _results(self, content: list[Record]) -> Iterator[Piece]:
        for slot, block in enumerate(content):
            if block["type"] == "tool_result":
                text, media = text_and_media(block.get("content"))
                failed = bool(block.get("is_error"))
                yield Piece("result", text, slot, media, call=block["tool_use_id"], error=failed)


def plain(value: Any) -> Record:
    """A dict, or an object of a vendor's SDK as one."""
    return value.model_dump(exclude_unset=True) if hasattr(value, "model_dump") else dict(value)


def text_and_media(content: Any) -> tuple[str, int]:
    parts = _blocks(content)
    if any(part["type"] == "tool_result" for part in parts):
        raise ValueError("it has a `tool_result` block")
    return "\n".join(filter(None, map(_words, parts))), sum(map(_is_media, parts))


def shortened(content: Any, shorter: Shorter) -> str | list[Record]:
    media = [] if shorter.cut else [*filter(_is_media, _blocks(content))]
    return [*blocks(shorter.text), *media] if media else shorter.text


def with_text(holder: Record, shorter: Shorter | None) -> Record:
    return holder | {"content": shortened(holder.get("content"), shorter)} if shorter else holder


def without_signed(content: Any) -> list[Record] | None:
    """None if it has no signed thinking."""
    parts = _blocks(content)
    kept = [p for p in parts if not (p.get("signature") or p["type"] == "redacted_thinking")]
    return None if len(kept) == len(parts) else kept or blocks("(empty)")


def _blocks(content: Any) -> list[Record]:
    return [blocks(part)[0] if isinstance(part, str) else plain(part) for part in blocks(content)]


def _words(block: Record) -> str:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "text":  # a plain-text document
        return str(source["data"])
    return text_of(block)


def _is_media(block: Record) -> bool:
    return block["type"] not in _TEXTUAL and not _words(block)
