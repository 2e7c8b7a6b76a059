"""A request as the server saw it, in one form for every dialect."""

import json
from dataclasses import dataclass, field

from scripted.steps import ToolCall

CHAT, MESSAGES, RESPONSES = "openai-compatible", "anthropic", "openai-responses"
IMAGE_TOKENS = 1000


def count(text):
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(text) - plain


@dataclass
class Message:
    """`role` is system, user, assistant or tool. On Anthropic, each user block is a message."""

    role: str
    parts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str | None = None
    reasoning: str | None = None
    signature: str | None = None
    images: int = 0
    marked: bool = False  # it ends with a cache breakpoint

    @property
    def text(self):
        return "\n\n".join(self.parts)

    @property
    def texts(self):
        calls = (f"{each.name} {each.arguments}" for each in self.calls)
        return [text for text in (self.reasoning, *self.parts, *calls) if text]

    @property
    def tokens(self):
        return 3 + sum(map(count, self.texts)) + self.images * IMAGE_TOKENS


@dataclass(eq=False)
class Seen:
    provider: str
    path: str
    headers: dict  # names in lower case
    size: int  # of the body, in bytes
    body: dict = field(default_factory=dict, repr=False)
    messages: list[Message] = field(default_factory=list, repr=False)  # the system prompt first
    tools: list[str] = field(default_factory=list)  # names; the schemas are in `body`
    model: str = ""
    effort: str | None = None
    max_tokens: int | None = None
    tokens: int = 0
    cached: int = 0
    written: int = 0
    status: int = 200
    time: float = 0.0  # `time.time()` when it arrived

    @property
    def compaction(self):
        return self.headers.get("x-request-purpose") == "compaction"

    @property
    def renewal(self):
        return self.headers.get("x-request-purpose") == "keep-warm"

    @property
    def text(self):
        return "\n".join(text for message in self.messages for text in message.texts)

    @property
    def schemas(self):
        tools = self.body.get("tools")
        return json.dumps(tools, ensure_ascii=False) if tools else ""

    def read(self, data):
        body = self.body = json.loads(data.decode())
        reader = {CHAT: _chat, MESSAGES: _messages, RESPONSES: _responses}[self.provider]
        self.messages = list(reader(body))
        self.tools = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
        self.model = body["model"]
        caps = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        self.max_tokens = next((body[name] for name in caps if name in body), None)
        nested = body.get("output_config") or body.get("reasoning") or {}
        off = body.get("thinking", {}).get("type") == "disabled"
        self.effort = "none" if off else body.get("reasoning_effort") or nested.get("effort")
        self.tokens = count(self.schemas) + sum(message.tokens for message in self.messages)


def _message(role, content, **more):
    if not isinstance(content, list):
        return Message(role, [] if content is None else [content], **more)
    images = sum("image" in part["type"] for part in content)
    parts = [part["text"] for part in content if "text" in part]
    return Message(role, parts, images=images, **more)


def _chat(body):
    for each in body["messages"]:
        calls = [
            ToolCall(made["function"]["name"], made["function"]["arguments"], made["id"])
            for made in each.get("tool_calls") or ()
        ]
        yield _message(
            each["role"],
            each.get("content"),
            calls=calls,
            call_id=each.get("tool_call_id"),
            reasoning=each.get("reasoning_content", each.get("reasoning")),
            marked=any(
                "cache_control" in part for part in (each, *_blocks(each.get("content") or ""))
            ),
        )


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _messages(body):
    if system := _blocks(body.get("system", [])):
        yield _message("system", system, marked="cache_control" in system[-1])
    for each in body["messages"]:
        blocks = _blocks(each["content"])
        if each["role"] == "assistant":
            yield _assistant(blocks)
            continue
        for block in blocks:
            marked = "cache_control" in block
            if block["type"] == "tool_result":
                content = block.get("content")
                yield _message("tool", content, call_id=block["tool_use_id"], marked=marked)
            else:
                yield _message("user", [block], marked=marked)


def _assistant(blocks):
    message = _message("assistant", blocks)
    for block in blocks:
        if block["type"] == "thinking":
            message.reasoning, message.signature = block["thinking"], block["signature"]
        elif block["type"] == "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False)
            message.calls.append(ToolCall(block["name"], arguments, block["id"]))
    return message


def _responses(body):
    messages = [_message("system", body["instructions"])] if body.get("instructions") else []
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        if kind in ("additional_tools", "configuration_update"):
            continue
        if kind == "agent_message":
            messages.append(_message("user", item["content"]))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            marked = "cache_control" in item
            messages.append(
                _message("tool", item["output"], call_id=item["call_id"], marked=marked)
            )
        elif kind == "message" and item["role"] != "assistant":
            marked = any("cache_control" in part for part in _blocks(item["content"]))
            messages.append(_message(item["role"], item["content"], marked=marked))
        else:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            _extend(messages[-1], kind, item)
    return messages


def _extend(message, kind, item):
    if kind == "function_call":
        message.calls.append(ToolCall(item["name"], item["arguments"], item["call_id"]))
    elif kind == "custom_tool_call":
        given = json.dumps({"input": item["input"]})
        message.calls.append(ToolCall(item["name"], given, item["call_id"]))
    elif kind == "message":
        message.parts += _message("assistant", item["content"]).parts
    elif "encrypted_content" in item:
        message.reasoning = bytes.fromhex(item["encrypted_content"]).decode()
    else:
        message.reasoning = _message("assistant", item.get("content")).text
