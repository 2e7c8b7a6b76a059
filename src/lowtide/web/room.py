"""One session as every tab sees it: its log, followed without a lock, and its agent if any."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex

from msgspec import structs

from lowtide.agent import commands
from lowtide.agent.agent import Agent
from lowtide.agent.narration import narrate
from lowtide.agent.options import Options
from lowtide.context.view import View
from lowtide.core.errors import LowtideError
from lowtide.core.events import Reply, TurnEnd
from lowtide.core.live import Compacting, Delta, Live, Notice, Retrying, Switched
from lowtide.core.text import clean, one_line
from lowtide.insight.fold import Stats
from lowtide.insight.report import Report
from lowtide.plugins.permissions import Answer, Approval
from lowtide.store import log
from lowtide.store.sessions import Sessions, listing_of
from lowtide.web.transcript import Aside, end_of


class Room:
    def __init__(self, sessions: Sessions, session_id: str) -> None:
        self.id, self.path = session_id, sessions.log_of(session_id)
        self.end = end_of(self.path)  # of what `view` holds, once `follow` has run
        self.reader = sessions.open(session_id, writable=False)
        self.asides: list[Aside] = []
        self.driver: Driver | None = None
        self.watchers = 0
        self.changed = asyncio.Event()  # replaced each time that it is set
        self._stats, self._measured, self._measuring = Stats(), 0, threading.Lock()

    @property
    def view(self) -> View:
        return self.reader.view

    @property
    def title(self) -> str:
        return listing_of(self.path).title

    def follow(self) -> None:
        """Catch up with the log, whichever process writes it."""
        for at, line in log.lines(self.path, self.end):
            if not line.isspace() and (event := log.parse(self.path, at, line)).seq > self.view.seq:
                self.view.apply(event)
            self.end = at + len(line)

    @contextmanager
    def measured(self) -> Iterator[Report]:
        """The stats so far, which hold still inside the block. For a worker thread."""
        with self._measuring:
            for at, line in log.lines(self.path, self._measured):
                if not line.isspace():
                    self._stats.add(log.parse(self.path, at, line))
                self._measured = at + len(line)
            yield self._stats.report()

    def tell(self, text: str, command: str = "", *, warning: bool = False) -> None:
        with suppress(OSError):  # an empty session is deleted as its agent leaves
            self.follow()
        self.asides.append(Aside(self.end, text, command, warning))
        self.wake()

    def send_to(self, session_id: str) -> None:
        self.asides.append(Aside(self.end, session_id, moved=True))
        self.wake()

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class Driver:
    """An agent, and what it is doing that no log has yet. It changes rooms as the agent does."""

    agent: Agent
    room: Room

    def __init__(self, room_of: Callable[[str], Room]) -> None:
        self._room_of = room_of
        self.draft: dict[str, list[str]] = {"text": [], "reasoning": []}
        self.compacting: int | None = None
        self.asks: dict[str, tuple[Approval, asyncio.Future[Answer]]] = {}
        self.stale = False  # the settings have changed since it opened
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, options: Options) -> None:
        early: list[Live] = []
        self._hear: Callable[[Live], None] = early.append
        options = structs.replace(options, ask=self._ask)
        self.agent = await Agent.open(options, lambda event: self._hear(event))
        self._enter(self.agent.session.id)
        self._hear = self._note
        for event in early:
            self._note(event)

    async def aclose(self) -> None:
        await self.agent.aclose()
        await asyncio.gather(*self._tasks)
        self.room.driver = None
        self.room.wake()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, text: str) -> None:
        """The work is a task of its own, so that it outlives the request that asked for it."""
        is_command = commands.find(self.agent.host.commands, text) is not None
        self._tasks.add(task := asyncio.create_task(self._work(text, is_command)))
        task.add_done_callback(self._done)
        self.room.wake()

    def answer(self, key: str, answer: Answer) -> None:
        """The first answer counts, from whichever tab."""
        if key in self.asks and not (waiting := self.asks[key][1]).done():
            waiting.set_result(answer)

    async def _work(self, text: str, is_command: bool) -> None:
        redact = self.agent.session.spills.redactor.text
        label = one_line(redact(text), 120) if is_command else ""
        try:
            outcome = await self.agent.submit(text)
        except Exception as error:  # nobody awaits this task, so the page has to say it
            problem = str(error) if isinstance(error, LowtideError) else repr(error)
            self.room.tell(redact(clean(problem)), label, warning=True)
            return
        checkpoint = self.agent.session.view.checkpoint
        if is_command and not (checkpoint and outcome.text == narrate(checkpoint)):
            self.room.tell(redact(clean(outcome.text)), label)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not self.agent.busy:
            self.compacting = None
        self.room.wake()

    async def _ask(self, approval: Approval) -> Answer:
        key = token_hex(8)
        waiting = asyncio.Future[Answer]()
        self.asks[key] = (approval, waiting)
        self.room.wake()
        try:
            return await waiting
        finally:
            del self.asks[key]
            self.room.wake()

    def _enter(self, session_id: str) -> None:
        self.room = self._room_of(session_id)
        self.room.driver = self

    def _note(self, event: Live) -> None:
        match event:
            case Delta():
                self.draft[event.kind].append(event.text)
            case Reply() | Retrying() | TurnEnd():
                self.draft = {"text": [], "reasoning": []}
            case Compacting():
                self.compacting = None if event.done else event.chars
            case Switched():
                self.room.driver = None
                self.room.send_to(event.session)
                self._enter(event.session)
        if isinstance(event, Notice | Retrying):
            warning = not isinstance(event, Notice) or event.warning
            said = self.agent.session.spills.redactor.text(clean(narrate(event) or ""))
            self.room.tell(said, warning=warning)
        self.room.wake()
