"""What stats knows of a session. Every view draws on this, and it encodes to the JSON as it is.

None is unknown, never zero. Tokens are the provider's, money is USD, and durations are seconds.
"""

from typing import Literal, TypeVar

from msgspec import Struct, field

from lowtide.core.events import FoldReason
from lowtide.core.prices import Prices, Usage

N = TypeVar("N", int, float)
Cause = Literal["rewrite", "idle", "prefix", "switch"]
MarkKind = Literal[
    "spill",
    "clear",
    "prune",
    "squeeze",
    "media",
    "policy",
    "compaction",
    "undo",
    "rewind",
    "renewal",
    "failure",
]

GATEWAY = "gateway/"  # how a harness's name starts in the logs that the gateway keeps

# What a context is made of, in the order that a chart stacks it.
KINDS = (
    "system",
    "tools",
    "checkpoints",
    "user",
    "notes",
    "assistant",
    "reasoning",
    "arguments",
    "results",
)


def plus(total: N | None, more: N | None) -> N | None:
    """The sum of what is known."""
    return total if more is None else more if total is None else total + more


class Figures(Struct, rename="camel", gc=False):
    """No report has a cycle, so the collector need not walk a hundred thousand steps."""


class ToolUse(Figures):
    tool: str
    subject: str
    tokens: int | None = None  # what its result put into the context
    seconds: float | None = None
    error: bool = False
    spilled: bool = False
    reread: bool = False  # it fetched a file whose text a compaction had removed
    cost: float | None = None  # of the subagent that it ran
    seq: int | None = None  # its result

    @property
    def name(self) -> str:
        return f"{self.tool} {self.subject}"


class Miss(Figures):
    """Tokens that the previous request had sent, and that were processed again."""

    cause: Cause
    tokens: int
    cost: float | None  # beyond the price of a hit


class Step(Figures):
    """One request, its reply, and the calls in the reply."""

    seq: int
    number: int
    turn: int
    time: float | None
    model: str | None
    context: int  # the prompt; an estimate if `input_tokens` is unknown
    growth: int | None
    trigger: int | None
    parts: dict[str, int]  # `context` by kind
    calls: list[ToolUse]
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    output_tokens: int | None = None
    hit_rate: float | None = None
    miss: Miss | None = None
    cost: float | None = None
    subagent_cost: float | None = None  # on top of `cost`
    spent: float | None = None  # by the whole session up to here
    pause: float | None = None  # from the previous reply to this request
    renewals: int = 0  # of the cache, in that pause
    wait_seconds: float | None = None  # on failed tries and on a summary, before the request
    first_token_seconds: float | None = None
    model_seconds: float | None = None
    tokens_per_second: float | None = None
    tool_seconds: float | None = None  # summed over the calls
    tool_wall_seconds: float | None = None  # from the reply to the last result, less approvals
    wall_seconds: float | None = None  # from the start of the wait to the last result

    @property
    def in_tools(self) -> float:
        return self.tool_wall_seconds or self.tool_seconds or 0.0

    @property
    def whole_cost(self) -> float | None:
        return plus(self.cost, self.subagent_cost)


class Mark(Figures):
    """An event row. It happened after step number `step`."""

    seq: int
    kind: MarkKind
    step: int
    turn: int
    detail: str = ""
    freed: int | None = None
    reason: FoldReason | None = None
    summary_tokens: int | None = None  # the whole checkpoint
    seconds: float | None = None
    wait_seconds: float | None = None  # before a retry, or for a summary
    cost: float | None = None
    count: int | None = None  # renewals


class Totals(Figures):
    """Summaries, renewals and subagents' requests are in the tokens and cost, but are not steps."""

    steps: int = 0
    calls: int = 0
    input_tokens: int | None = None  # cached ones included
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    hit_rate: float | None = None
    peak_context: int = 0
    compactions: int = 0
    renewals: int = 0
    saved: float | None = None  # by the gateway, net; only for a whole conversation behind it
    model_seconds: float | None = None
    wait_seconds: float | None = None  # on failed tries and on summaries
    tool_seconds: float | None = None  # summed over calls, which may have run side by side
    wall_seconds: float | None = None  # inside turns: waiting for the next prompt is left out
    first_token_seconds: float | None = None  # the mean
    tokens_per_second: float | None = None
    unmetered_steps: int = 0  # their usage is unknown, so the sums are too low
    unpriced_steps: int = 0

    def add_step(self, step: Step) -> None:
        self.steps += 1
        self.calls += len(step.calls)
        self.peak_context = max(self.peak_context, step.context)
        self.model_seconds = plus(self.model_seconds, step.model_seconds)
        if step.input_tokens is None:
            self.unmetered_steps += 1
        if step.cost is None:
            self.unpriced_steps += 1

    def pay(self, usage: Usage | None, cost: float | None) -> None:
        self.cost = plus(self.cost, cost)
        if usage:
            self.input_tokens = plus(self.input_tokens, usage.input)
            self.output_tokens = plus(self.output_tokens, usage.output)
            self.cache_read_tokens = plus(self.cache_read_tokens, usage.cache_read)
            self.cache_write_tokens = plus(self.cache_write_tokens, usage.cache_write)
            if self.input_tokens and self.cache_read_tokens is not None:
                self.hit_rate = self.cache_read_tokens / self.input_tokens


class Pace(Struct):
    """The sums behind the two averages of a `Totals`."""

    firsts: int = 0
    until_first: float = 0.0
    written: int = 0
    writing: float = 0.0

    def add(self, step: Step, totals: Totals) -> None:
        if step.first_token_seconds is not None:
            self.firsts += 1
            self.until_first += step.first_token_seconds
            totals.first_token_seconds = self.until_first / self.firsts
        if step.tokens_per_second and step.output_tokens:
            self.written += step.output_tokens
            self.writing += step.output_tokens / step.tokens_per_second
            totals.tokens_per_second = self.written / self.writing


class Turn(Figures):
    seq: int
    number: int
    prompt: str  # its start
    time: float | None
    context: int = 0  # at its last step
    growth: int = 0
    totals: Totals = field(default_factory=Totals)


class MissTotal(Figures):
    count: int = 0
    tokens: int = 0
    cost: float | None = None

    def add(self, miss: Miss) -> None:
        self.count += 1
        self.tokens += miss.tokens
        self.cost = plus(self.cost, miss.cost)


class Case(Figures):
    """`seq` is the event to look at, and `about` names a call."""

    amount: float
    step: int
    seq: int
    about: str


class Share(Figures):
    """What one use took, in USD or in seconds, and its share of all."""

    kind: str
    amount: float = 0.0
    share: float = 0.0
    largest: Case | None = None


class Report(Figures):
    id: str = ""
    harness: str = "lowtide"
    cwd: str = ""
    started: float | None = None
    ended: float | None = None
    models: list[str] = []
    window: int | None = None  # this and the next two are those of the latest model
    trigger: int | None = None
    prices: Prices | None = None
    totals: Totals = field(default_factory=Totals)
    money: list[Share] = []  # largest first; they add up to the cost
    time: list[Share] = []
    context: int = 0  # what the next request would hold
    composition: dict[str, int] = {}  # `context` by kind, results by tool, largest first
    misses: dict[Cause, MissTotal] = {}
    skipped: dict[str, int] = {}  # records that were not understood, by type
    undercounted_steps: int = 0  # their output count is far below what they wrote
    partial_subagents: int = 0  # of which the log holds only the usage in their report
    turns: list[Turn] = []
    steps: list[Step] = []
    events: list[Mark] = []
