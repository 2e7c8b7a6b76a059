"""The styles of the three wire formats."""

from collections.abc import Mapping
from typing import Any

from lowtide.core.events import Call, ToolSpec
from lowtide.core.vendor import Record, call_of, text_of
from lowtide.mirror.styles import (
    REST,
    Piece,
    Shorter,
    Style,
    Voice,
    blocks_of,
    is_media,
    plain,
    shortened,
    text_and_media,
    without_signed,
    words_of,
)


class Vendor(Style):
    """A user message is a list of blocks. The person's share one slot; any other has its own."""

    text_type = "text"

    def __init__(self, voice: Voice = Style.voice) -> None:
        self.voice = voice

    def _pieces(self, message: Record) -> list[Piece]:
        """One for each block of a user message."""
        content = blocks_of(message.get("content"))
        texts, pieces = [*map(words_of, content)], []
        for index, block in enumerate(content):
            if block["type"] == "tool_result":
                pieces.append(self._result(block, index))
            elif is_media(block):
                pieces.append(Piece("user", media=1))
            else:
                kind, text = self.voice.attached, texts[index]
                if block["type"].endswith("text"):
                    kind, text = self.voice.heard(message, texts, index)
                pieces.append(Piece(kind, text, REST if kind == "user" else index))
        return pieces

    def _result(self, block: Record, slot: int) -> Piece:
        raise ValueError("it has a `tool_result` block")

    def _read_user(self, message: Record) -> list[Piece]:
        pieces = self._pieces(message)
        apart = sorted((p for p in pieces if p.slot != REST), key=lambda p: p.kind != "result")
        said = [piece for piece in pieces if piece.slot == REST]
        if apart and not said:
            return apart
        text = "\n".join(piece.text for piece in said if piece.text)
        media = sum(piece.media for piece in said)
        if media and not text and any(piece.kind in ("result", "note") for piece in apart):
            return [*apart, Piece("note", "[attachment]", media=media)]  # a tool's, so no request
        return [*apart, Piece("user", text, media=media)]

    def _rebuilt_user(self, message: Record, kept: Mapping[int, Shorter | None]) -> Record:
        content, shorter = blocks_of(message.get("content")), kept.get(REST)
        slotted = [*zip((piece.slot for piece in self._pieces(message)), content, strict=True)]
        said = [block for slot, block in slotted if slot == REST]
        if shorter and len(said) == len(content):
            return self._with_text(message, shorter)
        rebuilt = []
        for slot, block in slotted:
            if slot in kept and not (slot == REST and shorter):
                rebuilt.append(self._with_text(block, kept[slot]))
            elif shorter and block is said[0]:
                rebuilt += self._as_blocks(shortened(said, shorter, self.text_type))
        return message | {"content": rebuilt}

    def _as_blocks(self, content: str | list[Record]) -> list[Record]:
        return [{"type": self.text_type, "text": content}] if isinstance(content, str) else content

    def _with_text(self, holder: Record, shorter: Shorter | None, key: str = "content") -> Record:
        if shorter is None:
            return holder
        return holder | {key: shortened(holder.get(key), shorter, self.text_type)}


class OpenAI(Vendor):
    """Chat Completions."""

    def read(self, message: Any) -> list[Piece]:
        message = plain(message)
        if message["role"] == "user":
            return self._read_user(message)
        text, media = text_and_media(message.get("content"))
        match message["role"]:
            case "system" | "developer":
                return [Piece(self.voice.system(text), text)]
            case "tool":
                return [Piece("result", text, media=media, call=message["tool_call_id"])]
            case "assistant":
                reasoning = text_of(message.get("reasoning_content") or message.get("reasoning"))
                calls = [*map(self._call, message.get("tool_calls") or ())]
                return [Piece("reply", text, reasoning=reasoning, calls=calls)]
        raise ValueError(f"unknown role {message['role']!r}")

    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        message = plain(message)
        if message["role"] == "user":
            return self._rebuilt_user(message, kept)
        return self._with_text(message, kept[REST])

    def tool(self, spec: ToolSpec) -> Record:
        return {"type": "function", "function": super().tool(spec)}

    def _call(self, call: Any) -> Call:
        call = plain(call)
        asked = plain(call.get("function") or call["custom"])
        return call_of(call["id"], asked["name"], asked.get("arguments", asked.get("input")))


class Anthropic(Vendor):
    """Messages, where one user message may hold several results and the user's words.

    Other vendors serve this format too. Some want all thinking sent back: it is not `bound`.
    """

    def __init__(self, voice: Voice = Style.voice, *, bound: bool = True) -> None:
        super().__init__(voice)
        self._bound = bound

    def read(self, message: Any) -> list[Piece]:
        message = plain(message)
        content = blocks_of(message["content"])
        match message["role"]:
            case "user":
                return self._read_user(message)
            case "assistant":
                uses = (block for block in content if block["type"] == "tool_use")
                calls = [call_of(use["id"], use["name"], use["input"]) for use in uses]
                reasoning = "\n".join(block.get("thinking", "") for block in content).strip()
                return [Piece("reply", text_of(content), reasoning=reasoning, calls=calls)]
            case "system":
                text, others = text_and_media(content)  # the others add or remove tools
                kind = "fixed" if others else self.voice.system(text)
                return [Piece(kind, text, setting="output_config" in message, trails=True)]
        raise ValueError(f"unknown role {message['role']!r}")

    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        return self._rebuilt_user(plain(message), kept)

    def tool(self, spec: ToolSpec) -> Record:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def together(self, trailing: list[Any]) -> list[Any]:
        """A system message must be the last or come before a reply, so several become one."""
        if len(trailing) < 2:
            return trailing
        joined, content = dict[str, Any](), list[Record]()
        for message in map(plain, trailing):
            joined |= message
            content += blocks_of(message["content"] or [])
        return [joined | {"content": content}]

    def unsigned(self, message: Any) -> Any:
        content = without_signed(plain(message)["content"]) if self._bound else None
        return message if content is None else plain(message) | {"content": content}

    def _result(self, block: Record, slot: int) -> Piece:
        text, media = text_and_media(block.get("content"))
        failed = bool(block.get("is_error"))
        return Piece("result", text, slot, media, call=block["tool_use_id"], error=failed)


class Responses(Vendor):
    """The items of a Responses request's `input`. One reply is a run of several."""

    text_type = "input_text"

    def read(self, message: Any) -> list[Piece]:
        item = plain(message)
        kind = item.get("type", "message")
        if kind == "message":
            return self._read_message(item)
        if kind == "reasoning":
            return [Piece("reply", reasoning=text_of(item.get("content") or item.get("summary")))]
        if kind.endswith("_call"):
            given = item.get("arguments", item.get("input", item.get("action")))
            call = call_of(item.get("call_id"), item.get("name", kind), given)
            # A call with no id ran on the server, and no result follows it.
            return [Piece("reply", calls=[call] if item.get("call_id") else [])]
        if kind.endswith("_output"):
            output = item.get("output")
            whole = kind in ("function_call_output", "custom_tool_call_output")
            text, media = text_and_media(output) if whole else ("", 1)
            return [Piece("result", text, media=media, call=item.get("call_id") or "")]
        if kind == "agent_message":
            # A subagent's task may be encrypted, and then no checkpoint could quote it.
            text = text_of(item)
            return [Piece("fixed" if "NEW_TASK" in text[:40] else "note", text)]
        if kind == "configuration_update":
            return [Piece("note", setting=True, trails=True)]
        return [Piece("fixed", text_of(item))]

    def rebuilt(self, message: Any, kept: Mapping[int, Shorter | None]) -> Any:
        item = plain(message)
        if item.get("role") != "user":
            known = item["type"] in ("function_call_output", "custom_tool_call_output")
            return self._with_text(item, kept[REST] if known else None, "output")
        # Codex labels each block, in lists that run beside `content`.
        unlabelled = {k: v for k, v in item.items() if not k.endswith("metadata_passthrough")}
        return unlabelled | {"content": self._rebuilt_user(item, kept)["content"]}

    def user(self, text: str) -> Any:
        return {"type": "message", "role": "user", "content": self._as_blocks(text)}

    def tool(self, spec: ToolSpec) -> Record:
        return {"type": "function", **super().tool(spec), "strict": False}

    def _read_message(self, item: Record) -> list[Piece]:
        text = text_of(item.get("content"))
        match item["role"]:
            case "user":
                return self._read_user(item)
            case "assistant":
                return [Piece("reply", text)]
            case "system" | "developer":
                return [Piece(self.voice.system(text), text)]
        raise ValueError(f"unknown role {item['role']!r}")
