"""The slash commands that choose the model, say how hard it thinks, and ask it again."""

import asyncio

from lowtide.agent.routing import EFFORT
from lowtide.agent.runtime import Runtime
from lowtide.config.errors import suggest
from lowtide.core.errors import UsageError
from lowtide.core.events import Note, Reply, TurnEnd
from lowtide.core.figures import usd
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.plugins import Choice, Command, Continue, Host, Question
from lowtide.store.session import Session

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "default")
_CACHED = "cached-effort"  # the key of its state


def commands(agent: Runtime) -> list[Command]:
    async def model(wanted: str) -> Text:
        current, usable = agent.host.model.id, agent.settings.usable()
        choices = [Choice(each, each, "in use" if each == current else "") for each in usable]
        chosen = wanted or await agent.host.ask(Question("Use which model?", choices, code="model"))
        if not chosen:
            return "\n".join(f"{'*' if each == current else ' '} {each}" for each in usable)
        await agent.use_model(chosen)
        return Phrase(
            "Using {model}, with a window of {window:,} tokens.",
            model=chosen,
            window=agent.engine.budget.window,
        )

    async def effort(wanted: str) -> Text:
        host, before = agent.host, _effort(agent)
        if not wanted:
            levels = Phrase(
                "The effort is {effort}. /effort takes: {levels}.",
                effort=before,
                levels=", ".join(EFFORTS),
            )
            if cost := _cache_cost(agent):
                return joined([levels, Phrase("After a change, the {cost}.", cost=cost)], " ")
            return levels
        if wanted not in EFFORTS:
            raise UsageError(
                f"There is no effort `{wanted}`. {suggest(wanted, EFFORTS)}",
                code="unknown-name",
                name=wanted,
                choices=EFFORTS,
            )
        chosen = {**(host.state(EFFORT) or {}), host.model.id: wanted}
        host.save(EFFORT, {key: level for key, level in chosen.items() if level != "default"})
        await agent.use_model(host.model.id)
        if _effort(agent) == before:
            return Phrase("The effort is {effort} already.", effort=before)
        cached = _cached_effort(host, before)
        if _effort(agent) != cached and (cost := _cache_cost(agent)):
            return Phrase(
                "The effort is now {effort}. The {cost}. /effort {cached} avoids that.",
                effort=_effort(agent),
                cost=cost,
                cached=cached,
            )
        return Phrase("The effort is now {effort}.", effort=_effort(agent))

    async def retry(_: str) -> Continue:
        session = agent.session
        end = await asyncio.to_thread(_last_end, session)
        said = (item for item in reversed(session.view.items) if not isinstance(item, Note))
        if (
            (last := next(said, None)) is None
            or not end
            or (end.outcome == "done" and not end.cause)
        ):
            raise UsageError("No turn has failed, so there is nothing to retry.", code="no-retry")
        # With no note, the request is the very one that failed.
        return Continue("You were stopped. Go on with the task." if isinstance(last, Reply) else "")

    return [
        Command(
            "model",
            "List the models, or switch to one",
            model,
            "[ID]",
            idle=True,
            values=lambda: agent.settings.usable(),
        ),
        Command(
            "effort",
            "Show or set how hard the model thinks",
            effort,
            "[LEVEL]",
            idle=True,
            values=lambda: EFFORTS,
        ),
        Command("retry", "Go on with a turn that failed or was stopped", retry, idle=True),
    ]


def _effort(agent: Runtime) -> str:
    return agent.host.model.config.reasoning_effort or "default"


def _cached_effort(host: Host, before: str) -> str:
    """That of the last request: `before`, unless it has been switched since."""
    step = host.session.view.totals.steps
    if (saved := host.state(_CACHED)) and saved["step"] == step:
        return str(saved["effort"])
    host.save(_CACHED, {"step": step, "effort": before})
    return before


def _cache_cost(agent: Runtime) -> Phrase | None:
    """Providers key their cache on the effort."""
    view, prices = agent.session.view, agent.host.model.config.prices
    if not view.cache.answered:
        return None
    cost = Phrase("next request misses the cache for up to {count:,} tokens", count=view.count)
    if prices is None:
        return cost
    extra = view.count * (prices.miss - prices.hit) * prices.factors(view.count)[0] / 1e6
    return Phrase("{miss}, which costs about {extra} more", miss=cost, extra=usd(extra))


def _last_end(session: Session) -> TurnEnd | None:
    ends = [event for event in session.events(["turn/end"]) if isinstance(event, TurnEnd)]
    return ends[-1] if ends else None
