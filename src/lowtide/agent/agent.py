"""The agent: it takes what the user submits, and runs it. Every interface drives this."""

from collections.abc import Sequence
from typing import Self

from msgspec import structs

from lowtide.agent import commands
from lowtide.agent.options import Options
from lowtide.agent.runtime import Runtime
from lowtide.agent.shell import run_shell
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Dequeued, Image, Queued
from lowtide.core.hunks import unified
from lowtide.core.live import Emit
from lowtide.core.outcome import Outcome
from lowtide.core.phrase import Phrase, Text
from lowtide.core.text import clean
from lowtide.plugins import Command, Continue, Prefill, Prompt
from lowtide.plugins.commands import Diff, Reaction

_INTERRUPTED = Outcome("Interrupted.", "interrupted")
_WITHDRAWN = Outcome("", "interrupted", "withdrawn")


class Agent(Runtime):
    """Made by `open`."""

    def __init__(self, options: Options) -> None:
        super().__init__(options, commands.register)
        # How the turn ended that delivered each queued prompt whose sender still waits.
        self._awaited: dict[tuple[str, int], Outcome | None] = {}
        self._closed = False

    @classmethod
    async def open(cls, options: Options | None = None, listener: Emit | None = None) -> Self:
        """`listener` also gets the warnings of start-up, which come before `subscribe` can."""
        agent = cls(options or Options())
        if listener:
            agent.subscribe(listener)
        await agent._start()
        return agent

    def command_in(self, text: str) -> Command | None:
        """The command that `text` calls, or None if it is a prompt. An unknown one is refused."""
        found = commands.find(self.host.commands, text)
        return found[0] if found else None

    async def submit(
        self, text: str, *, images: Sequence[Image] = (), data: str = "", queue: bool = False
    ) -> Outcome:
        """Run a prompt or a slash command. `data` goes with the prompt, as piped input does.

        While a turn runs, a prompt steers it from its next step, or with `queue` waits for its end.
        A turn that fails is an outcome. A command that is refused raises `LowtideError`.
        """
        text = clean(text)
        if self._closed:
            raise UsageError("The agent is closed.", code="agent-closed")
        if not text.strip():
            raise UsageError("The prompt is empty.", code="empty-prompt")
        prompt = Prompt(text, images, clean(data))
        if text.lstrip().startswith("/") and not self.busy and self._settings_changed:
            async with self._in_order():
                await self._reload()
        if found := commands.find(self.host.commands, text):
            return await self._command(*found, typed=prompt, queue=queue)
        return await self._send(prompt, queue=queue)

    async def shell(self, command: str, *, typed: bool) -> Outcome:
        """Run `!command`. Unless a person `typed` it, it is held to the permission mode."""
        return Outcome(await run_shell(self.host, command, confined=not typed), command="!")

    async def drain(self, through: int | None = None) -> Outcome:
        """Run the queued prompts, such as those that a crash left, up to the one numbered so."""
        outcome, session = Outcome("", "interrupted"), self.session
        async with self._in_order():
            for seq, queued in tuple(session.view.queue.items()):
                waiting = seq in session.view.queue and session is self.session
                if waiting and (through is None or seq <= through) and not self._closed:
                    prompt = Prompt(queued.text, queued.images, queued.data)
                    outcome = await self._interruptible(self._turn(prompt, seq)) or _INTERRUPTED
        return outcome

    def withdraw(self, seq: int | None = None) -> list[str]:
        """Take back the queued prompt numbered `seq`, or all of them, and return their texts."""
        taken = {n: queued for n, queued in self.session.view.queue.items() if seq in (None, n)}
        if taken:
            self.session.append(Dequeued(list(taken)))
        return [queued.text for queued in taken.values()]

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await self.interrupt()
            await self._leave(self._open, self._sweeper)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send(self, prompt: Prompt, *, queue: bool) -> Outcome:
        session = self.session
        if not (self.busy or session.view.queue):
            return await self._run(prompt)
        steer = session.view.in_turn and not queue
        seq = session.append(Queued(prompt.text, steer, list(prompt.images), prompt.data)).seq
        self._awaited[session.id, seq] = None
        try:
            await self.drain(seq)
        finally:
            outcome = self._awaited.pop((session.id, seq))
        if session is not self.session and seq in session.view.queue:  # a command left it behind
            return await self._send(prompt, queue=queue)
        return outcome or (_INTERRUPTED if seq in session.view.queue else _WITHDRAWN)

    async def _run(self, opening: Prompt | Continue) -> Outcome:
        async with self._in_order():
            return await self._interruptible(self._turn(opening)) or _INTERRUPTED

    async def _turn(self, opening: Prompt | Continue, queued: int | None = None) -> Outcome:
        if self._settings_changed:
            await self._reload()
        if queued and queued not in self.session.view.queue:  # taken back at the last moment
            return _WITHDRAWN
        self.sessions.touch(self.session.id)
        turn, outcome = self._open.turn(), _INTERRUPTED
        try:
            outcome = await turn.run(opening, queued)
            return outcome
        finally:
            for seq in filter(None, [queued, *turn.delivered]):
                if (key := (self.session.id, seq)) in self._awaited:
                    self._awaited[key] = structs.replace(outcome, steered=seq != queued)

    async def _command(
        self, command: Command, argument: str, *, typed: Prompt, queue: bool
    ) -> Outcome:
        if command.idle:
            self.require_idle(f"/{command.name}")
            async with self._in_order():
                reaction = await self._interruptible(_reaction(command, argument))
        else:
            reaction = await _reaction(command, argument)
        match reaction:
            case None:
                return structs.replace(_INTERRUPTED, command=command.name)
            case Prompt():
                data = "\n\n".join(filter(None, [clean(reaction.data), typed.data]))
                prompt = Prompt(clean(reaction.text), [*reaction.images, *typed.images], data)
                return await self._send(prompt, queue=queue)
            case Continue():
                return await self._run(reaction)
            case Diff():
                text = f"{reaction.text}\n{unified(reaction.hunks)}".rstrip()
                shown = _answer(command, reaction.text)
                return structs.replace(shown, text=text, hunks=reaction.hunks)
            case Prefill():
                return structs.replace(_answer(command, reaction.text), prefill=reaction.prompt)
        return _answer(command, reaction)


def _answer(command: Command, text: Text) -> Outcome:
    phrase = text if isinstance(text, Phrase) else None
    return Outcome(str(text), command=command.name, phrase=phrase)


async def _reaction(command: Command, argument: str) -> Reaction:
    try:
        return await command.run(argument) or ""
    except LowtideError:
        raise
    except Exception as error:  # a plugin's command may raise anything
        raise LowtideError(
            f"/{command.name} failed: {error!r}",
            code="command-failed",
            name=command.name,
            error=repr(error),
        ) from error
