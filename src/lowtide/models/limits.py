"""Asking a server how much its model holds."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

from lowtide.core.errors import ModelError
from lowtide.models.transport import Transport
from lowtide.models.wire import decode, joined

_SECONDS = 3
_WINDOW = (
    "context_window",  # DeepSeek
    "max_model_len",  # vLLM, SGLang
    "context_length",  # OpenRouter, Ollama
    "max_input_tokens",  # Anthropic
    "meta.n_ctx",  # llama.cpp; `n_ctx_train` is what the model could hold, not what it does
    "default_generation_settings.n_ctx",
)
_OUTPUT = ("max_output_tokens", "max_tokens", "top_provider.max_completion_tokens")


async def ask_limits(
    transport: Transport, endpoint: str, name: str
) -> tuple[int, int | None] | None:
    """`endpoint` is the path that requests go to; the list of models lies beside it."""
    api = endpoint.rpartition("/")[0].removesuffix("/chat")
    root = api.removesuffix("/v1")
    paths = [f"{api}/models", f"{root}/api/ps", f"{root}/props"]
    if endpoint.endswith("/messages"):  # Anthropic's list is paged, and has no aliases
        paths.insert(0, f"{api}/models/{quote(name, safe='')}")
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            for path in paths:
                try:
                    entry = _entry(await _get(transport, path), name)
                except ModelError as error:
                    if error.fault in ("network", "auth"):
                        return None
                    continue
                except (ValueError, TypeError, AttributeError, RecursionError):
                    continue
                if window := _first(entry, _WINDOW):
                    return window, _first(entry, _OUTPUT)
    return None


async def _get(transport: Transport, path: str) -> Any:
    async with aclosing(transport.stream(path)) as chunks:
        return decode(await joined(chunks))


def _entry(answer: Any, name: str) -> Any:
    entries = answer.get("data", answer.get("models"))
    if entries is None:
        return answer
    for entry in entries:
        # llama.cpp serves its one model under any name.
        anonymous = len(entries) == 1 and entry.get("owned_by") == "llamacpp"
        if anonymous or entry.get("id", entry.get("name")) in (name, f"{name}:latest"):
            return entry
    return None


def _first(entry: Any, paths: tuple[str, ...]) -> int | None:
    for path in paths:
        value = entry
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, int) and value > 0:
            return value
    return None
