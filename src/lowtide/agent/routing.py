"""Connecting an engine to the models that the settings name."""

from lowtide.config.document import suggest
from lowtide.config.model import Model
from lowtide.context.budget import budget_for
from lowtide.context.engine import Engine
from lowtide.context.extension import Summarizer
from lowtide.context.settings import Compaction, ContextSettings
from lowtide.context.summary import Writer
from lowtide.core.errors import UsageError
from lowtide.core.events import Route
from lowtide.core.request import Provider
from lowtide.models import lookup
from lowtide.plugins import Host


class Router:
    """Holds one connection for each model that has been used."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._providers: dict[str, Provider] = {}

    def provider(self, model: Model) -> Provider:
        if model.id not in self._providers:
            self._providers[model.id] = self._host.providers[model.provider](model)
        return self._providers[model.id]

    async def looked_up(self, model: Model) -> Model:
        """With the window, prices and senses that only its server or a price list can tell."""
        return await lookup.looked_up(model, self.provider(model), self._host.settings.home)

    async def engine(self, model: Model) -> Engine:
        """For a model that has been looked up."""
        host, config = self._host, model.config
        window, output = _limits(model)
        host.settings.budget(model, window)  # refuses impossible settings, naming their file
        settings = host.settings.context(model)
        writer = await self._writer(model, settings.compaction or Compaction())
        route = Route(model.id, window, output, None, config.prices, config.cache_ttl_seconds)
        engine = Engine(host.session, settings, route, writer, host.policies)
        engine.compactor.before = lambda fold: host.fire("before_compaction", fold)
        engine.compactor.after = lambda checkpoint: host.fire("after_compaction", checkpoint)
        return engine

    async def aclose(self) -> None:
        for provider in self._providers.values():
            await provider.aclose()

    async def _writer(self, model: Model, compaction: Compaction) -> Writer | Summarizer:
        host, name = self._host, compaction.summarizer
        if name in host.summarizers:
            return host.summarizers[name]
        if name not in ("model", "none"):
            advice = suggest(name, ["model", "none", *host.summarizers])
            where = host.settings.where("compaction-basic")
            raise UsageError(f"{where}: summarizer: there is no `{name}`. {advice}")
        budget = None
        if compaction.summarization_model not in (None, model.id):
            model = await self.looked_up(host.settings.model(compaction.summarization_model))
            budget = budget_for(*_limits(model), ContextSettings())
        return Writer(model.id, self.provider(model).complete, model.config.prices, budget)


def _limits(model: Model) -> tuple[int, int]:
    """Of a model that has been looked up."""
    window, output = model.config.context_window, model.config.max_output_tokens
    assert window and output
    return window, output
