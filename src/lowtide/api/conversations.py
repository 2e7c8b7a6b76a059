"""One framework agent serves many conversations, and each needs its own context."""

from collections.abc import Hashable
from threading import Lock
from typing import Any, TypedDict, Unpack

from lowtide.api.context import Context, Summarize
from lowtide.context.settings import ContextSettings
from lowtide.core.live import Emit
from lowtide.core.prices import Prices
from lowtide.mirror.styles import Style

_KEPT = 256  # an older one is made again from its history, at the price of one summary


class ContextOptions(TypedDict, total=False):
    prices: Prices
    cache_ttl: float
    settings: ContextSettings
    on_event: Emit


class Conversations:
    def __init__(
        self, style: Style, window: int, max_output: int | None, **options: Unpack[ContextOptions]
    ) -> None:
        self._arguments: dict[str, Any] = {"window": window, "max_output": max_output, **options}
        self._style, self._lock = style, Lock()
        self._contexts: dict[Hashable, Context] = {}
        self._new(None)  # so that impossible settings are refused now

    def for_step(self, key: Hashable, system: str, tools: list[Any], writer: Summarize) -> Context:
        with self._lock:
            held = self._contexts.pop(key, None)
            context = self._contexts[key] = held or self._new(writer)
            if len(self._contexts) > _KEPT:
                del self._contexts[next(iter(self._contexts))]
        context.system, context.tools, context.summarize = system, tools, writer
        return context

    def __getitem__(self, key: Hashable) -> Context:
        return self._contexts.get(key) or self._new(None)

    def _new(self, writer: Summarize | None) -> Context:
        return Context(style=self._style, summarize=writer, **self._arguments)
