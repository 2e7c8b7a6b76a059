"""What a server tells of its models: their names, windows and prices."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from lowtide.config.document import MALFORMED
from lowtide.config.model import ModelConfig
from lowtide.core.errors import ModelError
from lowtide.core.prices import Prices
from lowtide.core.text import clean
from lowtide.models.transport import Transport
from lowtide.models.wire import MOST_TOKENS, decode, joined

_SECONDS = 3
_WINDOW = (
    "context_window",  # DeepSeek
    "max_model_len",  # vLLM, SGLang
    "context_length",  # OpenRouter, Ollama, Moonshot
    "max_input_tokens",  # Anthropic, LiteLLM
    "loaded_context_length",  # LM Studio
    "meta.n_ctx",  # llama.cpp; `n_ctx_train` is what the model could hold, not what it does
    "default_generation_settings.n_ctx",
)
_OUTPUT = ("max_output_tokens", "max_tokens", "top_provider.max_completion_tokens")
_VISION = ("supports_vision", "supports_image_in", "modalities.vision")
# USD a token, as OpenRouter and LiteLLM name it.
_PRICES = {
    "input": ("pricing.prompt", "input_cost_per_token"),
    "output": ("pricing.completion", "output_cost_per_token"),
    "cache_read": ("pricing.input_cache_read", "cache_read_input_token_cost"),
    "cache_write": ("pricing.input_cache_write", "cache_creation_input_token_cost"),
}
_SELF_HOSTED = ("llamacpp", "vllm", "sglang", "library", "organization_owner")


class Told(Struct):
    config: ModelConfig
    self_hosted: bool = False  # so no list of prices or windows applies
    loads_on_demand: bool = False  # so it tells the window only after a request


class ModelList:
    """`endpoint` is the path that requests go to; the list of models lies beside it."""

    def __init__(self, transport: Transport, endpoint: str) -> None:
        self._transport, self._endpoint = transport, endpoint
        self._api = endpoint.rpartition("/")[0].removesuffix("/chat")

    async def names(self) -> list[str]:
        try:
            entries = _entries(await self._get(f"{self._api}/models")) or []
            return [clean(_name(entry)) for entry in entries]
        except MALFORMED:
            raise ModelError("its list of models is malformed", "server") from None

    async def about(self, name: str, *, needs_window: bool = True) -> Told:
        """Whatever the server tells within a few seconds."""
        api, root = self._api, self._api.removesuffix("/v1")
        on_demand = [f"{root}/api/ps", f"{root}/api/v0/models"]  # Ollama, LM Studio
        with_prices = [f"{api}/models", f"{api}/model/info"]
        if self._endpoint.endswith("/messages"):  # Anthropic's list is paged, and has no aliases
            with_prices.insert(0, f"{api}/models/{quote(name, safe='')}")
        told = Told(ModelConfig())
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS):
                for path in [*with_prices, *on_demand, f"{root}/props"]:
                    sized = told.config.context_window or not needs_window
                    priced = told.config.prices or told.self_hosted
                    if sized and (priced or path not in with_prices):
                        break
                    try:
                        answer = await self._get(path)
                        _note(told, _entry(answer, name) or {})
                    except ModelError as error:
                        if error.fault in ("network", "auth"):
                            break
                        continue
                    except MALFORMED:
                        continue
                    if path in on_demand and _entries(answer) is not None:
                        told.self_hosted = told.loads_on_demand = True
        return told

    async def _get(self, path: str) -> Any:
        # OpenRouter's list is over a megabyte.
        stream = self._transport.stream(path, headers={"accept-encoding": "gzip"})
        async with aclosing(stream) as chunks:
            return decode(await joined(chunks))


def _entries(answer: Any) -> Any:
    return answer.get("data", answer.get("models"))


def _name(entry: Any) -> str:
    name: str = entry.get("id") or entry.get("name") or entry["model_name"]
    return name.removeprefix("models/")  # as Gemini lists them


def _entry(answer: Any, name: str) -> Any:
    if (entries := _entries(answer)) is None:
        return answer
    for entry in entries:
        # llama.cpp serves its one model under any name.
        anonymous = len(entries) == 1 and entry.get("owned_by") == "llamacpp"
        if anonymous or _name(entry) in (name, f"{name}:latest"):
            return entry.get("model_info", entry)
    return None


def _note(told: Told, entry: Any) -> None:
    config = told.config
    told.self_hosted = told.self_hosted or entry.get("owned_by") in _SELF_HOSTED
    config.context_window = config.context_window or _count(entry, _WINDOW)
    config.max_output_tokens = config.max_output_tokens or _count(entry, _OUTPUT)
    config.prices = config.prices or _prices(entry)
    modalities = _at(entry, "architecture.input_modalities") or ()
    sees = any(_at(entry, path) is True for path in _VISION)
    if sees or "image" in modalities or entry.get("type") == "vlm":
        config.images = True


def _count(entry: Any, paths: tuple[str, ...]) -> int | None:
    values = (_at(entry, path) for path in paths)
    return next((each for each in values if type(each) is int and 0 < each < MOST_TOKENS), None)


def _prices(entry: Any) -> Prices | None:
    found: dict[str, Any] = {}
    for kind, paths in _PRICES.items():
        for value in (_at(entry, path) for path in paths):
            # OpenRouter writes -1 for "it depends", and LiteLLM 0 for "unknown".
            if value and 0 <= float(value) < 1:
                found[kind] = round(float(value) * 1e6, 9)
    return Prices(**found) if found.keys() >= {"input", "output"} else None


def _at(entry: Any, path: str) -> Any:
    for key in path.split("."):
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry
