"""The `subagent` tool: hands a task to a second agent with its own context and log. Only its
report enters this session, and its cost counts here."""

from typing import Annotated

from msgspec import Meta, Struct

from lowtide.agent.options import Options
from lowtide.core.events import Attempt, Reply
from lowtide.core.live import Live, Notice
from lowtide.core.prompts import prompt
from lowtide.plugins import Host, Output, Section, Tool, ToolCall


class Settings(Section):
    model: Annotated[str | None, Meta(description="A model id. Default: the session's.")] = None
    max_steps: Annotated[int, Meta(gt=0, description="The most steps for one task.")] = 100
    max_cost: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="The most USD for one task.")
    ] = None


class Task(Struct):
    prompt: str


def setup(host: Host, settings: Settings) -> None:
    if (header := host.session.view.header) and header.subagent:
        host.instructions.append(prompt("subagent"))
        return

    async def subagent(given: Task, call: ToolCall) -> Output:
        return await _delegate(host, settings, given.prompt)

    host.add_tool(Tool("subagent", prompt("tool-subagent"), Task, subagent))


async def _delegate(host: Host, settings: Settings, task: str) -> Output:
    # Not at the top: the settings load this module, and the agent loads the settings.
    from lowtide.agent.agent import Agent

    said = ""

    def follow(event: Live) -> None:
        """Each request is booked as it ends, so no interrupt or crash loses its cost."""
        nonlocal said
        if isinstance(event, Reply | Attempt) and event.usage:
            paid = (event.model, event.usage, event.cost, event.seconds)
            host.session.append(Attempt("subagent", *paid, session=child.session.id))
        if isinstance(event, Reply):
            said = event.text or said
        elif isinstance(event, Notice) and event.warning:
            host.warn(f"Subagent: {event.text}")

    limits = [settings.max_cost] if settings.max_cost else []
    if host.cost_limit is not None:
        limits.append(host.cost_limit - (host.session.view.totals.cost or 0))
    max_cost = min(limits, default=None)
    options = Options(
        parent=host, model=settings.model, max_steps=settings.max_steps, max_cost=max_cost
    )
    async with await Agent.open(options) as child:
        child.subscribe(follow)
        for pin in host.session.view.pins:
            child.engine.pin(pin)
        # The heading keeps a task that starts with a slash from running as the user's command.
        outcome = await child.submit(f"Your task:\n{task}")
    if outcome.status == "done":
        return Output(outcome.text)
    cause = outcome.text.partition(" (--")[0]  # the flags that it names are not the subagent's
    return Output(said, status=f"[the subagent did not finish: {cause}]", error=True)
