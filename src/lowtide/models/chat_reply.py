"""A Chat Completions reply, from the many ways in which servers stream one."""

from collections import defaultdict
from itertools import groupby
from typing import Any

from lowtide.core import vendor
from lowtide.models.faults import reported
from lowtide.models.partial import Kind, PartialReply, ReplyBlock, usage_of
from lowtide.models.wire import Json, encode

REASONING = ("reasoning_content", "reasoning")
_FAILURES = ("insufficient_system_resource", "error", "network_error", "abort")
_KNOWN = {"role", "content", "refusal", "tool_calls", "index", "annotations", *REASONING}
_KNOWN_OF_CALL = {"index", "id", "type", "function"}
_SAME = True  # stands in a provider's field for a text that is the reply's reasoning


class ChatPartial(PartialReply):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning_field = REASONING[0]
        self._unknown: defaultdict[str, list[Any]] = defaultdict(list)
        self._by_index: dict[int | None, ReplyBlock] = {}

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):
            self._count(usage)
        for choice in (event.get("choices") or ())[:1]:
            if usage := choice.get("usage"):  # Moonshot's place for it
                self._count(usage)
            reason = choice.get("finish_reason")
            if choice.get("error") or reason in _FAILURES:
                raise reported(choice.get("error") or f"the reply ended with {reason}")
            self._add(choice.get("delta") or {})
            if reason:
                self.end(reason)

    def take_whole(self, answer: Json) -> None:
        choice = answer["choices"][0]
        message = choice["message"]
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        self.take(answer | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]})
        self.finish = self.finish or "stop"

    def extra(self) -> Json | None:
        fields = {name: _joined(values) for name, values in self._unknown.items()}
        reasoning = "".join(self.texts("reasoning"))
        if details := fields.get("reasoning_details"):
            fields["reasoning_details"] = _whole_details(details, reasoning)
        if pieces := fields.pop("thinking_blocks", None):
            fields.pop("provider_specific_fields", None)  # the same fragments again
            if blocks := _whole_blocks(pieces, reasoning):
                fields["thinking_blocks"] = blocks
        extra: Json = {"fields": fields} if fields else {}
        if self._reasoning_field != REASONING[0]:
            extra["reasoning_field"] = self._reasoning_field
        return extra

    def _add(self, delta: Json) -> None:
        # Some servers send the same text under both names.
        present = [name for name in REASONING if isinstance(delta.get(name), str)]
        if present:
            name = next((name for name in present if delta[name]), present[0])
            if delta[name]:
                self._reasoning_field = name
            self.write(self._block("reasoning"), delta[name])
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        self.write(self._block("text"), content)
        for call in delta.get("tool_calls") or ():
            self._add_call(call)
        for name, value in delta.items():
            if value and name not in _KNOWN:
                self._unknown[name].append(value)

    def _block(self, kind: Kind) -> ReplyBlock:
        return self.blocks.get(kind) or self.blocks.setdefault(kind, ReplyBlock(kind))

    def _add_call(self, call: Json) -> None:
        function = call.get("function") or {}
        index, given, name = call.get("index"), call.get("id"), function.get("name")
        block = self._by_index.get(index)
        # Gemini leaves out the index, or repeats it. A name with another id starts a new call.
        if block is None or (
            name and block.name and (given != block.id if given else index is None)
        ):
            block = self._by_index[index] = self.blocks[len(self.blocks)] = ReplyBlock("call")
        block.id, block.name = block.id or given or "", block.name or name or ""
        written = function.get("arguments")
        self.write(block, encode(written).decode() if isinstance(written, dict) else written)
        if unknown := {
            key: value for key, value in call.items() if value and key not in _KNOWN_OF_CALL
        }:
            block.extra = _joined([block.extra or {}, unknown])

    def _count(self, usage: Json) -> None:
        prompt = usage.get("prompt_tokens") or 0
        details = usage.get("prompt_tokens_details") or {}
        completion = usage.get("completion_tokens") or 0
        counted = usage_of(
            prompt=prompt,
            # Gemini counts thinking in the total alone.
            output=max(completion, (usage.get("total_tokens") or 0) - prompt),
            read=_first(
                usage.get("prompt_cache_hit_tokens"),
                usage.get("cached_tokens"),
                details.get("cached_tokens"),
                usage.get("cache_read_input_tokens"),
            ),
            written=_first(
                details.get("cache_write_tokens"),
                details.get("cache_creation_input_tokens"),  # Alibaba
                usage.get("cache_creation_input_tokens"),  # LiteLLM
            ),
            reasoning=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
            billed=vendor.stated_cost(usage),
        )
        self.usage = counted or self.usage


def _first(*counts: Any) -> Any:
    return next((count for count in counts if count is not None), None)


def _joined(values: list[Any]) -> Any:
    """One value from the pieces in which a field that we do not know was streamed."""
    if all(isinstance(value, dict) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        return {
            name: _joined(
                [value[name] for value in values if value.get(name) is not None] or [None]
            )
            for name in names
        }
    if all(isinstance(value, list) for value in values):
        return [element for value in values for element in value]
    if all(isinstance(value, str) for value in values) and len(set(filter(None, values))) > 1:
        return "".join(values)
    return next(filter(None, reversed(values)), values[-1])


def _whole_details(pieces: list[Json], reasoning: str) -> list[Json]:
    """OpenRouter's `reasoning_details`, which streams an entry for each token."""
    details = []
    for (kind, _), run in groupby(pieces, lambda piece: (piece.get("type"), piece.get("index"))):
        entries = list(run)
        name = str(kind).removeprefix("reasoning.")
        if name in ("text", "summary"):
            text = "".join(entry.get(name) or "" for entry in entries)
            entries = [_joined(entries) | {name: _SAME if text == reasoning else text}]
        details += entries
    return details


def _whole_blocks(pieces: list[Json], reasoning: str) -> list[Json]:
    """LiteLLM's `thinking_blocks`: fragments of text and then a signature, under one `index`.

    Older releases have no index, and there a signature ends its block. Claude refuses a block
    that has none.
    """
    blocks: list[Json] = []
    unsigned: dict[int | None, str] = {}
    for piece in pieces:
        index, text = piece.get("index"), piece.get("thinking") or ""
        if piece.get("type") == "redacted_thinking":
            blocks.append({"type": piece["type"], "data": piece["data"]})
        elif signature := piece.get("signature"):
            before = unsigned.pop(index, "")
            text = text if text == before else before + text  # some repeat it all at the end
            thinking = _SAME if text == reasoning else text
            blocks.append({"type": "thinking", "thinking": thinking, "signature": signature})
        else:
            unsigned[index] = unsigned.get(index, "") + text
    return blocks


def retold(fields: Json, reasoning: str) -> Json:
    """A reply's provider fields as they go back, with the reasoning in its places again."""
    fields = dict(fields)
    for name in fields.keys() & {"reasoning_details", "thinking_blocks"}:
        fields[name] = [
            entry
            | {key: reasoning for key in ("text", "summary", "thinking") if entry.get(key) is _SAME}
            for entry in fields[name]
        ]
    return fields
