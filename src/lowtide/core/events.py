"""The events of a session log. The context, the stats and every replay are built from these.

Five of them are also *items*, the things that a request is made of. Each carries its estimated
size, so that nothing is counted twice. An event is never changed once it is in the log.
"""

from typing import Any, Literal

from msgspec import Struct, field

from lowtide.core.changes import FileChange
from lowtide.core.errors import Fault
from lowtide.core.hunks import Hunk, from_format_1, unified
from lowtide.core.prices import Amount, Count, Prices, Usage

LOG_VERSION = 2


class Part(Struct, omit_defaults=True):
    """A value inside an event."""


EffectKind = Literal["read", "edit", "run", "unknown"]
Mode = Literal["read-only", "workspace-write", "full-access"]


class Declared(Part):
    """What a tool does. `argument` is the one that holds its file's path, or its command."""

    kind: EffectKind
    argument: str | None = None


class ToolSpec(Part):
    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool = False
    effect: Declared | None = None


class Call(Part):
    """A tool call. `arguments` is the text that the model wrote, valid JSON or not."""

    id: str
    name: str
    arguments: str
    extra: dict[str, Any] | None = None  # provider fields, sent back unchanged


class Spill(Part):
    """Where the whole of something is stored. `tokens` is its size before it was cut."""

    path: str
    size: Count
    tokens: Count
    partial: bool = False


class Image(Part):
    path: str
    media_type: str
    size: Count
    tokens: Count


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    """`seq` counts from 1 within a log. `time` is when the event ended, in Unix seconds."""

    seq: Count = 0
    time: Amount = 0.0


class Header(Event, tag="session"):
    """The first line of a log."""

    version: Count
    id: str
    cwd: str
    parent: str | None = None  # the session that this was forked from, or works for
    subagent: bool = False
    harness: str = "lowtide"


class Envelope(Event, tag="envelope"):
    """The system prompt and the tools, which stay byte-identical through a session."""

    system: str
    tools: list[ToolSpec]
    system_tokens: Count
    tool_tokens: Count
    recall: str = "recall"  # the model's name for that tool; empty if it has none

    @property
    def tokens(self) -> int:
        return self.system_tokens + self.tool_tokens


class Route(Event, tag="route"):
    """The model in use from here on."""

    model: str
    window: Count | None = None
    max_output: Count | None = None
    trigger: Count | None = None
    prices: Prices | None = None
    cache_ttl: Amount | None = None
    effort: str | None = None  # providers key their cache on it


class User(Event, tag="user"):
    """The user's own words. No other item carries the user's authority."""

    text: str
    tokens: Count
    spill: Spill | None = None  # set if `text` is the preview of a paste too large to send
    queued: Count | None = None  # the `Queued` event that this delivers
    steers: bool = False  # it came in the middle of a turn, and began none
    images: list[Image] = []
    original: str | None = None  # the whole paste, in a log that has no spill files


class Note(Event, tag="note"):
    """Something that the harness tells the model.

    The latest note of each `key` is repeated in every checkpoint; an empty `text` withdraws it.
    A note that is not `shown` waits for the next checkpoint: the model knows it already.
    One that is `vital`, such as a plan, has a large share of the checkpoint, apart from the rest.
    """

    text: str
    tokens: Count
    key: str | None = None
    shown: bool = True
    vital: bool = False


class Reply(Event, tag="reply"):
    """One step of the model."""

    text: str = ""
    reasoning: str | None = None
    calls: list[Call] = []
    extra: dict[str, Any] | None = None  # provider fields, sent back unchanged to the same model
    finish: Literal["stop", "length", "filtered", "interrupted", "other"] = "stop"
    finish_reason: str | None = None  # the provider's own word, if `finish` is "other"
    model: str = ""
    usage: Usage | None = None
    cost: Amount | None = None
    first_token: Amount | None = None  # seconds
    seconds: Amount | None = None
    tokens: Count = 0
    unshortened: Count | None = None  # behind the gateway: the prompt as the client sent it
    overtakes: Count = 0  # how many notes came while it was being written, and so belong after it


# How a call ended, if not by itself. One that was declined did not run.
Ended = Literal["declined", "stopped"]


class Result(Event, tag="result"):
    """What a call returned. `text` is what the model sees."""

    call: str
    tool: str
    text: str
    tokens: Count
    error: bool = False
    spill: Spill | None = None
    original: str | None = None  # set if `text` had noise or repeated passages taken out
    images: list[Image] = []
    seen: dict[str, str] = {}  # path -> digest, for each file that the call read or wrote
    hunks: list[Hunk] = []  # for people; never sent
    seconds: Amount | None = None
    ended: Ended | None = None
    leans: list[int] = []  # the earlier results that hold those passages
    lines: Count = 0  # that the tool put out, without the remarks that follow them
    cut: bool = False  # only in a view: a `Rewrite` has replaced the text
    format_1_diff: str | None = field(default=None, name="diff")

    def __post_init__(self) -> None:
        if self.format_1_diff:
            self.hunks, self.format_1_diff = from_format_1(self.format_1_diff), None

    @property
    def diff(self) -> str:
        """The hunks as the text of a unified diff."""
        return unified(self.hunks)


class Edit(Part):
    """New content for the result numbered `seq`. Its images go too."""

    seq: Count
    text: str
    tokens: Count


Stage = Literal["micro", "prune", "squeeze", "media", "policy"]


class Rewrite(Event, tag="compaction/prune"):
    """Results made shorter in place, without a model."""

    stage: Stage
    edits: list[Edit]
    freed: int


class Quote(Part):
    """One user message as a checkpoint carries it."""

    seq: Count
    text: str  # with its tags
    tokens: Count
    cut: bool = False

    @property
    def body(self) -> str:
        return self.text.partition("\n")[2].removesuffix("\n</user-said>\n")


class FileUse(Part):
    changed: bool = False


class Excerpt(Part):
    """Text of a file that stays in view. `seq` is the result that last showed or changed it."""

    seq: Count
    path: str
    text: str
    kind: Literal["pointed", "read", "edited", "line"]  # "pointed": the user named the file
    line: Count = 0  # where it starts, if that is known
    cut: bool = False


class Ledger(Part):
    """What the harness itself remembers of folded history. Each list ends with its newest."""

    quotes: list[Quote] = field(default_factory=list, name="words")
    left_out: Count = 0  # user messages that no longer fit whole
    files: dict[str, FileUse] = {}
    failures: dict[str, str] = {}  # command -> how it ended
    spills: list[str] = []
    excerpts: list[Excerpt] = []
    last_said: str = ""  # the model's last message, which the user's next one may answer


FoldReason = Literal["pressure", "overflow", "manual", "planned", "edited", "handoff"]


class Checkpoint(Event, tag="compaction/checkpoint", kw_only=True):
    """Stands in place of the earlier checkpoint, and of every item up to event `through`.

    The model sees one user message: `opening`, each of the ledger's quotes, `record`, `closing`.
    """

    through: Count
    opening: str = ""
    ledger: Ledger = field(default_factory=Ledger)
    record: str = ""
    closing: str = ""
    summary: str = ""
    tokens: Count
    reason: FoldReason
    method: str = "ledger"  # which rung of the ladder wrote the summary
    why: str = ""
    saw: Count = 0  # the newest event that the summary's writer was shown
    before: Count = 0
    freed: int = 0
    seconds: Amount | None = None  # that the summary took
    waited: Amount | None = None  # that the work stood still for it
    replaces: Count | None = None  # format 1 counted the items instead

    @property
    def parts(self) -> list[str]:
        return [self.opening, *(q.text for q in self.ledger.quotes), self.record, self.closing]


class Lapsing(Event, kw_only=True):
    """Holds from its own time until `until`."""

    until: Amount = 0.0

    def left(self, now: float) -> float:
        """The seconds for which it still holds. A clock that was set back does not prolong it."""
        return self.until - now if self.time - 1 <= now < self.until else 0.0


class Summarising(Lapsing, tag="compaction/start"):
    """A summary is being written in the background. With no `until`, it has been given up."""


class Summary(Event, tag="compaction/summary", kw_only=True):
    """A summary that waits for its checkpoint. It holds while history is still as it was then."""

    text: str
    method: str
    earlier: Count  # the checkpoint that it builds on, or 0
    through: Count  # the newest event that it covers
    keep: Count | None = None  # the least tail, in estimated tokens
    reason: FoldReason
    why: str = ""
    seconds: Amount | None = None


Item = User | Note | Reply | Result | Checkpoint


class Undo(Event, tag="compaction/undo"):
    """Puts `items` back in place of the first `replaces` items of the context."""

    replaces: Count
    items: list[Item]


class Restored(Part):
    """The part of a view that a rewind puts back."""

    items: list[Item] | None  # None if they are the present ones, less the later ones
    notes: list[Note]
    seen: dict[str, str]
    rewritten: Count


class Rewind(Event, tag="rewind"):
    """Takes the items that came after event `to` out of the context. They stay in the log."""

    to: Count
    restored: Restored | None = None


class Attempt(Event, tag="attempt"):
    """A model request that is not a step of this conversation: paid for, or failed, or both.

    An "aside" is one that another harness made for ends of its own, such as a title.
    """

    purpose: Literal["summary", "step", "subagent", "keep-warm", "aside"]
    model: str = ""
    usage: Usage | None = None
    cost: Amount | None = None
    seconds: Amount | None = None
    error: str | None = None
    session: str | None = None  # a subagent's own log
    call: str | None = None  # and the call that started it
    wait: Amount | None = None  # seconds from its failure to the next try


class Pins(Event, tag="pins"):
    pins: list[str]


class ModeSet(Event, tag="mode"):
    """The user's permission mode from here on."""

    mode: Mode


class State(Event, tag="state"):
    """A plugin's own state, as JSON. The model never sees it, and None removes it."""

    key: str
    value: Any = None


class Limit(Lapsing, tag="limit"):
    """A route's real window, learnt from how it behaved. None forgets all that was learnt of it."""

    model: str
    window: Count | None = None


class Calibration(Event, tag="calibration"):
    """What a refusal told: the true size of the context, or how many bytes of images may go."""

    prompt: Count | None = None
    media: Count | None = None


class Breaker(Lapsing, tag="breaker"):
    """No summary is asked for while it holds. Zero `failures` closes the breaker."""

    failures: Count


class Queued(Event, tag="queued"):
    """A prompt that waits for the agent. A `User` event delivers it; `Dequeued` withdraws it."""

    text: str
    steer: bool = False  # it waits for the next step, and not for the end of the turn
    images: list[Image] = []
    data: str = ""  # what goes with it, such as piped input


class Dequeued(Event, tag="dequeued"):
    queued: list[int]


class Continued(Event, tag="turn/continue"):
    """A turn begins with no new prompt, as after /retry."""


Status = Literal["done", "interrupted", "failed"]
Cause = Literal[
    Fault,  # a request failed
    "length",  # the answer was cut off at the output limit
    "filtered",
    "no-answer",  # several replies in a row were neither an answer nor a call
    "cycle",
    "context-full",
    "max-steps",
    "max-cost",
    "max-time",
    "blocked",  # the model cannot get nearer to its goal
    "stopped",  # by a plugin
    "crashed",  # the process ended in the middle
    "withdrawn",  # the prompt was taken back before it ran
    "error",
]


class TurnEnd(Event, tag="turn/end"):
    outcome: Status
    error: str | None = None
    cause: Cause | None = None


class FilesChanged(Event, tag="files/changed"):
    """What a turn did to files, by any tool. `turn` is the last event before its first step."""

    turn: Count
    files: list[FileChange] = []
    uncovered: list[str] = []  # paths that changed too, and that no snapshot holds
    unwatched: list[str] = []  # folders in which a change would have gone unnoticed


class TakenBack(Event, tag="taken-back"):
    """An undo, or with `redoes` the reversal of one."""

    files: list[FileChange] = []  # what it did to the disk
    changes: list[int] = []  # the `FilesChanged` that no longer stand, or that stand again
    rewind: Count | None = None  # the `Rewind` that went with it
    redoes: Count | None = None


class Origin(Part):
    """Where in a host's message an item came from. An `altered` one entered with other text."""

    seq: Count
    slot: int = -1
    altered: bool = False


class Reflection(Part):
    """One message of a history that a host keeps."""

    digest: str
    after: Count  # the last event before its items
    tokens: Count = 0  # as the host has it
    origins: list[Origin] = []
    fixed: list[int] = []  # the slots that are sent whatever is folded
    reply: bool = False
    setting: bool = False  # the latest such message is sent whatever is folded
    trails: bool = False  # it may stand only between a user's message and a reply
    unsigned: bool = False  # its thinking was signed for some other history


class Mirrored(Event, tag="mirror"):
    """In the host's history, `messages` take the place of `removed` others, from index `at`."""

    at: Count
    removed: Count = 0
    messages: list[Reflection] = []


Logged = (
    Header
    | Envelope
    | Route
    | Item
    | Rewrite
    | Summarising
    | Summary
    | Undo
    | Rewind
    | Attempt
    | Pins
    | ModeSet
    | State
    | Limit
    | Calibration
    | Breaker
    | Queued
    | Dequeued
    | Continued
    | TurnEnd
    | FilesChanged
    | TakenBack
    | Mirrored
)
