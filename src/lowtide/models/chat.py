"""Chat Completions, as DeepSeek, OpenRouter, Gemini and local servers speak it."""

from lowtide.core.events import Call, Reply, Result
from lowtide.core.request import Request
from lowtide.models.chat_reply import REASONING, ChatPartial, retold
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
from lowtide.models.wire import Json, encode, separated


class ChatDialect(Dialect):
    array = "messages"
    partial = ChatPartial

    def path(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def settings(self, request: Request) -> Json:
        settings: Json = {
            "model": self.model.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            self.traits.output_field: self.output(request),
        }
        effort = self.effort(request)
        if effort == "none":
            settings |= self.traits.thinking_off or {"reasoning_effort": effort}
        else:
            settings |= self.traits.keep_reasoning | {"reasoning_effort": effort}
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

    def said(self, parts: list[str], pictures: list[Picture], marked: set[int]) -> list[Json]:
        return [{"role": "user", "content": self._content(parts, pictures, marked)}]

    def replied(self, reply: Reply, own: bool) -> list[Json]:
        extra = (own and reply.extra) or {}
        content = reply.text or ("" if reply.calls else BLANK)
        fields: Json = {"role": "assistant", "content": content}
        fields |= retold(extra.get("fields", {}), reply.reasoning or "")
        if "reasoning_details" not in fields:
            if own and has_reasoning(reply):
                fields[extra.get("reasoning_field", REASONING[0])] = reply.reasoning
            elif self.traits.wants_reasoning:
                fields[REASONING[0]] = reply.reasoning or ""
        if reply.calls:
            fields["tool_calls"] = [self._call(call, own) for call in reply.calls]
        return [fields]

    def returned(
        self, result: Result, text: str, pictures: list[Picture], marked: bool
    ) -> list[Json]:
        message: Json = {"role": "tool", "tool_call_id": self._id(result.call), "content": text}
        if self.traits.cache_marks and self.traits.result_mark == "part":
            message["content"] = self._content([text or BLANK], [], {0} if marked else set())
        elif marked:
            message |= self.mark
        if not pictures:
            return [message]
        # A tool message holds text only.
        label = f"[Images returned by the tool call {self._id(result.call)}]"
        return [message, *self.said([label], pictures, set())]

    def conversation(self, request: Request, fragments: list[Fragment]) -> list[bytes]:
        messages: list[bytes] = []
        if system := request.envelope.system:
            content = self._content([system], [], {0} if self.marks(request) else set())
            messages.append(encode({"role": "system", "content": content}))
        pictures: list[bytes] = []  # they wait until every call of the step has its result
        for fragment in fragments:
            if isinstance(fragment.item, Result):
                messages.append(fragment.elements[0])
                pictures += fragment.elements[1:]
            else:
                messages += pictures + fragment.elements
                pictures = []
        return separated(messages + pictures)

    def _content(
        self, parts: list[str], pictures: list[Picture], marked: set[int]
    ) -> str | list[Json]:
        # Where marks come and go, text keeps one shape, since a cache may compare the JSON.
        if len(parts) == 1 and not (pictures or self.traits.cache_marks):
            return parts[0]
        shown: list[Json] = [
            {"type": "image_url", "image_url": {"url": picture.url}} for picture in pictures
        ]
        return shown + [
            {"type": "text", "text": part} | (self.mark if place in marked else {})
            for place, part in enumerate(parts)
        ]

    def _call(self, call: Call, own: bool) -> Json:
        function = {"name": call_name(call), "arguments": call_arguments(call)}
        sent: Json = {"id": self._id(call.id), "type": "function", "function": function}
        return sent | ((call.extra or {}) if own else self.traits.foreign_call)

    def _id(self, given: str) -> str:
        longest = self.traits.longest_call_id
        return call_id(given, longest) if longest else given
