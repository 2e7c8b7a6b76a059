"""The context at one event of a log, as the model was sent it."""

from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from lowtide.config.model import Model
from lowtide.config.presets import APIS
from lowtide.context.composition import kinds
from lowtide.context.view import View
from lowtide.core.errors import UsageError
from lowtide.core.events import Envelope, Item, Logged, Reply
from lowtide.core.request import Request
from lowtide.models.dialect import Dialect, dialect_of


class ContextAt(Struct):
    """What the reply `event` answered, or what any other event left behind."""

    view: View
    event: Logged
    steps_before: int
    more_steps: bool
    withheld: set[int]  # the replies whose reasoning was not sent, and is not in `view`
    sure: bool  # false if nothing tells whether the rest of the reasoning was sent

    def scaled(self, estimated: int) -> int:
        """A part's share of the count, so that the parts add up to it."""
        return round(estimated * self.view.count / (self.view.size or 1))


def seen_at(
    events: Iterable[Logged],
    model_of: Callable[[str], Model | None],
    *,
    seq: int = 0,
    step: int = 0,
) -> ContextAt:
    """At the event numbered `seq`, or else at the step numbered `step`."""
    view, events = View(), iter(events)
    for event in events:
        is_step = isinstance(event, Reply) and view.totals.steps + 1 == step
        if not (event.seq == seq if seq else is_step):
            view.apply(event)
            continue
        steps_before = view.totals.steps
        if isinstance(event, Reply):
            late = [view.items.pop() for _ in range(min(event.overtakes, len(view.items)))]
            view.size -= sum(item.tokens for item in late)
        else:
            view.apply(event)
        ours = view.header is not None and view.header.harness == "lowtide"
        model = model_of(view.route.model) if ours and view.route else None
        dialect = dialect_of(model.provider)(model) if model and model.provider in APIS else None
        withheld = _withhold(view, dialect) if dialect else set()
        if isinstance(event, Reply) and event.usage and event.usage.input:
            window = view.route.window if view.route else None
            view.meter.observe(event.usage.input, view.size, window)
        more = any(isinstance(later, Reply) for later in events)
        return ContextAt(view, event, steps_before, more, withheld, sure=bool(dialect))
    if seq:
        raise UsageError(f"This log has no event {seq}. Reload the page.", code="stale-page")
    steps = view.totals.steps
    problem = f"There is no step {step}: this session has {steps}."
    raise UsageError(problem, code="no-such-step", step=step, steps=steps)


def _withhold(view: View, dialect: Dialect) -> set[int]:
    """Take out of `view` the reasoning that the dialect would not send."""
    withheld = set()
    for index, item in enumerate(view.items):
        if isinstance(item, Reply) and not _sends_reasoning(dialect, item, view.rewritten):
            size = kinds(item)["reasoning"]
            view.items[index] = structs.replace(item, reasoning=None, tokens=item.tokens - size)
            view.size -= size
            withheld.add(item.seq)
    return withheld


def _sends_reasoning(dialect: Dialect, reply: Reply, rewritten: int) -> bool:
    """Each dialect has its own rules, so ask it: does the body change if the reasoning does?"""

    def body(item: Item) -> bytes:
        return dialect.body(Request(Envelope("", [], 0, 0), [item], 1, rewritten=rewritten))

    if not reply.reasoning:
        return True
    other = "".join("y" if character == "x" else "x" for character in reply.reasoning)
    return body(reply) != body(structs.replace(reply, reasoning=other))
