"""The chapters of the tour. The script chooses the tool calls; the engine decides the rest."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from lowtide.context.recall import text_of
from lowtide.core.events import Checkpoint, Logged, Rewrite
from lowtide.core.request import Request
from lowtide.demo.model import Step, call
from lowtide.demo.project import BURIED, PORTS, RULE, YEARS

SMALL, LARGE = "scripted-32k", "scripted-1m"


class Chapter(Struct, kw_only=True, frozen=True):
    """The model takes `steps` until an event meets `until`, and then gives `answer`."""

    title: str
    explanation: str
    prompt: str
    steps: Sequence[Step]
    answer: Step
    until: Callable[[Logged], bool] = lambda _: False
    model: str = SMALL


def _rewrote(stage: str) -> Callable[[Logged], bool]:
    return lambda event: isinstance(event, Rewrite) and event.stage == stage


def _folded(reason: str) -> Callable[[Logged], bool]:
    return lambda event: isinstance(event, Checkpoint) and event.reason == reason


def _quote_rule(request: Request) -> str:
    first = request.items[0]
    if isinstance(first, Checkpoint) and RULE in (text_of(first) or ""):
        return f"Your first message is folded away, but the checkpoint still says: **{RULE}**"
    return "I can find no rule of yours in a checkpoint."


def _quote_recalled(request: Request) -> str:
    if BURIED in (text_of(request.items[-1]) or ""):
        return f"Yes. The part of the build log that I never saw says: **{BURIED}**."
    return "I found nothing about it."


CHAPTERS = (
    Chapter(
        title="Spill",
        explanation="A result that is too large is stored whole. The model gets its head, its"
        " tail and a path.",
        prompt=f"The build fails. Find out why, and mend it. {RULE}",
        steps=[
            call("bash", command="cat logs/build.log"),
            call("edit", file_path="tides/model.py", old_string="12.24", new_string="12.42"),
        ],
        answer="The log ends with the cause: two digits of `M2_PERIOD_HOURS` were swapped. Mended.",
    ),
    Chapter(
        title="Micro-compaction",
        explanation="Near the limit, old results of read-only tools are cleared first: they "
        "can be read again.",
        prompt="Compare that with the ports' records.",
        steps=[call("read", file_path=f"ports/{port}.txt") for port in PORTS],
        answer="Each port saw high water later than the old table said, as a short "
        "period would cause.",
        until=_rewrote("micro"),
    ),
    Chapter(
        title="Pruner",
        explanation="A command may not be safe to repeat, so its old output only loses its middle.",
        prompt="Look through the run logs too.",
        steps=[call("bash", command=f"cat logs/{port}.log") for port in PORTS],
        answer="The logs agree with the records.",
        until=_rewrote("prune"),
    ),
    Chapter(
        title="Compaction",
        explanation="When trimming is not enough, the oldest history becomes a checkpoint. "
        "This model's summary forgets your rule; the harness carries your own "
        "words across anyway.",
        prompt="Sample the archive, then tell me what I told you not to do.",
        steps=[call("bash", command=f"head -n 60 archive/{year}.txt") for year in YEARS],
        answer=_quote_rule,
        until=_folded("pressure"),
    ),
    Chapter(
        title="Planned fold",
        explanation="On a million-token window nothing forces a fold, but every step pays to "
        "carry old history. The planner folds once that has cost as much as "
        "folding does. The summary is written in the background, while the steps "
        "go on.",
        prompt="Now read the archive in full, newest first.",
        steps=[call("read", file_path=f"archive/{year}.txt") for year in reversed(YEARS)],
        answer="Every year that I read shows the same delay.",
        until=_folded("planned"),
        model=LARGE,
    ),
    Chapter(
        title="Recall",
        explanation="Nothing was lost: whatever was spilled, cleared, pruned or folded can "
        "still be searched.",
        prompt="Did that first build log say anything about Kinsale?",
        steps=[call("recall", query="at Kinsale")],
        answer=_quote_recalled,
        model=LARGE,
    ),
)
