"""What a refusal teaches about a route, so that it does not recur at every step."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from lowtide.config.traits import Traits

_ENOUGH_OUTPUT = 16


def mended(traits: Traits, refusal: str) -> Iterator[Traits]:
    """`traits` without each thing of ours that `refusal` may object to, the likeliest first."""
    said = refusal.lower()
    unnamed = {
        "keep_reasoning": _unnamed(traits.keep_reasoning, said),
        "thinking_off": traits.thinking_off and _unnamed(traits.thinking_off, said),
    }
    cures: tuple[tuple[str, dict[str, Any]], ...] = (
        (r"cache_control", {"cache_marks": False}),
        (r"prompt_cache_(options|breakpoint)|prewarm", {"cache_options": False}),
        (r"prompt_cache_key|session_id", {"session_field": None}),
        (r"max_tokens.*use .?max_completion_tokens", {"output_field": "max_completion_tokens"}),
        (r"max_(output_|completion_)?tokens", {"least_output": _ENOUGH_OUTPUT}),
        (r"signature.{1,20}thinking", {"binds_thinking": True}),
        # A gateway has DeepSeek, or a model with the same rule, under another name.
        (r"reasoning_content", {"wants_reasoning": True}),
        (
            r"(thinking|reasoning|effort).*\b(disabled?|none)\b|value: .none",
            {"always_thinks": True},
        ),
        (r"", unnamed),
        (r"enable_thinking|chat_template_kwargs", {"thinking_off": None}),
    )
    for wording, cure in cures:
        if re.search(wording, said) and (cured := structs.replace(traits, **cure)) != traits:
            yield cured


def plain(traits: Traits) -> Traits:
    """`traits` without the fields that a strict server may refuse and not name."""
    return structs.replace(traits, cache_marks=False, keep_reasoning={})


def voids_thinking(refusal: str) -> bool:
    return bool(re.search(r"signature.{1,20}thinking", refusal))


def _unnamed(fields: dict[str, Any], said: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not _names(said, name)}


def _names(said: str, field: str) -> bool:
    """Whether the field is what was refused. `thinking` is an everyday word too."""
    refused = r"unknown|unrecogni[sz]ed|unexpected|unsupported|not support|not permitted|invalid"
    return bool(re.search(rf"\b{field}\b(?!.? (block|mode))", said) and re.search(refused, said))
