"""A client's request to a model, understood: whose it is, and what may be done with it."""

import asyncio
from hashlib import sha256
from typing import Literal

from msgspec import Struct, structs

from lowtide.config.catalog import HOUR, hour_long
from lowtide.config.model import Model, default_output
from lowtide.config.settings import Settings
from lowtide.config.traits import Traits, traits_of
from lowtide.context.settings import ContextSettings
from lowtide.core.errors import UsageError
from lowtide.core.events import Route
from lowtide.core.redactor import Redactor
from lowtide.gateway import clients
from lowtide.gateway.clients import Client, Headers
from lowtide.gateway.formats import Body, Format
from lowtide.gateway.stores.base import PREFIX
from lowtide.gateway.upstream import Outgoing, unpacked
from lowtide.mirror.mirror import Frame, History

Observed = Literal["asked", "subscription", "safeguards"]

_NOTHING = ContextSettings(spill=None, pruner=None, compaction=None, planner=None)
_MOST_MODELS = 1_000
_SHORTEST_KEY = 12  # a local server's made-up key may be an ordinary word


class UnknownModel(Exception):
    pass


class Terms(Struct, frozen=True):
    """All that logging a request takes. It is small, and outlives the request's body."""

    harness: str
    route: Route
    settings: ContextSettings
    redactor: Redactor
    observed: Observed | None
    subagent: bool


class Asked(Struct, frozen=True):
    outgoing: Outgoing
    body: Body
    history: History
    frame: Frame
    client: Client
    terms: Terms
    traits: Traits
    name: str  # of its conversation
    parent: str | None  # a subagent's; it may have been given that one's history
    aside: bool


class Reading:
    def __init__(self, settings: Settings, *, observe: bool) -> None:
        self._settings, self._observe = settings, observe
        self._models: dict[str, Model | None] = {}

    async def __call__(self, format: Format, outgoing: Outgoing, headers: Headers) -> Asked:
        """Raises `UnknownModel`, `TooLarge`, or whatever a malformed request leads to."""
        body = Body(format, unpacked(outgoing.body, headers.get("content-encoding", "").lower()))
        client, frame = clients.client_of(headers), body.frame()
        model = await self._model(body.model)
        traits = traits_of(body.model, outgoing.url, format.provider)
        bound = traits.binds_thinking and not traits.keep_reasoning
        history = History(body.messages, body.prints(), format.style(client.voice, bound=bound))
        credentials = clients.credentials(headers, outgoing.url)
        observed = self._observed(body, headers, credentials)
        settings = _NOTHING if observed else self._settings.context(model)
        if not frame.recall:  # what is spilled could not be fetched
            settings = structs.replace(settings, spill=None)
        terms = Terms(
            harness=f"gateway/{client.name}",
            route=_route(model, body),
            settings=settings,
            redactor=Redactor(key for key in credentials if len(key) >= _SHORTEST_KEY),
            observed=observed,
            subagent=bool(headers.get(client.subagent)),
        )
        ids = [headers.get(header, "") for header in client.ids] or _opening(history)
        # A request that goes unchanged is logged apart: the model saw another context.
        caller = (*credentials, format.provider, "observed" if observed else "shaped", client.name)
        parent_ids = [headers.get(header, "") for header in client.parent_ids]
        cap = body.cap()
        return Asked(
            outgoing=outgoing,
            body=body,
            history=history,
            frame=frame,
            client=client,
            terms=terms,
            traits=traits,
            name=name_of(*caller, *ids),
            parent=name_of(*caller, *parent_ids) if terms.subagent and parent_ids else None,
            aside=(
                clients.is_declared_aside(headers)
                or (client.known and not frame.tools)
                or (cap is not None and cap <= 1)  # it only renews the cache
            ),
        )

    def _observed(self, body: Body, headers: Headers, credentials: list[str]) -> Observed | None:
        if self._observe:
            return "asked"
        if clients.is_subscription(headers, credentials):
            return "subscription"
        return "safeguards" if body.get("safeguards") is not None else None

    async def _model(self, name: str) -> Model:
        """Each look-up in the price list leaves a file, so only so many names are looked up."""
        if name not in self._models and len(self._models) < _MOST_MODELS:
            self._models[name] = await asyncio.to_thread(self._find, name)
        model = self._models.get(name) or self._listed(name)
        if model is None or not model.config.context_window:
            raise UnknownModel(name)
        return model

    def _find(self, name: str) -> Model | None:
        listed = self._listed(name)
        try:
            return self._settings.priced(listed.id if listed else name)
        except UsageError:
            return None

    def _listed(self, name: str) -> Model | None:
        listed = (each.model for each in self._settings.listed.values())
        return next((model for model in listed if model.name == name), None)


def name_of(*parts: str) -> str:
    """The credential is among the parts, so no other caller can come to the same name."""
    return PREFIX + sha256(ascii(parts).encode()).hexdigest()[:32]


def _opening(history: History) -> list[str]:
    """The person's first words. A system prompt is the same for many, and changes with the date."""
    pieces = (piece for at in range(len(history.messages)) for piece in history.read(at))
    return [next((piece.text for piece in pieces if piece.kind == "user"), "")]


def _route(model: Model, body: Body) -> Route:
    config = model.config
    window, prices, ttl = config.context_window or 0, config.prices, config.cache_ttl_seconds
    output = config.max_output_tokens or default_output(window)
    if (body.mark() or {}).get("ttl") == "1h" and (ttl or 0) < HOUR:
        prices, ttl = prices and hour_long(prices), HOUR
    # The client's limit on the reply goes through as it is, so there must be room for that.
    output = max(output, min(body.cap() or 0, window // 2))
    return Route(model.name, window=window, max_output=output, prices=prices, cache_ttl=ttl)
