"""Chat Completions, as DeepSeek, OpenRouter, Gemini and local servers speak it."""

from collections import defaultdict
from itertools import groupby
from typing import Any

from lowtide.config.model import Model
from lowtide.core.errors import ModelError
from lowtide.core.events import Call, Envelope, Reply, Result
from lowtide.core.request import Request
from lowtide.models.dialect import (
    BLANK,
    Dialect,
    Fragment,
    Picture,
    call_arguments,
    call_id,
    call_name,
    has_reasoning,
)
from lowtide.models.faults import reported
from lowtide.models.partial import Block, Finish, Kind, PartialReply, usage_of
from lowtide.models.wire import Json, encode, separated

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
_FAILURES = ("insufficient_system_resource", "error", "network_error", "abort")
_REASONING = ("reasoning_content", "reasoning")
_KNOWN = {"role", "content", "refusal", "tool_calls", "index", "annotations", *_REASONING}
_KNOWN_OF_CALL = {"index", "id", "type", "function"}
_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_SAME = True  # stands in `reasoning_details` for a text that is the reply's reasoning


class ChatPartial(PartialReply):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning_field = _REASONING[0]
        self._unknown: defaultdict[str, list[Any]] = defaultdict(list)
        self._by_index: dict[int | None, Block] = {}

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):
            self._count(usage)
        for choice in (event.get("choices") or ())[:1]:
            reason = choice.get("finish_reason")
            if choice.get("error") or reason in _FAILURES:
                raise reported(choice.get("error") or f"the reply ended with {reason}")
            self._add(choice.get("delta") or {})
            if reason:
                self.finish = _FINISHES.get(reason, "stop")

    def take_whole(self, answer: Json) -> None:
        choice = answer["choices"][0]
        message = choice["message"]
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        self.take(answer | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]})
        self.finish = self.finish or "stop"

    def extra(self) -> Json | None:
        fields = {name: _joined(values) for name, values in self._unknown.items()}
        if details := fields.get("reasoning_details"):
            fields["reasoning_details"] = _whole_details(details, "".join(self.texts("reasoning")))
        extra: Json = {"fields": fields} if fields else {}
        if self._reasoning_field != _REASONING[0]:
            extra["reasoning_field"] = self._reasoning_field
        return extra

    def _add(self, delta: Json) -> None:
        # Some servers send the same text under both names.
        present = [name for name in _REASONING if isinstance(delta.get(name), str)]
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

    def _block(self, kind: Kind) -> Block:
        return self.blocks.get(kind) or self.blocks.setdefault(kind, Block(kind))

    def _add_call(self, call: Json) -> None:
        function = call.get("function") or {}
        index, given, name = call.get("index"), call.get("id"), function.get("name")
        block = self._by_index.get(index)
        # Gemini leaves out the index, or repeats it. A name with another id starts a new call.
        if block is None or (
            name and block.name and (given != block.id if given else index is None)
        ):
            block = self._by_index[index] = self.blocks[len(self.blocks)] = Block("call")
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
        hits = (usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens"))
        counted = usage_of(
            prompt,
            # Gemini counts thinking in the total alone.
            max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt),
            next((hit for hit in hits if hit is not None), details.get("cached_tokens")),
            details.get("cache_write_tokens"),
            (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        )
        self.usage = counted or self.usage


class Chat(Dialect):
    array = "messages"
    draft = ChatPartial

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.binds_thinking = self.claude
        self._wants_reasoning = self.deepseek

    def path(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def settings(self, request: Request) -> Json:
        settings: Json = {
            "model": self.model.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_completion_tokens" if self.openai else "max_tokens": request.max_tokens,
        }
        effort = self.effort(request)
        if effort == "none" and self.deepseek:
            settings["thinking"] = {"type": "disabled"}
        else:
            settings["reasoning_effort"] = effort
        if self.openai:
            settings["prompt_cache_key"] = request.session or None
        if self.host == "openrouter.ai":
            settings["session_id"] = request.session or None
            settings["cache_control"] = self.mark if self.claude else None
        settings["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.envelope.tools
        ] or None
        return settings

    def said(self, parts: list[str], stable: int | None) -> list[Json]:
        content = parts[0] if len(parts) == 1 else [_text(part) for part in parts]
        return [{"role": "user", "content": content}]

    def replied(self, reply: Reply, own: bool) -> list[Json]:
        extra = (own and reply.extra) or {}
        content = reply.text or ("" if reply.calls else BLANK)
        fields: Json = {"role": "assistant", "content": content, **extra.get("fields", {})}
        if details := fields.get("reasoning_details"):
            fields["reasoning_details"] = _retold(details, reply.reasoning or "")
        elif own and has_reasoning(reply):
            fields[extra.get("reasoning_field", _REASONING[0])] = reply.reasoning
        elif self._wants_reasoning:
            fields[_REASONING[0]] = reply.reasoning or ""
        if reply.calls:
            fields["tool_calls"] = [self._call(call, own) for call in reply.calls]
        return [fields]

    def returned(self, result: Result, text: str, pictures: list[Picture]) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": self._id(result.call), "content": text}
        ]
        if pictures:
            # A tool message holds text only.
            label = _text(f"[Images returned by the tool call {self._id(result.call)}]")
            shown = [{"type": "image_url", "image_url": {"url": each.url}} for each in pictures]
            messages.append({"role": "user", "content": [label, *shown]})
        return messages

    def conversation(self, envelope: Envelope, fragments: list[Fragment]) -> list[bytes]:
        system = {"role": "system", "content": envelope.system}
        messages = [encode(system)] if envelope.system else []
        pictures: list[bytes] = []  # they wait until every call of the step has its result
        for fragment in fragments:
            if isinstance(fragment.item, Result):
                messages.append(fragment.elements[0])
                pictures += fragment.elements[1:]
            else:
                messages += pictures + fragment.elements
                pictures = []
        return separated(messages + pictures)

    def mended(self, request: Request, error: ModelError) -> Request | None:
        if self._wants_reasoning or "reasoning_content" not in str(error):
            return super().mended(request, error)
        # A gateway has DeepSeek, or a model with the same rule, under another name.
        self._wants_reasoning = True
        self._fragments = {}
        return request

    def _call(self, call: Call, own: bool) -> Json:
        function = {"name": call_name(call), "arguments": call_arguments(call)}
        sent: Json = {"id": self._id(call.id), "type": "function", "function": function}
        if own:
            return sent | (call.extra or {})
        if "gemini" in self.model.name.lower():
            sent["extra_content"] = _FOREIGN_SIGNATURE
        return sent

    def _id(self, given: str) -> str:
        # Elsewhere ids stay as they are: Kimi's template needs its own "functions.NAME:N".
        return call_id(given, 40) if self.openai or self.binds_thinking else given


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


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


def _retold(details: list[Json], reasoning: str) -> list[Json]:
    return [
        entry | {name: reasoning for name in ("text", "summary") if entry.get(name) is _SAME}
        for entry in details
    ]
