"""Connecting an engine to the models that the settings name."""

from contextlib import suppress

from msgspec import structs

from lowtide.agent.fold_hooks import AgentFoldHooks
from lowtide.agent.metering import Metered
from lowtide.config.errors import suggest
from lowtide.config.model import Model
from lowtide.context.budget import budget_for
from lowtide.context.compaction.compactor import Compactor
from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.extension import Summarizer
from lowtide.context.settings import Compaction, ContextSettings
from lowtide.core.errors import StorageError, UsageError
from lowtide.core.events import Route
from lowtide.core.request import Provider
from lowtide.models import lookup
from lowtide.plugins import Host
from lowtide.plugins.host import require_prices

EFFORT = "effort"  # the key of the state that holds /effort's choice for each model

_SUMMARY_GRACE = 2.0  # seconds that closing waits for a summary which is paid for already


class Router:
    """Holds one connection for each model that has been used."""

    def __init__(self, host: Host, *, needs_prices: bool) -> None:
        self._host, self._needs_prices = host, needs_prices
        self._providers: list[tuple[Model, Provider]] = []
        self._compactor: Compactor | None = None

    def provider(self, model: Model) -> Provider:
        for used, provider in self._providers:
            if used is model or used == model:
                return provider
        provider = self._host.providers[model.provider](model)
        if model.config.prices:
            provider = Metered(provider, model.config.prices, self._host)
        self._providers.append((model, provider))
        return provider

    async def route(self, model: Model) -> None:
        """Give the host `model`, at the effort chosen for it in this session, and its engine."""
        if effort := (self._host.state(EFFORT) or {}).get(model.id):
            config = structs.replace(model.config, reasoning_effort=effort)
            model = structs.replace(model, config=config)
        model = await self._looked_up(model)
        if self._needs_prices:
            require_prices(model, "--max-cost")
        self._host.engine, self._host.model = await self._engine(model), model

    async def _looked_up(self, model: Model) -> Model:
        """With the window, prices and senses that only its server or a price list can tell."""
        return await lookup.looked_up(model, self.provider(model), self._host.settings.home)

    async def _engine(self, model: Model) -> Engine:
        host, config = self._host, model.config
        window, output = _limits(model)
        host.settings.budget(model, window)  # refuses impossible settings, naming their file
        settings = host.settings.context(model)
        author = await self._author(model, settings.compaction or Compaction())
        route = Route(
            model.id,
            window=window,
            max_output=output,
            prices=config.prices,
            cache_ttl=config.cache_ttl_seconds,
            effort=config.reasoning_effort,
        )
        engine = Engine(
            host.session, settings, route, author, hooks=AgentFoldHooks(host), background=True
        )
        if self._compactor:
            engine.compactor.take_over(self._compactor)
        self._compactor = engine.compactor
        return engine

    async def aclose(self) -> None:
        if self._compactor:
            with suppress(StorageError):  # on a full disk it is lost, and asked for again
                await self._compactor.settle(_SUMMARY_GRACE)
        for _, provider in self._providers:
            await provider.aclose()

    async def _author(self, model: Model, compaction: Compaction) -> SummaryModel | Summarizer:
        host, name = self._host, compaction.summarizer
        if name in host.summarizers:
            return host.summarizers[name]
        if name not in ("model", "none"):
            advice = suggest(name, ["model", "none", *host.summarizers])
            where = host.settings.where("compaction-basic")
            raise UsageError(f"{where}: summarizer: there is no `{name}`. {advice}")
        budget = None
        if compaction.summarization_model not in (None, model.id):
            model = await self._looked_up(host.settings.model(compaction.summarization_model))
            budget = budget_for(*_limits(model), ContextSettings())
        return SummaryModel(model.id, self.provider(model).complete, model.config.prices, budget)


def _limits(model: Model) -> tuple[int, int]:
    """Of a model that has been looked up."""
    window, output = model.config.context_window, model.config.max_output_tokens
    assert window and output
    return window, output
