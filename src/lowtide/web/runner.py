"""An agent that works for the tabs of a session."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from secrets import token_hex
from typing import Any, Literal

from msgspec import Struct, structs

from lowtide.agent.activity import Activity
from lowtide.agent.agent import Agent
from lowtide.agent.mentions import Mentions
from lowtide.agent.options import Options
from lowtide.core.errors import Busy, LowtideError
from lowtide.core.events import Continued, Image, Queued, Result, TurnEnd, User
from lowtide.core.live import Compacting, Live, Notice, Retrying, SubagentEvent, Switched
from lowtide.core.outcome import Outcome
from lowtide.plugins import Question
from lowtide.plugins.permissions import Approval
from lowtide.web.asides import Answered, Failed, Moved, SubagentStep
from lowtide.web.watched import WatchedSession

_REFUSAL_WAIT = 1.0  # seconds for which the page holds on to a command that may yet be refused
_LONG_TURN = 15  # seconds


class Ask(Struct):
    """Something that waits for the user."""

    about: Approval | Question
    answer: asyncio.Future[Any]


class Runner:
    """It follows its agent from session to session."""

    agent: Agent
    watched: WatchedSession

    def __init__(
        self,
        options: Options,
        watch: Callable[[str], WatchedSession],
        runner_of: Callable[[str], "Runner | None"],
    ) -> None:
        self.options, self._watch, self._runner_of = options, watch, runner_of
        self.activity, self.mentions = Activity(), Mentions()
        self.asks: dict[str, Ask] = {}
        self.turns = 0  # how many have begun
        self.long_turn_end: TurnEnd | None = None  # the latest
        self.shell_command: str | None = None  # of a `!` line that is running
        self._used = False  # something was submitted, and not refused
        self._tasks: set[asyncio.Task[Any]] = set()
        self._shell: asyncio.Task[Outcome] | None = None
        self._taken = asyncio.Event()  # of the latest submission

    async def open(self) -> None:
        early: list[Live] = []
        self._hear: Callable[[Live], None] = early.append
        options = structs.replace(self.options, ask=self._ask, question=self._ask)
        self.agent = await Agent.open(options, lambda event: self._hear(event))
        self.watched = self._watch(self.agent.session.id)
        self._hear = self._note
        for event in early:
            self._note(event)

    async def aclose(self) -> None:
        self._stop_the_rest()
        await self.agent.aclose()
        await asyncio.gather(*self._tasks)

    @property
    def busy(self) -> bool:
        return bool(self._tasks) or self.agent.busy

    @property
    def state(self) -> Literal["asking", "working", "idle"]:
        if self.asks:
            return "asking"
        return "working" if self.busy else "idle"

    @property
    def is_spare(self) -> bool:
        """It was opened for a new session that has not begun, and no tab shows it."""
        return not (self.options.session or self._used or self.busy or self.watched.watchers)

    async def submit(
        self, text: str, *, images: Sequence[Image] = (), queue: bool = False, quiet: bool = False
    ) -> Outcome | None:
        """Return once the agent has taken `text`, or raise its refusal. None: it is still at work.

        The work is a task of its own, so that it outlives the request that asked for it.
        """
        if text.startswith("!"):
            run = self._run_shell(text[1:])
        else:
            run = self.agent.submit(text, images=images, queue=queue)
        self._taken = taken = asyncio.Event()
        self._tasks.add(task := asyncio.create_task(self._work(run, text, taken, quiet=quiet)))
        task.add_done_callback(self._done)
        asyncio.get_running_loop().call_later(_REFUSAL_WAIT, taken.set)
        await taken.wait()
        ended = task.result() if task.done() else None
        if isinstance(ended, LowtideError):
            raise ended
        self._used = True
        self.watched.wake()
        return ended

    async def stop(self) -> None:
        """Interrupt, and give the work a moment to end. Queued prompts then run."""
        tasks = set(self._tasks)
        self._stop_the_rest()
        await self.agent.interrupt()
        if tasks:
            await asyncio.wait(tasks, timeout=_REFUSAL_WAIT)

    def answer(self, key: str, about: type[Approval | Question], answer: object) -> None:
        """The first answer counts, from whichever tab."""
        if (ask := self.asks.get(key)) and isinstance(ask.about, about) and not ask.answer.done():
            ask.answer.set_result(answer)

    async def _work(
        self, run: Awaitable[Outcome], typed: str, taken: asyncio.Event, *, quiet: bool
    ) -> Outcome | LowtideError | None:
        """An error goes back to `submit` if that still waits, and else into the transcript."""
        checkpoint = self.agent.session.view.checkpoint
        try:
            outcome = await run
        except Exception as error:  # whatever it is, only the page can say it
            problem = error if isinstance(error, LowtideError) else LowtideError(repr(error))
            if problem.code == "session-held" and self._runner_of(
                held := str(problem.values["session"])
            ):
                self.watched.tell(Moved(held))  # /resume, of a session that is open here already
                return Outcome("", command="resume")
            if not taken.is_set():
                return problem
            self.watched.tell(Failed(typed, problem))
            return None
        finally:
            taken.set()
        folded = self.agent.session.view.checkpoint is not checkpoint  # which has its own line
        if outcome.command and not (quiet or (folded and outcome.command == "compact")):
            self.watched.tell(Answered(typed, outcome))
        return outcome

    def _stop_the_rest(self) -> None:
        """A `!` line and a command's question are no part of the agent's turn."""
        if self._shell:
            self._shell.cancel()
        for key in self.asks:
            self.answer(key, Question, None)

    async def _run_shell(self, command: str) -> Outcome:
        if self._shell:
            raise Busy("A `!` command is running. Wait, or stop it first.", code="shell-running")
        self.shell_command = command
        self._shell = asyncio.create_task(self.agent.shell(command, typed=True))
        self.watched.wake()
        try:
            return await self._shell
        except asyncio.CancelledError:
            return Outcome(self.activity.shell_output, "interrupted", command="!")
        finally:
            self.shell_command = self._shell = None
            self.activity.shell_output = ""

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self.watched.wake()

    async def _ask(self, about: Approval | Question) -> Any:
        if self._hear != self._note:  # no tab can show it before the agent is open
            return None if isinstance(about, Question) else "deny"
        key = token_hex(8)
        self.asks[key] = Ask(about, asyncio.Future())
        self._taken.set()
        self.watched.wake()
        try:
            return await self.asks[key].answer
        finally:
            del self.asks[key]
            self.watched.wake()

    def _step_of(self, event: SubagentEvent, result: Result) -> SubagentStep | None:
        delegating = self.activity.calls.get(event.call)
        made = delegating and delegating.subagent and delegating.subagent.calls.get(result.call)
        if not made:
            return None
        # Its text is in the subagent's own log.
        return SubagentStep(
            event.session, made.call, structs.replace(result, text="", original=None)
        )

    def _note(self, event: Live) -> None:
        started = self.activity.turn_started
        match event:
            case User(steers=False) | Continued():
                self.turns += 1
                self._taken.set()
            case Queued() | Compacting():
                self._taken.set()
            case TurnEnd() if started and time.monotonic() - started >= _LONG_TURN:
                self.long_turn_end = event
            case Notice(code="cut-off"):  # the reply itself says so, and for good
                pass
            case Notice() | Retrying():
                self.watched.tell(event)
            case SubagentEvent(event=Result() as result) if step := self._step_of(event, result):
                self.watched.tell(step)
            case Switched():
                self.watched.tell(Moved(event.session))
                self.watched = self._watch(event.session)
        self.activity.apply(event)
        self.watched.wake()
