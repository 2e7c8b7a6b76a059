"""A recorded session under other settings, offline. It estimates cost, not task success.

replay = Replay(Recording(events), settings)
replay.compare()                            # as recorded, DSH's defaults, ours, `settings`
replay.run("patched", context_settings)     # one more column
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from lowtide.config.model import default_output
from lowtide.config.settings import Settings
from lowtide.context.settings import ContextSettings, Micro
from lowtide.core.errors import ContextFull, UsageError
from lowtide.core.events import Attempt, Envelope, Reply, Route
from lowtide.core.prices import Prices, Usage
from lowtide.insight.pricing import route_of
from lowtide.insight.replay.comparison import Comparison, Estimate, Name
from lowtide.insight.replay.player import Player
from lowtide.insight.replay.recording import Recording
from lowtide.insight.replay.standin import ReplaySetup
from lowtide.insight.report import GATEWAY, Totals, plus

__all__ = ["Comparison", "Estimate", "Recording", "Replay"]

DSH = ContextSettings(planner=None)
# About what our own system prompt and tools take, in place of another harness's.
_OUR_ENVELOPE = Envelope("", [], system_tokens=300, tool_tokens=1_000)


class Replay:
    """On `model`, else on the recorded model if enough is known of it, else on the default.

    With `own_envelope`, another harness keeps its system prompt and tools, as behind the gateway.
    """

    def __init__(
        self,
        recording: Recording,
        settings: Settings,
        model: str | None = None,
        *,
        own_envelope: bool = False,
    ) -> None:
        report, route = recording.report, recording.route
        if not report.steps:
            problem = "That session has no model reply, so there is nothing to replay."
            raise UsageError(problem, code="nothing-to-replay")
        chosen = settings.find(model).model
        ours = report.harness == "lowtide"
        if model is None and route and route.model and route.window and (ours or route.prices):
            chosen, same = structs.replace(chosen, id=route.model, name=route.model), True
        else:
            same = bool(route and route.model in (chosen.id, chosen.name))
            route = _route(settings, chosen.id, route.window if route and same else None)
        self.settings = settings.context(chosen)
        route = structs.replace(
            route, max_output=route.max_output or default_output(route.window or 0)
        )
        envelope = recording.envelope if ours or own_envelope else None
        if envelope and not ours and not report.harness.startswith(GATEWAY):
            # An importer has sized it in the provider's tokens.
            size = round(envelope.tokens / recording.scale)
            envelope = structs.replace(envelope, system_tokens=size, tool_tokens=0)
        other = self.settings.compaction and self.settings.compaction.summarization_model
        self._summary_route = _route(settings, other) if other and other != route.model else None
        self._recording = recording
        self._setup = ReplaySetup(route=route, envelope=envelope or _OUR_ENVELOPE, recorded=same)
        self._beside = self._billed(recording.beside)

    def compare(self, *, patched: bool = False) -> Comparison:
        """The user's settings get a column if `patched`, or if they are not the defaults."""
        report, route = self._recording.report, self._setup.route
        ours = self._itemised("lowtide", ContextSettings())
        estimates = [self._as_recorded(), self._itemised("dsh", DSH), ours]
        if self.settings not in (ContextSettings(), ContextSettings(micro=Micro())):
            estimates.append(self._itemised("patched", self.settings))
        elif patched:
            estimates.append(structs.replace(ours, name="patched"))
        return Comparison(
            id=report.id,
            harness=report.harness,
            model=route.model,
            window=route.window,
            prices=route.prices,
            outcomes=estimates,
            like_for_like=self._setup.recorded and report.harness == "lowtide",
            beside_cost=self._beside.cost,
        )

    def run(self, name: Name, settings: ContextSettings, *, pauses: bool = True) -> Estimate:
        """Without `pauses`, the cache never expires."""
        setup = self._setup
        if settings.compaction and settings.compaction.summarization_model:
            setup = structs.replace(setup, summary_route=self._summary_route)
        if not pauses:
            setup = structs.replace(setup, route=structs.replace(setup.route, cache_ttl=None))
        player, error = Player(self._recording, setup, settings), None
        try:
            with ThreadPoolExecutor(1) as thread:  # the caller's may have an event loop already
                thread.submit(asyncio.run, player.play()).result()
        except ContextFull as full:
            error = str(full)
        totals, beside = player.journal.view.totals, self._beside
        return Estimate(
            name=name,
            cost=None if totals.cost is None else totals.cost + (beside.cost or 0),
            steps=player.model.steps,
            input_tokens=plus(totals.input, beside.input_tokens),
            cache_read_tokens=plus(totals.cache_read, beside.cache_read_tokens),
            output_tokens=plus(totals.output, beside.output_tokens),
            peak_context=player.model.peak,
            compactions=player.compactions,
            rereads=player.rereads,
            error=error,
            renewals=len(player.renewals),
            renewal_cost=sum(renewal.cost or 0 for renewal in player.renewals),
        )

    def saving(self) -> float | None:
        """What the settings would have saved on the recorded bill, erring low.

        It is their gain over a replay with DSH's defaults, so they get no credit for misses that
        the provider caused. Where that replay is dearer than the record, the other harness had
        made that much of the gain already, by compactions of its own.
        """
        recorded, paid = self._as_recorded().cost, self._recording.report.totals.cost
        plain, ours = self.run("dsh", DSH), self.run("patched", self.settings)
        if ours.error or plain.error or not (recorded and paid and plain.cost and ours.cost):
            return None
        gain = plain.cost - ours.cost
        if gain > 0:
            gain = max(0.0, gain - max(0.0, plain.cost - recorded))
        return gain * paid / recorded

    def _itemised(self, name: Name, settings: ContextSettings) -> Estimate:
        """With the two other bills, each from a run of its own wherever it can differ."""
        estimate, ttl = self.run(name, settings), self._setup.route.cache_ttl
        estimate.cost_without_renewals = estimate.cost_without_pauses = estimate.cost
        if not ttl or not (estimate.renewals or self._recording.longest_pause > ttl):
            return estimate
        estimate.cost_without_pauses = self.run(name, settings, pauses=False).cost
        if settings.planner:
            planner = structs.replace(settings.planner, keep_warm_seconds=0)
            unrenewed = self.run(name, structs.replace(settings, planner=planner))
            estimate.cost_without_renewals = unrenewed.cost
        return estimate

    def _as_recorded(self) -> Estimate:
        report = self._recording.report
        totals, cost = report.totals, self._billed(self._recording.requests).cost
        return Estimate(
            name="recorded",
            cost=None if cost is None else cost + (self._beside.cost or 0),
            steps=totals.steps,
            input_tokens=totals.input_tokens,
            cache_read_tokens=totals.cache_read_tokens,
            output_tokens=totals.output_tokens,
            peak_context=totals.peak_context,
            # A message list has no way to say that it was compacted.
            compactions=None if report.harness == "messages" else totals.compactions,
            renewals=totals.renewals,
            renewal_cost=sum(share.amount for share in report.money if share.kind == "renewals"),
        )

    def _billed(self, requests: Iterable[Reply | Attempt]) -> Totals:
        """Recorded requests, at the replay's prices wherever it stands in for their model."""
        totals, route = Totals(), self._setup.route
        unchanged = self._setup.recorded and route.prices == self._recording.report.prices
        for request in requests:
            own = unchanged and (isinstance(request, Attempt) or request.model == route.model)
            cost = request.cost if own else None
            if cost is None and request.usage and route.prices:
                cost = _repriced(request.usage, route.prices)
            totals.pay(request.usage, cost)
        return totals


def _route(settings: Settings, model_id: str, window: int | None = None) -> Route:
    listed = settings.find(model_id)
    route = route_of(model_id, settings.priced(model_id).config)
    if not (window := route.window or window):
        raise UsageError(
            f"{listed.where}: a replay asks no server, so state its contextWindow.",
            code="replay-needs-window",
        )
    return structs.replace(
        route, window=window, max_output=route.max_output or default_output(window)
    )


def _repriced(usage: Usage, prices: Prices) -> float:
    if usage.cache_write is None and usage.cache_read is not None:
        usage = structs.replace(usage, cache_write=usage.input - usage.cache_read)
    return prices.cost(usage)
