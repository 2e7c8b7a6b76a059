"""The interactive session: it puts the screen, the editor and the agent together."""

from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import structs

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.config.sections import TerminalView
from lowtide.core.events import Result
from lowtide.core.live import Live
from lowtide.plugins import Prompt
from lowtide.terminal import commands, foot, keys
from lowtide.terminal.chat import Chat
from lowtide.terminal.completion import Completions
from lowtide.terminal.dialogs import Dialogs
from lowtide.terminal.editor import Editor
from lowtide.terminal.history import PromptHistory
from lowtide.terminal.rows import ACCENT, BOLD, DIM, block, clipped
from lowtide.terminal.screen import Screen
from lowtide.terminal.transcript import Transcript

_HINTS = "/help for commands and keys · @ names a file · ! runs a command"


class Interactive:
    """All that is there before an agent is."""

    def __init__(self) -> None:
        self.editor = Editor()
        self.screen = Screen(self.editor)
        self.transcript = Transcript(self.screen.write, self.screen.width)
        self.transcript.hint = " (ctrl+o shows it)"
        self.dialogs = Dialogs(self.screen, self.editor, self.transcript)
        # What the agent says as it opens, which belongs below the recap.
        self._early: list[Live] | None = None

    async def set_up(self, options: Options) -> str | None:
        from lowtide.agent.setup_questions import SetupQuestions

        def tell(text: str) -> None:
            self.transcript.say(text)
            self.screen.flush()

        self.dialogs.expected = True
        with self._printing():
            return await SetupQuestions(options, self.dialogs.question, tell).lead()

    async def converse(self, options: Options, first: Prompt | None) -> int:
        options = structs.replace(
            options,
            ask=self.dialogs.approve,
            question=self.dialogs.question,
            plugins=[*options.plugins, partial(commands.extend, self.screen)],
        )
        with self._printing():
            self._early, self.dialogs.expected = [], False
            async with await Agent.open(options, self._hear) as agent:
                await self._chat(agent, first)
            if agent.session.view.items:
                self.transcript.say(f"To go on: lowtide --session {agent.session.id}", DIM)
        return 0

    async def _chat(self, agent: Agent, first: Prompt | None) -> None:
        buffer, view = self.editor.buffer, agent.session.view
        buffer.completer = Completions(agent)
        buffer.history = PromptHistory(
            agent.settings.home / "history", agent.session.spills.redactor
        )
        self.screen.notifying = agent.settings.section(TerminalView)
        self._greet(agent.workspace)
        chat = Chat(
            agent,
            screen=self.screen,
            editor=self.editor,
            transcript=self.transcript,
            dialogs=self.dialogs,
        )
        async with aclosing(chat):
            if view.items or view.queue:
                chat.pick_up()
            early, self._early = self._early or [], None
            for event in early:
                if not isinstance(event, Result):  # the recap has those that a crash left open
                    self.transcript(event)
            if first:
                chat.send(first.text)
            await self.screen.run(keys.bindings(chat), partial(foot.compose, chat))

    @contextmanager
    def _printing(self) -> Iterator[None]:
        try:
            yield
        finally:
            with suppress(OSError):  # the terminal may be gone
                self.screen.flush()

    def _hear(self, event: Live) -> None:
        if self._early is not None:
            self._early.append(event)
        else:
            self.transcript(event)
            self.screen.refresh()

    def _greet(self, place: Path) -> None:
        home, width = Path.home(), self.screen.width()
        shown = Path("~", place.relative_to(home)) if place.is_relative_to(home) else place
        name = clipped([(f"{BOLD} {ACCENT}", "lowtide"), (DIM, f"  {shown}")], width)
        self.transcript.add("greeting", [name, *block(_HINTS, DIM, width)])
