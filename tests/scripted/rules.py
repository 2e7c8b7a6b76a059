"""What real providers refuse, in their words, and what their caches keep."""

import json
import re
from hashlib import sha256

from scripted.seen import CHAT, MESSAGES, RESPONSES, count

OVERFLOWS = {
    "deepseek": "This model's maximum context length is {window} tokens. However, you requested"
    " {total} tokens ({prompt} in the messages, {output} in the completion). Please reduce the"
    " length of the messages or completion.",
    "anthropic": "input length and `max_tokens` exceed context limit: {prompt} + {output} >"
    " {window}",
    "openai": "Your input exceeds the context window of this model.",
    "llama.cpp": "request ({prompt} tokens) exceeds the available context size ({window} tokens),"
    " try increasing it",
    "vllm": "This model's maximum context length is {window} tokens. However, your prompt contains"
    " at least {over} input tokens, which exceeds this limit even without any output tokens.",
    "gateway": "Range of input length should be [1, {window}]",
    "chinese": "输入内容过长，超过了模型的最大上下文长度",
}
_NATIVE_OVERFLOW = {CHAT: "deepseek", MESSAGES: "anthropic", RESPONSES: "openai"}
_UNANSWERED = {
    CHAT: "An assistant message with 'tool_calls' must be followed by tool messages responding to"
    " each 'tool_call_id'. (insufficient tool messages following tool_calls message)",
    MESSAGES: "`tool_use` ids were found without `tool_result` blocks immediately after",
    RESPONSES: "No tool output found for function call.",
}
_UNASKED = {
    CHAT: "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
    MESSAGES: "unexpected `tool_use_id` found in `tool_result` blocks",
    RESPONSES: "No tool call found for function call output.",
}
_LOOKBACK = 20


def overflow_text(wording, seen, window):
    output = seen.max_tokens or 0
    return OVERFLOWS[wording or _NATIVE_OVERFLOW[seen.provider]].format(
        window=window,
        prompt=seen.tokens,
        output=output,
        total=seen.tokens + output,
        over=window + 1,
    )


def violations(seen, reasoned, thinking):
    """`reasoned` has (model, call id) for each call that this server made after reasoning."""
    if not any(message.role != "system" for message in seen.messages):
        yield "messages: at least one message is required"
    may_be_zero = seen.provider == MESSAGES and not seen.body.get("stream")
    if seen.max_tokens is not None and seen.max_tokens < (0 if may_be_zero else 1):
        yield "Invalid max_tokens value, the valid range of max_tokens is [1, 393216]"
    if seen.body.get("tools") == []:
        yield "Invalid 'tools': empty array. Expected an array with minimum length 1."
    if sum(message.marked for message in seen.messages) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    yield from _pairing(seen)
    for message in seen.messages:
        if message.role != "assistant":
            continue
        if not (message.parts or message.calls):
            yield "Invalid assistant message: content or tool_calls must be set"
        if not all(_is_object(made.arguments) for made in message.calls):
            yield "Invalid tool call: `arguments` must be a valid JSON object"
        if seen.provider == MESSAGES or not seen.tools or seen.effort == "none":
            continue
        owed = any((seen.model, made.id) in reasoned for made in message.calls)
        if (owed and not message.reasoning) or (thinking and message.reasoning is None):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    if seen.provider == MESSAGES:
        yield from _anthropic(seen)


def _is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except ValueError:
        return False


def _pairing(seen):
    waiting = []
    for message in seen.messages:
        if message.role != "tool":
            if waiting:
                yield _UNANSWERED[seen.provider]
            waiting = [made.id for made in message.calls]
        elif message.call_id in waiting:
            waiting.remove(message.call_id)
        else:
            yield _UNASKED[seen.provider]
    if waiting:
        yield _UNANSWERED[seen.provider]


def _anthropic(seen):
    if seen.max_tokens is None:
        yield "max_tokens: Field required"
    for message in seen.body["messages"]:
        results = [block for block in message["content"] if isinstance(block, dict)]
        parts = [part for block in results for part in block.get("content") or ()]
        if any(isinstance(part, dict) and "cache_control" in part for part in parts):
            yield "cache_control may not be specified within `tool_result.content`."
    ids = [made.id for message in seen.messages for made in message.calls]
    if len(set(ids)) < len(ids):
        yield "`tool_use` ids must be unique"
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", each) for each in ids):
        yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    for index, (message, prefix) in enumerate(zip(seen.messages, _prefixes(seen), strict=False)):
        if message.role != "tool" and not all(part.strip() for part in message.parts):
            yield "messages: text content blocks must contain non-whitespace text"
        if message.signature not in (None, _sign(prefix, message.reasoning)):
            yield (
                f"messages.{index}.content.0: Invalid `signature` in `thinking` block."
                " The block is bound to a different conversation."
            )


def signature(seen, reasoning):
    """For the thinking that answers `seen`."""
    *_, whole = _prefixes(seen)
    return _sign(whole, reasoning)


def _sign(prefix, reasoning):
    return sha256(ascii((prefix, reasoning)).encode()).hexdigest()


def _prefixes(seen):
    """A digest of all before each message, and of the whole. Thinking may be removed freely."""
    digest = sha256((seen.model + seen.schemas).encode())
    for message in seen.messages:
        yield digest.hexdigest()
        digest.update(ascii((_content(message), message.parts)).encode())
    yield digest.hexdigest()


def _content(message):
    calls = tuple((made.id, made.name, made.arguments) for made in message.calls)
    return message.role, message.call_id, calls, message.images


class Cache:
    def __init__(self):
        self._stored = {}  # when each entry was last used

    def clear(self):
        """Forget everything, as a provider does when a session has been idle."""
        self._stored.clear()

    def serve(self, seen, now, ttl=None):
        """Set `seen.cached` and `seen.written`, and store what this request stores."""
        key = hash((seen.provider, seen.model, seen.effort, seen.schemas))
        tokens, blocks = count(seen.schemas), 0
        points = []
        for message in seen.messages:
            key = hash((key, _content(message), message.reasoning, *message.parts))
            tokens += message.tokens
            blocks += max(1, len(message.texts))
            points.append((key, tokens, blocks, message.marked))
        explicit = seen.provider == MESSAGES or "claude" in seen.model
        ends = [point for point in points if point[3]] if explicit else points[-1:]
        used = [end[0] for end in ends]
        if ttl is not None:
            self._stored = {key: last for key, last in self._stored.items() if now - last <= ttl}
        for key, tokens, blocks, _ in points:
            in_reach = not explicit or any(0 <= end[2] - blocks <= _LOOKBACK for end in ends)
            if in_reach and key in self._stored:
                seen.cached = tokens
                used.append(key)
        if explicit and ends:
            seen.written = ends[-1][1] - seen.cached
        self._stored.update(dict.fromkeys(used, now))
