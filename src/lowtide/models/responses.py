"""OpenAI's Responses API, used without server-side state."""

from lowtide.core import vendor
from lowtide.core.events import Reply, Result
from lowtide.core.request import Request
from lowtide.models.dialect import (
    BLANK,
    Dialect,
    Fragment,
    Picture,
    caches,
    call_arguments,
    call_id,
    call_name,
)
from lowtide.models.faults import reported
from lowtide.models.partial import Kind, PartialReply, ReplyBlock, laid_out, usage_of
from lowtide.models.wire import Json, separated

_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
    "response.custom_tool_call_input.delta": "call",
}
_KINDS: dict[str, Kind] = {
    "message": "text",
    "reasoning": "reasoning",
    "function_call": "call",
    "custom_tool_call": "call",
}
_KEPT = ("id", "phase", "encrypted_content")
_LEAST_OUTPUT = 16  # the API refuses a lower cap


class ResponsesPartial(PartialReply):
    def take(self, event: Json) -> None:
        name = event.get("type", "")
        if kind := _DELTAS.get(name):
            self.write(self._block(event, event.get("item_id"), kind), event["delta"])
        elif name in ("response.output_item.added", "response.output_item.done"):
            self._item(event, event["item"], done=name.endswith("done"))
        elif name in ("response.completed", "response.incomplete", "response.failed"):
            self.take_whole(event["response"])

    def take_whole(self, answer: Json) -> None:
        if (status := answer.get("status")) in ("failed", "cancelled", "queued", "in_progress"):
            raise reported(answer.get("error") or f"the response is marked {status}")
        if not self.blocks:
            for index, item in enumerate(answer["output"]):
                self._item({"output_index": index}, item, done=True)
        usage = answer.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.usage = usage_of(
            prompt=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            read=details.get("cached_tokens"),
            written=details.get("cache_write_tokens"),
            reasoning=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
            billed=vendor.stated_cost(usage),
        )
        reason = (answer.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        self.end(reason if status == "incomplete" else status or "completed")
        self.closed = True

    def extra(self) -> Json | None:
        blocks = self.blocks.values()
        plain = all(each.kind in ("text", "call") and "phase" not in each.fields for each in blocks)
        return None if plain else {"items": self.layout()}

    def _block(self, event: Json, item_id: str | None, kind: Kind) -> ReplyBlock:
        key = event.get("output_index", item_id)  # llama.cpp sends no index
        if kind == "call" and key not in self.blocks and "delta" in event:
            # Nor has its call an id of its own. Arguments can only be the latest call's.
            return [block for block in self.blocks.values() if block.kind == kind][-1]
        return self.blocks.get(key) or self.blocks.setdefault(key, ReplyBlock(kind))

    def _item(self, event: Json, item: Json, *, done: bool) -> None:
        kind = _KINDS.get(item["type"], "opaque")
        block = self._block(event, item.get("id") or item.get("call_id"), kind)
        block.id, block.name = item.get("call_id") or "", item.get("name") or ""
        if not done:  # until then, encrypted content may be incomplete
            return
        kept = {name: item[name] for name in _KEPT if item.get(name)}
        if kind == "reasoning" and item.get("content"):
            kept["content"] = []  # it goes back in the clear, from the reply's own text
        block.fields = item if kind == "opaque" else kept
        if not block.pieces and kind != "opaque":
            parts = item.get("content") or item.get("summary") or ()
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            self.write(block, item.get("arguments") or item.get("input") or text)


class ResponsesDialect(Dialect):
    array = "input"
    partial = ResponsesPartial
    hides_cap = True  # llama.cpp calls a response that it cut off "completed"

    def path(self, base: str) -> str:
        return base.removesuffix("/responses") + "/responses"

    def settings(self, request: Request) -> Json:
        effort = self.effort(request)
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # strict mode would make every optional argument required
            }
            for tool in request.envelope.tools
        ]
        return {
            "model": self.model.name,
            "stream": True,
            "store": False,
            "max_output_tokens": max(self.output(request), _LEAST_OUTPUT),
            "reasoning": {"effort": effort} if effort else None,
            "prompt_cache_options": self._cache_options(request),
            "instructions": request.envelope.system or None,
            "tools": tools or None,
        }

    def marks(self, request: Request) -> bool:
        return (self.traits.cache_marks or self.traits.cache_options) and caches(request)

    def said(self, parts: list[str], pictures: list[Picture], marked: set[int]) -> list[Json]:
        content = [_text(part) for part in parts]
        for place in marked:
            if self.traits.cache_marks:
                content[place] |= self.mark
            elif place < len(parts) - 1:  # a request's end has a breakpoint unasked
                content[place]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return [{"type": "message", "role": "user", "content": [*map(_image, pictures), *content]}]

    def replied(self, reply: Reply, own: bool) -> list[Json]:
        layout = ((own and reply.extra) or {}).get("items", [])
        items: list[Json] = []
        in_the_clear = not self.traits.encrypted_reasoning
        if self.traits.wants_reasoning and not layout:
            items.append(_thought({}, reply.reasoning or " "))  # it refuses "" in this format
        for kind, fields, value in laid_out(reply, layout):
            if kind == "call":
                call = {"call_id": call_id(value.id), "name": call_name(value)}
                call["arguments"] = call_arguments(value)
                items.append({"type": "function_call", **fields, **call})
            elif kind == "opaque" and fields:  # it has none if the stream never finished it
                items.append(fields)
            elif kind == "text" and value:
                items.append(_message(fields, value))
            elif kind == "reasoning" and (in_the_clear or "encrypted_content" in fields):
                items.append(_thought(fields, value))
        # Reasoning is refused without the item that it led to.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return items or [_message({}, BLANK)]

    def returned(
        self, result: Result, text: str, pictures: list[Picture], marked: bool
    ) -> list[Json]:
        output = [_text(text or BLANK), *map(_image, pictures)] if pictures else text
        item = {"type": "function_call_output", "call_id": call_id(result.call), "output": output}
        return [item | self.mark if marked and self.traits.cache_marks else item]

    def conversation(self, request: Request, fragments: list[Fragment]) -> list[bytes]:
        return separated(element for fragment in fragments for element in fragment.elements)

    def _cache_options(self, request: Request) -> Json | None:
        if not self.traits.cache_options:
            return None
        if request.purpose == "keep-warm":
            return {"prewarm": True}
        return None if caches(request) else {"mode": "explicit"}  # and there is no breakpoint


def _image(picture: Picture) -> Json:
    return {"type": "input_image", "image_url": picture.url, "detail": "auto"}


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _message(fields: Json, text: str) -> Json:
    message = {"type": "message", "role": "assistant", **fields}
    if "id" not in fields:
        return message | {"content": text}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return message | {"status": "completed", "content": content}


def _thought(fields: Json, text: str) -> Json:
    item = {"type": "reasoning", "summary": [], **fields}
    if "encrypted_content" in fields and "content" not in fields:
        return item
    return item | {"content": [{"type": "reasoning_text", "text": text}]}
