"""The agent, for programs."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from msgspec import Struct

from lowtide.agent import agent as inner
from lowtide.agent.goal_options import goal_command
from lowtide.agent.options import Options
from lowtide.api.bridge import wait
from lowtide.api.functions import tool
from lowtide.config.settings import Patch
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Cause
from lowtide.core.live import Emit, Live
from lowtide.core.outcome import Outcome
from lowtide.plugins import Host, Tool
from lowtide.plugins.commands import Questioner
from lowtide.plugins.permissions import MODES, Asker, Mode
from lowtide.tools.images import Sources, attached


class AgentOptions(TypedDict, total=False):
    tools: Sequence[Callable[..., Any] | Tool]
    workspace: str | Path
    home: str | Path
    profile: str
    patches: Sequence[Patch]
    model: str
    session: str
    resume: bool
    here: bool
    permission_mode: Mode
    allow_hosts: Sequence[str]
    ask: Asker
    question: Questioner
    max_steps: int
    max_cost: float
    plugins: Sequence[Callable[[Host], None]]
    on_event: Emit


class Answer(Struct, frozen=True):
    text: str
    session: str  # pass it as `session` to go on
    cost: float | None  # USD for the whole session, if the model's prices are known


class RunFailed(LowtideError):
    """A turn failed or was interrupted. Its session is sound, and can be resumed."""

    def __init__(self, message: str, session: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.session, self.cause = session, cause


def run(
    prompt: str,
    *,
    data: str = "",
    images: Sources = (),
    until: str | None = None,
    **options: Unpack[AgentOptions],
) -> Answer:
    """One turn, from synchronous code."""

    async def once() -> Answer:
        async with Agent(**options) as agent:
            return await agent.run(prompt, data=data, images=images, until=until)

    return wait(once())


class Agent:
    """One session, open within `async with`."""

    def __init__(self, **options: Unpack[AgentOptions]) -> None:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        tools = [each if isinstance(each, Tool) else tool(each) for each in given.pop("tools", ())]
        self._listener: Emit | None = given.pop("on_event", None)
        for key in given.keys() & {"workspace", "home"}:
            given[key] = Path(given[key]).expanduser().absolute()
        if not given.get("workspace", Path()).is_dir():
            raise UsageError(f"The workspace {given['workspace']} is not a folder. Make it first.")
        if given.get("permission_mode", MODES[0]) not in MODES:
            raise UsageError(f"permission_mode must be one of: {', '.join(MODES)}.")

        def add_tools(host: Host) -> None:
            for each in tools:
                host.add_tool(each)

        given["plugins"] = [*given.get("plugins", ()), add_tools]
        self._options = Options(**given)
        self._open: inner.Agent | None = None

    async def __aenter__(self) -> Self:
        self._open = await inner.Agent.open(self._options, self._listener)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._agent.aclose()

    @property
    def session(self) -> str:
        return self._agent.session.id

    @property
    def queued(self) -> dict[int, str]:
        """The prompts that wait, by the ids that `withdraw` takes."""
        return {seq: queued.text for seq, queued in self._agent.session.view.queue.items()}

    async def run(
        self, prompt: str, *, data: str = "", images: Sources = (), until: str | None = None
    ) -> Answer:
        """Run a prompt or a slash command, after any that came before it.

        `data` goes with it as piped input does. Work goes on until the command `until` passes.
        """
        if until is not None:
            prompt = goal_command(prompt, until, max_steps=self._options.max_steps)
        admitted = attached(self._agent.host, images)  # in no thread, so prompts keep their order
        outcome = await self._agent.submit(prompt, images=admitted, data=data, queue=True)
        return self._answer(outcome)

    async def steer(self, message: str, *, images: Sources = ()) -> Answer:
        """Deliver `message` at the running turn's next step, and return that turn's answer."""
        admitted = attached(self._agent.host, images)
        return self._answer(await self._agent.submit(message, images=admitted))

    def withdraw(self, queued: int | None = None) -> list[str]:
        """Take back one waiting prompt, or all of them, and return their texts."""
        return self._agent.withdraw(queued)

    async def stream(self, prompt: str, *, images: Sources = ()) -> AsyncGenerator[Live | Answer]:
        """`run`, as its events and last its `Answer`. Closing the stream interrupts the turn."""
        events: asyncio.Queue[Live | None] = asyncio.Queue()
        unsubscribe = self._agent.subscribe(events.put_nowait)
        work = asyncio.create_task(self.run(prompt, images=images))
        work.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            yield await work
        finally:
            unsubscribe()
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    async def interrupt(self) -> None:
        await self._agent.interrupt()

    def clear_session(self) -> int:
        """Run micro-compaction now, and return the tokens freed."""
        self._agent.require_idle("clear_session")
        return self._agent.engine.clear_session()

    def _answer(self, outcome: Outcome) -> Answer:
        if outcome.status != "done":
            raise RunFailed(outcome.text or "Interrupted.", self.session, outcome.cause)
        text = "\n\n".join(filter(None, [outcome.text, outcome.prefill]))
        return Answer(text, self.session, self._agent.session.view.totals.cost)

    @property
    def _agent(self) -> inner.Agent:
        if self._open is None:
            raise UsageError("The agent is not open. Write `async with lowtide.Agent() as agent`.")
        return self._open
