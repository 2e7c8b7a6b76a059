"""Line-by-line mode, for pipes and dumb terminals: answers on stdout, and the rest on stderr."""

import asyncio
import sys
import termios
import threading
from contextlib import suppress

from msgspec import structs

from lowtide.agent import commands
from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Reply, User
from lowtide.core.live import Delta, Live
from lowtide.core.text import inert
from lowtide.plugins.permissions import Answer, Approval
from lowtide.terminal.rows import ScreenRow, safe, spelled_out, text_of
from lowtide.terminal.transcript import Transcript

_WIDTH = 200
_LONGEST_LINE = 64 << 20
_ANSWERS: dict[str, Answer] = {"1": "once", "y": "once", "2": "session"}


async def converse(options: Options, first: str | None) -> int:
    """Run `first`, then each line of stdin. Return 1 if any of them failed, else 0."""
    transcript, lines = Transcript(_remark, lambda: _WIDTH), _Lines()

    def listen(event: Live) -> None:
        if isinstance(event, Reply):
            _answer(event.text)
            transcript(Reply(calls=event.calls))
        elif not isinstance(event, Delta | User):
            transcript(event)

    options = structs.replace(options, ask=lines.approve if sys.stdin.isatty() else None)
    async with await Agent.open(options, listen) as agent:
        failed = (await agent.drain()).status == "failed"
        line = first or await lines.read("› ")
        while line is not None and line.strip() not in ("/quit", "/exit"):
            try:
                failed |= bool(line.strip()) and not await _run(agent, line)
            except LowtideError as error:
                transcript.error(str(error))
                failed = True
            line = await lines.read("› ")
    return int(failed)


async def _run(agent: Agent, line: str) -> bool:
    if line.startswith("!"):
        _answer((await agent.shell(line[1:], typed=sys.stdin.isatty())).text)
        return True
    is_command = commands.find(agent.host.commands, line)
    outcome = await agent.submit(line)
    if is_command:
        _answer(outcome.text)
    return outcome.status != "failed"


def _answer(text: str) -> None:
    if text.strip():
        print(inert(text), flush=True)


def _remark(rows: list[ScreenRow]) -> None:
    print("\n".join(safe(text_of(row)) for row in rows), file=sys.stderr)


class _Lines:
    """Stdin, read aside so that background jobs and signals are served while it waits."""

    def __init__(self) -> None:
        # Not sys.stdin, whose lock a waiting thread would hold while Python shuts down.
        self._file = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115

    async def read(self, prompt: str) -> str | None:
        if self._file.isatty():
            print(prompt, end="", file=sys.stderr, flush=True)
        loop, arrived = asyncio.get_running_loop(), asyncio.Queue[bytes]()

        def wait() -> None:
            data = b""
            with suppress(OSError):
                data = self._file.readline(_LONGEST_LINE + 1)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrived.put_nowait, data)

        threading.Thread(target=wait, daemon=True).start()
        if len(data := await arrived.get()) > _LONGEST_LINE:
            raise UsageError("A line is over 64 MiB. Save it as a file, and name that instead.")
        try:
            return data.decode("utf-8-sig").rstrip("\r\n") if data else None
        except UnicodeDecodeError:
            raise UsageError("The input is not UTF-8. Convert it first.") from None

    async def approve(self, approval: Approval) -> Answer:
        asked = f"Allow {approval.tool}? {approval.reason}.\n{approval.action}"
        print(spelled_out(asked), file=sys.stderr)
        termios.tcflush(self._file, termios.TCIFLUSH)  # what was typed ahead is no answer
        choices = f"1 once, 2 {spelled_out(approval.scope)} for this session, 3 no: "
        return _ANSWERS.get((await self.read(choices) or "").strip().lower(), "deny")
