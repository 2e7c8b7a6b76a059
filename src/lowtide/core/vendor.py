"""Content, calls and usage in any vendor's JSON, read loosely: from a log, a host or the wire."""

from typing import Any

import msgspec

from lowtide.core.events import Call
from lowtide.core.prices import Usage

Record = dict[str, Any]

_WITHIN_INPUT = ("cached_tokens", "cached_input_tokens", "prompt_cache_hit_tokens")
_WRITTEN = (
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "cache_write_tokens",
    "cacheWriteTokens",
    "cacheWrite",
)


def text_of(content: Any) -> str:
    """The text in a string, a block or a list of blocks."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content"))
    return ""


def blocks(content: Any) -> list[Record]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def call_of(call_id: Any, name: Any, arguments: Any) -> Call:
    written = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
    return Call(str(call_id), str(name), written)


def usage_of(given: Record | None) -> Usage | None:
    """Any vendor's counts. They differ in whether "input" includes what was cached."""
    if not given:
        return None
    details = given.get("prompt_tokens_details") or given.get("input_tokens_details") or {}
    plain = count_of(given, "prompt_tokens", "input_tokens", "inputTokens", "input")
    output = count_of(given, "completion_tokens", "output_tokens", "outputTokens", "output")
    written = count_of(given | details, *_WRITTEN)
    apart = count_of(given, "cache_read_input_tokens", "cacheReadTokens", "cacheRead")
    within = count_of(given | details, *_WITHIN_INPUT)
    if plain is None:
        return None
    if within is None and "prompt_tokens" not in given:
        plain += (apart or 0) + (written or 0)
    if not plain:  # what harnesses write for a request that failed
        return None
    return Usage(plain, output or 0, apart if within is None else within, written)


def cached_for_an_hour(given: Record | None) -> int:
    """The tokens that Anthropic wrote to its longer and dearer cache."""
    return count_of((given or {}).get("cache_creation") or {}, "ephemeral_1h_input_tokens") or 0


def stated_cost(given: Record | None) -> float | None:
    """The cost, if the log states one. pi writes 0 for a model whose prices it lacks."""
    cost = (given or {}).get("cost")
    cost = cost.get("total") if isinstance(cost, dict) else cost
    return float(cost) if cost and 0 < float(cost) < 1e9 else None


def count_of(given: Record, *names: str) -> int | None:
    for name in names:
        if (value := given.get(name)) is not None:
            if not 0 <= (count := int(value)) < 1 << 40:
                raise ValueError(f"{name} is no token count")
            return count
    return None
