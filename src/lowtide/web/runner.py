"""An agent that works for the tabs of a session."""

import asyncio
from collections.abc import Callable
from secrets import token_hex

from msgspec import structs

from lowtide.agent import commands
from lowtide.agent.agent import Agent
from lowtide.agent.narration import narrate
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError
from lowtide.core.events import Reply, TurnEnd
from lowtide.core.live import Compacting, Delta, Live, Notice, Retrying, Switched
from lowtide.core.text import clean, one_line
from lowtide.plugins.permissions import Answer, Approval
from lowtide.web.watched import WatchedSession


class Runner:
    """An agent, and what it is doing that no log has yet."""

    agent: Agent
    watched: WatchedSession

    def __init__(self, watch: Callable[[str], WatchedSession]) -> None:
        self._watch = watch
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
        self.watched.wake()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, text: str) -> None:
        """The work is a task of its own, so that it outlives the request that asked for it."""
        is_command = commands.find(self.agent.host.commands, text) is not None
        self._tasks.add(task := asyncio.create_task(self._work(text, is_command)))
        task.add_done_callback(self._done)
        self.watched.wake()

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
            self.watched.tell(redact(clean(problem)), label, warning=True)
            return
        checkpoint = self.agent.session.view.checkpoint
        if is_command and not (checkpoint and outcome.text == narrate(checkpoint)):
            self.watched.tell(redact(clean(outcome.text)), label)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not self.agent.busy:
            self.compacting = None
        self.watched.wake()

    async def _ask(self, approval: Approval) -> Answer:
        key = token_hex(8)
        waiting = asyncio.Future[Answer]()
        self.asks[key] = (approval, waiting)
        self.watched.wake()
        try:
            return await waiting
        finally:
            del self.asks[key]
            self.watched.wake()

    def _enter(self, session_id: str) -> None:
        self.watched = self._watch(session_id)

    def _note(self, event: Live) -> None:
        match event:
            case Delta():
                self.draft[event.kind].append(event.text)
            case Reply() | Retrying() | TurnEnd():
                self.draft = {"text": [], "reasoning": []}
            case Compacting():
                self.compacting = None if event.done else event.chars
            case Switched():
                self.watched.send_to(event.session)
                self._enter(event.session)
        if isinstance(event, Notice | Retrying):
            warning = not isinstance(event, Notice) or event.warning
            said = self.agent.session.spills.redactor.text(clean(narrate(event) or ""))
            self.watched.tell(said, warning=warning)
        self.watched.wake()
