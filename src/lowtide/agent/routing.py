"""Connecting an engine to the models that the settings name."""

from lowtide.config.document import suggest
from lowtide.config.model import Model, default_output
from lowtide.context.budget import budget_for
from lowtide.context.engine import Engine
from lowtide.context.extension import Summarizer
from lowtide.context.settings import Compaction, ContextSettings
from lowtide.context.summary import Writer
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Route
from lowtide.core.request import Provider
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

    async def engine(self, model: Model) -> Engine:
        host, config = self._host, model.config
        window, output = await self._limits(model)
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
            model = host.settings.model(compaction.summarization_model)
            budget = budget_for(*await self._limits(model), ContextSettings())
        return Writer(model.id, self.provider(model).complete, model.config.prices, budget)

    async def _limits(self, model: Model) -> tuple[int, int]:
        window, told = model.config.context_window, None
        if window is None:
            if (limits := await self.provider(model).limits()) is None:
                raise LowtideError(
                    f"{model.base_url} did not tell the window of {model.name}. Check that the "
                    f"server is up and the key is right, or set contextWindow for {model.id}."
                )
            window, told = limits
        usual = default_output(window)
        return window, model.config.max_output_tokens or min(told or usual, usual)
