"""What a gateway has done since it started, in Prometheus's terms. No label is a client's text."""

from typing import Literal

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from lowtide.core.events import Attempt, Checkpoint, Logged, Reply

Handling = Literal["rewritten", "unchanged", "observed", "passed", "failed_open", "refused"]
Cause = Literal["not_understood", "unknown_model", "store", "engine", "rewrite_refused"]
Ending = Literal["whole", "error", "unreachable", "broken", "abandoned"]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, what: str, *labels: str) -> Counter:
            return Counter(f"lowtide_{name}", what, labels, registry=registry)

        self._requests = counter("requests", "Requests, by what was done to them.", "handling")
        self._failures = counter("failed_open", "Requests that went unchanged by a fault.", "cause")
        self._responses = counter("responses", "Responses, as the client got them.", "ending")
        self._tokens = counter("tokens", "Tokens that the upstream reported.", "kind")
        self._cost = counter("cost_usd", "What the requests cost.", "purpose")
        self.unlogged = counter("unlogged", "Replies and summaries that could not be logged.")
        self._folds = counter("folds", "Checkpoints committed.")
        self._spared = counter("spared_tokens", "Prompt tokens that were not sent.")
        self.open = Gauge("lowtide_open_requests", "Requests being served.", registry=registry)
        self.held = Gauge("lowtide_conversations", "Conversations in memory.", registry=registry)
        self.delay = Histogram(
            "lowtide_delay_seconds",
            "From a request's last byte until it is ready to send on.",
            buckets=_SECONDS,
            registry=registry,
        )

    def request(self, handling: Handling) -> None:
        self._requests.labels(handling).inc()

    def failed_open(self, cause: Cause) -> None:
        self._failures.labels(cause).inc()

    def response(self, ending: Ending) -> None:
        self._responses.labels(ending).inc()

    def logged(self, event: Logged) -> None:
        if isinstance(event, Checkpoint):
            self._folds.inc()
        if not isinstance(event, Reply | Attempt) or not (usage := event.usage):
            return
        self._cost.labels("step" if isinstance(event, Reply) else event.purpose).inc(
            event.cost or 0
        )
        self._tokens.labels("input").inc(usage.input)
        self._tokens.labels("cache_read").inc(usage.cache_read or 0)
        self._tokens.labels("output").inc(usage.output)
        if isinstance(event, Reply) and event.unshortened:
            self._spared.inc(max(0, event.unshortened - usage.input))

    def page(self) -> bytes:
        return generate_latest(self._registry)
