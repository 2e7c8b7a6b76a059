"""A recorded session under other settings, offline. It estimates cost, not task success.

replay = Replay(Recording(events), settings)
replay.compare()                            # as recorded, DSH's defaults, ours, `settings`
replay.run("patched", context_settings)     # one more column
"""

from msgspec import structs

from lowtide.config.model import default_output
from lowtide.config.settings import Settings
from lowtide.context.settings import ContextSettings, Micro
from lowtide.core.errors import ContextFull, UsageError
from lowtide.core.events import Envelope, Route
from lowtide.core.prices import Prices, Usage
from lowtide.insight.pricing import route_of
from lowtide.insight.replay.comparison import Comparison, Name, Outcome
from lowtide.insight.replay.player import Player, Setup
from lowtide.insight.replay.recording import Recording

__all__ = ["Comparison", "Outcome", "Recording", "Replay"]

DSH = ContextSettings(planner=None)
# About what our own system prompt and tools take, in place of another harness's.
_OUR_ENVELOPE = Envelope("", [], system_tokens=300, tool_tokens=1_000)


class Replay:
    """On `model`, else on the recorded model if enough is known of it, else on the default."""

    def __init__(self, recording: Recording, settings: Settings, model: str | None = None) -> None:
        report, route = recording.report, recording.route
        if not report.steps:
            raise UsageError("That session has no model reply, so there is nothing to replay.")
        chosen = settings.find(model).model
        ours = report.harness == "lowtide"
        if model is None and route and route.model and route.window and (ours or route.prices):
            self.settings = settings.context(
                structs.replace(chosen, id=route.model, name=route.model)
            )
            same = True
        else:
            same = bool(route and route.model in (chosen.id, chosen.name))
            window = route.window if route and same else None
            route, self.settings = _route(settings, chosen.id, window), settings.context(chosen)
        route = structs.replace(
            route, max_output=route.max_output or default_output(route.window or 0)
        )
        envelope = recording.envelope if ours and recording.envelope else _OUR_ENVELOPE
        writer = self.settings.compaction and self.settings.compaction.summarization_model
        self._writer = _route(settings, writer) if writer and writer != route.model else None
        self._recording, self._setup = recording, Setup(route, envelope, same)

    def compare(self, *, patched: bool = False) -> Comparison:
        """The user's settings get a column if `patched`, or if they are not the defaults."""
        report, route = self._recording.report, self._setup.route
        ours = self.run("lowtide", ContextSettings())
        outcomes = [self._as_recorded(), self.run("dsh", DSH), ours]
        if self.settings not in (ContextSettings(), ContextSettings(micro=Micro())):
            outcomes.append(self.run("patched", self.settings))
        elif patched:
            outcomes.append(structs.replace(ours, name="patched"))
        alike = self._setup.recorded and report.harness == "lowtide"
        about = (report.id, report.harness, route.model, route.window, route.prices)
        return Comparison(*about, outcomes, alike)

    def run(self, name: Name, settings: ContextSettings) -> Outcome:
        separate = settings.compaction and settings.compaction.summarization_model
        setup = structs.replace(self._setup, writer=self._writer if separate else None)
        player, error = Player(self._recording, setup, settings), None
        try:
            player.play()
        except ContextFull as full:
            error = str(full)
        t = player.journal.view.totals
        return Outcome(
            *(name, t.cost, player.steps, t.input, t.cache_read, t.output),
            *(player.peak, player.compactions, player.rereads, error),
        )

    def _as_recorded(self) -> Outcome:
        """The recorded tokens, at the prices of the replay."""
        recording, prices = self._recording, self._setup.route.prices
        t = recording.report.totals
        cost = t.cost if self._setup.recorded else None
        if prices and recording.requests and (cost is None or prices != recording.report.prices):
            cost = sum(_repriced(usage, prices) for usage in recording.requests)
        # A message list has no way to say that it was compacted.
        compactions = None if recording.report.harness == "messages" else t.compactions
        return Outcome(
            *("recorded", cost, t.steps, t.input_tokens, t.cache_read_tokens, t.output_tokens),
            *(t.peak_context, compactions),
        )


def _route(settings: Settings, model_id: str, window: int | None = None) -> Route:
    listed = settings.find(model_id)
    route = route_of(model_id, listed.model.config)
    if not (window := route.window or window):
        raise UsageError(f"{listed.where}: a replay asks no server, so state its contextWindow.")
    return structs.replace(
        route, window=window, max_output=route.max_output or default_output(window)
    )


def _repriced(usage: Usage, prices: Prices) -> float:
    if usage.cache_write is None and usage.cache_read is not None:
        usage = structs.replace(usage, cache_write=usage.input - usage.cache_read)
    return prices.cost(usage)
