"""Line-by-line mode, for pipes and dumb terminals: answers on stdout, and the rest on stderr."""

import sys

from msgspec import structs

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Reply, User
from lowtide.core.live import Delta, Live
from lowtide.core.text import inert
from lowtide.plugins import Prompt
from lowtide.plugins.permissions import MODES, stricter
from lowtide.terminal.line_dialogs import WIDTH, LineDialogs, print_rows
from lowtide.terminal.stdin import Lines
from lowtide.terminal.transcript import Transcript


class Plain:
    def __init__(self) -> None:
        self.transcript = Transcript(print_rows, lambda: WIDTH)
        self._lines, self._typed = Lines(), sys.stdin.isatty()
        self.dialogs = LineDialogs(self._lines, self.transcript)

    async def set_up(self, options: Options) -> str | None:
        from lowtide.agent.setup_questions import SetupQuestions

        return await SetupQuestions(options, self.dialogs.question, self.transcript.say).lead()

    async def converse(self, options: Options, first: Prompt | None) -> int:
        """Return 1 if any prompt failed, else 0. Beside a `first` one, a pipe holds no others."""
        if self._typed:
            dialogs = self.dialogs
            options = structs.replace(options, ask=dialogs.approve, question=dialogs.question)
        async with await Agent.open(options, self._hear) as agent:
            failed = (await agent.drain()).status == "failed"
            if first:
                failed |= not await self._run(agent, first.text, data=first.data, typed=True)
            while (self._typed or not first) and (line := await self._lines.read("› ")) is not None:
                if line.strip() in ("/quit", "/exit"):
                    break
                if line.strip():
                    failed |= not await self._run(agent, line, data="", typed=self._typed)
        return 1 if failed else 0

    async def _run(self, agent: Agent, line: str, *, data: str, typed: bool) -> bool:
        """Say whether it went well."""
        try:
            if line.startswith("!"):
                outcome = await agent.shell(line[1:], typed=typed)
            else:
                if not typed:
                    _refuse_looser_mode(agent, line)
                outcome = await agent.submit(line, data=data)
        except LowtideError as error:
            self.transcript.error(str(error))
            return False
        if outcome.command:
            _answer(outcome.text)
            _answer(outcome.prefill or "")
        return outcome.status != "failed"

    def _hear(self, event: Live) -> None:
        if isinstance(event, Reply):
            _answer(event.text)
            self.transcript(Reply(calls=event.calls))
        elif not isinstance(event, Delta | User):
            self.transcript(event)


def _refuse_looser_mode(agent: Agent, line: str) -> None:
    """A pipe may hold anybody's text, and its `!` lines are held to the mode."""
    allowed = agent.options.permission_mode or agent.permissions.chosen
    for mode in MODES:
        if line.split() == ["/permissions", mode] and stricter(mode, allowed) != mode:
            raise UsageError(f"A piped line cannot loosen the mode. Use --permission-mode {mode}.")


def _answer(text: str) -> None:
    if text.strip():
        print(inert(text), flush=True)
