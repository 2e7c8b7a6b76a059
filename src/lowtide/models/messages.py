"""Anthropic's Messages API."""

from itertools import groupby

from lowtide.core import vendor
from lowtide.core.calls import arguments
from lowtide.core.events import Reply, Result
from lowtide.core.request import Request
from lowtide.models.dialect import BLANK, Dialect, Fragment, Picture, call_id, call_name
from lowtide.models.partial import PartialReply, ReplyBlock, laid_out, usage_of
from lowtide.models.wire import Json, encode, separated

_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesPartial(PartialReply):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "content_block_delta":
                self._add(self.blocks[event["index"]], event["delta"])
            case "message_delta":
                self._count(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.end(reason)
            case "message_stop":
                self.closed = True

    def take_whole(self, answer: Json) -> None:
        for index, content in enumerate(answer["content"]):
            self._open(index, content)
        self._count(answer.get("usage") or {})
        self.end(answer.get("stop_reason") or "end_turn")

    def extra(self) -> Json | None:
        plain = all(block.kind in ("text", "call") for block in self.blocks.values())
        return None if plain else {"blocks": self.layout()}

    def _open(self, index: int, content: Json) -> None:
        match content["type"]:
            case "text":
                block, start = ReplyBlock("text"), content.get("text")
            case "thinking":
                block = ReplyBlock("reasoning", {"signature": content.get("signature") or ""})
                start = content.get("thinking")
            case "tool_use":
                block = ReplyBlock("call", id=content.get("id") or "", name=content["name"])
                start = encode(content["input"]).decode() if content.get("input") else None
            case _:
                block, start = ReplyBlock("opaque", content), None
        self.blocks[index] = block
        self.write(block, start)

    def _add(self, block: ReplyBlock, delta: Json) -> None:
        if signature := delta.get("signature"):
            block.fields["signature"] += signature
        self.write(block, delta.get("text") or delta.get("thinking") or delta.get("partial_json"))

    def _count(self, usage: Json) -> None:
        """Later figures are totals, not increments. Gateways pad them with zeros."""
        counts_prompt = any(usage.get(name) for name in _PROMPT_COUNTS)
        self._counts |= {
            name: count
            for name, count in usage.items()
            if count is not None and (counts_prompt or name not in _PROMPT_COUNTS)
        }
        plain, read, written = map(self._counts.get, _PROMPT_COUNTS)
        self.usage = usage_of(
            prompt=(plain or 0) + (read or 0) + (written or 0),
            output=self._counts.get("output_tokens"),
            read=read,
            written=written,
            reasoning=self._counts.get("output_tokens_details", {}).get("thinking_tokens"),
            billed=vendor.stated_cost(self._counts),
        )


class MessagesDialect(Dialect):
    array = "messages"
    partial = MessagesPartial

    def path(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def settings(self, request: Request) -> Json:
        envelope = request.envelope
        output = self.output(request)
        # With no output there is nothing to stream.
        settings: Json = {"model": self.model.name, "stream": output > 0, "max_tokens": output}
        if (effort := self.effort(request)) == "none":
            settings["thinking"] = {"type": "disabled"}
        elif effort:
            settings["output_config"] = {"effort": "low" if effort == "minimal" else effort}
            if self.model.config.reasoning_effort not in (None, "none"):
                settings["thinking"] = {"type": "adaptive"}
        settings["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in envelope.tools
        ] or None
        if envelope.system.strip():
            settings["system"] = [
                _text(envelope.system) | (self.mark if self.marks(request) else {})
            ]
        return settings

    def said(self, parts: list[str], pictures: list[Picture], marked: set[int]) -> list[Json]:
        blocks = [_text(part) for part in parts]
        for place in marked:
            blocks[place] |= self.mark
        return [*map(_image, pictures), *blocks]

    def replied(self, reply: Reply, own: bool) -> list[Json]:
        layout = ((own and reply.extra) or {}).get("blocks", [])
        blocks: list[Json] = []
        if self.traits.wants_reasoning and not layout:
            blocks.append({"type": "thinking", "thinking": reply.reasoning or "", "signature": ""})
        for kind, fields, value in laid_out(reply, layout):
            if kind == "call":
                use = {"id": call_id(value.id), "name": call_name(value), "input": arguments(value)}
                blocks.append({"type": "tool_use", **use})
            elif kind == "opaque":
                blocks.append(fields)
            elif kind == "text" and value.strip():
                blocks.append(_text(value))
            # Thinking that was cut off has no signature, and Anthropic would refuse it.
            elif kind == "reasoning" and (fields["signature"] or not self._needs_signature(reply)):
                blocks.append({"type": "thinking", "thinking": value, **fields})
        if not blocks or blocks[-1]["type"].endswith("thinking"):
            blocks.append(_text(BLANK))
        return blocks

    def returned(
        self, result: Result, text: str, pictures: list[Picture], marked: bool
    ) -> list[Json]:
        block: Json = {"type": "tool_result", "tool_use_id": call_id(result.call)}
        block["content"] = text if text.strip() else BLANK
        if pictures:
            block["content"] = [_text(block["content"]), *map(_image, pictures)]
        if result.error:
            block["is_error"] = True
        return [block | self.mark if marked else block]

    def conversation(self, request: Request, fragments: list[Fragment]) -> list[bytes]:
        pieces: list[bytes] = []
        for replies, run in groupby(fragments, lambda each: isinstance(each.item, Reply)):
            blocks = [block for fragment in run for block in fragment.elements]
            role = b"assistant" if replies else b"user"
            pieces += (b'{"role":"%s","content":[' % role, *separated(blocks), b"]}", b",")
        return pieces[:-1]

    def _needs_signature(self, reply: Reply) -> bool:
        return self.traits.binds_thinking and reply.finish != "stop"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _image(picture: Picture) -> Json:
    source = {"type": "base64", "media_type": picture.media_type, "data": picture.base64}
    return {"type": "image", "source": source}
