"""A session reduced to what would be the same under any settings: who said what, and when."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import structs

from lowtide.core import calls
from lowtide.core.effects import Effect
from lowtide.core.events import (
    Attempt,
    Checkpoint,
    Envelope,
    Header,
    Logged,
    Note,
    Reply,
    Result,
    Rewind,
    Rewrite,
    Route,
    TurnEnd,
    User,
)
from lowtide.core.tokens import message_tokens
from lowtide.insight.misses import started
from lowtide.insight.replay.sight import Need, names_in
from lowtide.insight.report import Report
from lowtide.insight.stats import Stats

Said = User | Note | Reply | Result | Rewind | TurnEnd

_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|→|: )", re.MULTILINE)
_SHORTEST_LINE = 20
_LOOK_BACK = 1_000  # events, for the text that an edit replaces
_LONGEST_RESTORED = 2_000_000  # characters; any setting spills a longer result the same way
_ENOUGH_TO_SCALE = 2_000


class Recording:
    """Read once, and replayed as often as wanted."""

    def __init__(self, events: Iterable[Logged]) -> None:
        self.events: list[Said] = []
        self.texts: list[str] = []  # all that each event put in view
        self.needs: dict[int, list[Need]] = {}  # by the index of a reply
        self.written: dict[int, int] = {}  # the same -> its tokens as the model wrote it
        self.envelope: Envelope | None = None
        self.route: Route | None = None
        self.header: Header | None = None
        self.files: set[str] = set()  # that calls read or changed
        self.requests: list[Reply | Attempt] = []  # that the conversation itself paid for
        self.beside: list[Attempt] = []  # subagents' and side requests, which no setting changes
        self._reading: set[str] = set()  # the latest reply's calls to a tool that reads a file
        self._sources: dict[str, int] = {}
        self._previous: int | None = None  # the last prompt, unless history has changed since
        self._added = self._estimated = self._counted = 0
        self._stats = stats = Stats()
        for event in events:
            stats.add(event)
            self._take(event)
        self.report: Report = stats.report()

    @property
    def scale(self) -> float:
        """The recorded model's tokens for each estimated one."""
        if self._estimated < _ENOUGH_TO_SCALE:
            return 1.0
        return min(4.0, max(0.5, self._counted / self._estimated))

    @property
    def longest_pause(self) -> float:
        """From the start of one step's request to that of the next."""
        starts = (started(event) for event in self.events if isinstance(event, Reply))
        return max((later - earlier for earlier, later in pairwise(starts)), default=0)

    def _take(self, event: Logged) -> None:
        if isinstance(event, Attempt) and event.purpose in ("subagent", "aside"):
            self.beside.append(event)
        elif isinstance(event, Reply | Attempt) and (event.usage or event.cost):
            self.requests.append(event)
        match event:
            case Header():
                self.header = event
            case Envelope():
                self.envelope = event
            case Route():
                self.route = event
            case Checkpoint() | Rewrite():
                self._previous = None
            case Rewind():
                self._previous = None
                self._keep(structs.replace(event, restored=None), "")
            case TurnEnd():
                self._keep(event, "")
            case Reply():
                self._reply(event)
                self._calibrate(event)
            case Result():
                self._added += event.tokens
                if event.call in self._reading and self.header and self.header.harness != "lowtide":
                    event = _unnumbered(event)
                whole = structs.replace(event, text=_restored(event))
                self._keep(whole, event.text)
            case User() | Note():
                self._added += event.tokens
                self._keep(event, event.text)

    def _calibrate(self, reply: Reply) -> None:
        prompt = reply.usage.input if reply.usage else None
        if prompt and self._previous and prompt > self._previous:
            self._counted += prompt - self._previous
            self._estimated += self._added
        self._previous, self._added = prompt, self.written[len(self.events) - 1]

    def _reply(self, reply: Reply) -> None:
        needs, written = list[Need](), list[str]()
        size = message_tokens(reply.text, reply.reasoning or "")
        self._reading = set()
        for call in reply.calls:
            effect = self._stats.effect(call)
            self.files.update(effect.read, effect.changed)
            if effect.kind == "read" and effect.read:
                self._reading.add(call.id)
            given = list(_leaves(calls.arguments(call)))
            values = [v for key, v in given if isinstance(v, str) and key != "description"]
            # A model writes each value bare: the escapes in the JSON are the API's, and are free.
            bare = " ".join(f"{key} {value}" for key, value in given) or call.arguments
            size += message_tokens(f"{call.name} {bare}")
            written += values or [call.arguments]
            needs += self._quoted(effect)
        names = names_in("\n".join(written))
        needs += [Need(name, self._sources[name]) for name in names if name in self._sources]
        self.needs[len(self.events)], self.written[len(self.events)] = needs, size
        self._keep(reply, "\n".join([reply.text, reply.reasoning or "", *written]))

    def _quoted(self, effect: Effect) -> Iterator[Need]:
        """An edit must quote its file exactly. Its longest line stands for the whole quotation."""
        lately = range(len(self.texts) - 1, -1, -1)[:_LOOK_BACK]
        for change in effect.changes:
            line = max(map(str.strip, (change.old or "").split("\n")), key=len)
            if len(line) >= _SHORTEST_LINE:
                holders = (index for index in lately if line in self.texts[index])
                if (source := next(holders, None)) is not None:
                    yield Need(line, source, is_name=False)

    def _keep(self, event: Said, text: str) -> None:
        self._sources.update(dict.fromkeys(names_in(text), len(self.events)))
        self.events.append(event)
        self.texts.append(text)


def _leaves(given: object) -> Iterator[tuple[str, object]]:
    """Each plain value with its key, since one call may hold a list of edits."""
    pending = [("", given)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += [(key, item) for item in reversed(value)]
        else:
            yield key, value


def _unnumbered(result: Result) -> Result:
    """A file as our `read` shows it. Most harnesses put a number before each line."""
    text, numbered = _LINE_NUMBER.subn("", result.text)
    return structs.replace(result, text=text) if 2 * numbered > text.count("\n") else result


def _restored(result: Result) -> str:
    """Text of the size that the tool returned. A path in a log is never opened."""
    if not result.spill:
        return result.original or result.text
    length = min(_LONGEST_RESTORED, len(result.text) * result.spill.tokens // max(1, result.tokens))
    filler = max(0, length - len(result.text))
    middle = len(result.text) // 2
    repeated = (result.text * (filler // max(1, len(result.text)) + 1))[:filler]
    return result.text[:middle] + repeated + result.text[middle:]
