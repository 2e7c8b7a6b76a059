"""The interactive session: it joins the agent, the transcript, the draft and the screen."""

import asyncio
import re
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import structs
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from lowtide.agent.agent import Agent
from lowtide.agent.commands import find
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError
from lowtide.core.live import Live, ToolOutput
from lowtide.core.text import clean, one_line
from lowtide.plugins.permissions import Answer, Approval
from lowtide.terminal import commands, keys
from lowtide.terminal.completion import Completions
from lowtide.terminal.history import PromptHistory
from lowtide.terminal.menu import Menu, Picker, Question, listing
from lowtide.terminal.rows import ACCENT, BOLD, DIM, WARN, ScreenRow, block, clipped, spelled_out
from lowtide.terminal.screen import Screen
from lowtide.terminal.status import status
from lowtide.terminal.transcript import Transcript

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TICK = 0.1  # seconds
_FLASH = 2.0  # seconds for which a hint takes the status line's place
_PASTE_LINES, _PASTE_CHARS = 10, 1_500  # a larger paste stands in the draft as a label
_PASTED = re.compile(r"\[paste \d+: [\d,]+ \w+\]")
_ANSWERS: tuple[Answer, ...] = ("once", "session", "deny")
_QUIT_HINT = "ctrl+c again to quit"
_FEW = 3  # queued prompts, or lines of a running command, that are shown


async def converse(options: Options, first: str | None) -> int:
    chat = Chat()
    plugins = [*options.plugins, lambda host: commands.extend(chat, host)]
    options = structs.replace(options, ask=chat.approve, plugins=plugins)
    try:
        async with await Agent.open(options, chat.listen) as agent:
            await chat.run(agent, first)
        if agent.session.view.items:
            chat.transcript.add("end", [[(DIM, f"To go on: lowtide --session {agent.session.id}")]])
    finally:
        with suppress(OSError):  # the terminal may be gone
            chat.screen.flush()
    return 0


class Chat:
    agent: Agent
    draft: Buffer

    def __init__(self) -> None:
        self.screen = Screen()
        self.transcript = Transcript(self.screen.write, self.screen.width)
        self.transcript.hint = " (ctrl+o unfolds it)"
        self.menu: Menu | None = None
        self._choosing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._shells: dict[asyncio.Task[Any] | None, str] = {}  # each one's latest output
        self._pastes: dict[str, str] = {}
        self._since = 0.0  # when the work in hand began
        self._flash = ("", 0.0)

    async def run(self, agent: Agent, first: str | None) -> None:
        self.agent = agent
        self.draft = Buffer(
            completer=Completions(agent),
            history=PromptHistory(agent.settings.home / "history", agent.session.spills.redactor),
            complete_while_typing=True,
            on_text_changed=lambda draft: self.menu.typed(draft.text) if self.menu else None,
        )
        app = self.screen.build(self.draft, keys.bindings(self), self._compose)
        self._greet()
        if agent.session.view.items or agent.session.view.queue:
            self.pick_up()
        if first and first.strip():
            self._start(self._submit(first))
        try:
            with suppress(EOFError):
                await app.run_async()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def listen(self, event: Live) -> None:
        if isinstance(event, ToolOutput) and event.call == "!":
            self._shells = {task: (end + event.text)[-2000:] for task, end in self._shells.items()}
        self.transcript(event)
        self.screen.refresh()

    def pick_up(self) -> None:
        """Show where a resumed session stands, and run what it had queued."""
        session = self.agent.session
        self.transcript.recap(session.view.items)
        self.transcript.say(f"Resumed {session.id}.", DIM)
        if session.view.queue:
            self._start(self.agent.drain())

    def send(self) -> None:
        if self.draft.text.strip():
            self._start(self._submit(self._take_draft()))

    def interrupt(self) -> bool:
        """Stop whatever is going on, and say whether anything was."""
        if isinstance(self.menu, Picker):
            self.menu.decide(None)
        elif self._shells:
            for task in filter(None, self._shells):
                task.cancel()
        elif self.agent.busy:
            self.take_back()
            self._start(self.agent.interrupt())
        else:
            return False
        return True

    def take_back(self) -> bool:
        """Move the queued prompts back into the draft."""
        if taken := self.agent.withdraw():
            self._set_draft("\n".join(filter(None, [*map(self._labelled, taken), self.draft.text])))
        return bool(taken)

    def clear_or_quit(self) -> None:
        if self.draft.text:
            self._take_draft()
        elif self._hint == _QUIT_HINT:
            self.quit()
        else:
            self._tell(_QUIT_HINT)

    def quit(self) -> None:
        if (app := self.screen.app) and app.is_running and not app.is_done:
            app.exit()

    def paste(self, text: str) -> None:
        self.draft.insert_text(self._labelled(clean(text)))

    def toggle_reasoning(self) -> None:
        self.transcript.toggle_reasoning()
        self._tell(f"Reasoning is {'unfolded' if self.transcript.unfolded else 'folded'}")

    def show_result(self) -> None:
        if result := self.transcript.last_result:
            self.transcript.say(result.diff or result.text, DIM)

    def edit_draft(self) -> None:
        async def edit() -> None:
            self._set_draft((await commands.edited(self._unlabelled())).rstrip("\n"))
            if self.menu:  # it came up behind the editor, and has not been seen yet
                self.menu.typed(self.draft.text)

        self._start(edit())

    async def choose(self, menu: Menu) -> int | None:
        self.menu = menu
        self.screen.refresh()
        try:
            return await menu.answer
        finally:
            self.menu = None
            if isinstance(menu, Picker):
                self.draft.reset()

    async def approve(self, approval: Approval) -> Answer:
        """The action goes to the scrollback, where there is room for all of it."""
        async with self._choosing:
            width, transcript = self.screen.width(), self.transcript
            asked = spelled_out(f"{approval.tool} needs your approval: {approval.reason}")
            rows = block(asked, f"{BOLD} {WARN}", width, [(f"{BOLD} {WARN}", "? ")])
            for line in spelled_out(approval.action).split("\n"):
                rows += block(line, "", width, [(WARN, "  │ ")])
            transcript.add("approval", rows)
            self.screen.notify("An approval waits")
            labels = ("Yes, once", f"Yes, for this session: {spelled_out(approval.scope)}", "No")
            size = f" (all {len(rows) - 1} rows above)" if len(rows) > _PASTE_LINES else ""
            chosen = await self.choose(Question(f"Allow it{size}?", labels))
            if chosen is None:
                return "deny"
            transcript.add("approval", block(labels[chosen], DIM, width, [(DIM, "  → ")]))
            return _ANSWERS[chosen]

    async def _submit(self, text: str) -> None:
        agent, transcript = self.agent, self.transcript
        if text.startswith("!"):
            transcript.prompt(text)
            transcript.say(await self._shell(text[1:]))
        elif text.strip() == "/exit":
            self.quit()
        elif find(agent.host.commands, text):
            transcript.prompt(text)
            transcript.say((await agent.submit(text)).text)
        else:
            await agent.submit(text)  # all that there is to show of a turn comes as events

    async def _shell(self, command: str) -> str:
        task = asyncio.current_task()
        self._shells[task] = ""
        try:
            return (await self.agent.shell(command, typed=True)).text
        except asyncio.CancelledError:
            return f"{self._shells[task].rstrip()}\n[interrupted; the model was not told]".lstrip()
        finally:
            del self._shells[task]

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        async def watched() -> None:
            try:
                await work
            except LowtideError as error:
                self.transcript.error(str(error))
            finally:
                self._tasks.discard(task)
                self.screen.refresh()

        if not self._tasks:
            self._since = time.monotonic()
        self._tasks.add(task := asyncio.create_task(watched()))

    def _greet(self) -> None:
        place, home = self.agent.workspace, Path.home()
        shown = Path("~", place.relative_to(home)) if place.is_relative_to(home) else place
        width = self.screen.width()
        name = clipped([(f"{BOLD} {ACCENT}", "lowtide"), (DIM, f"  {shown}")], width)
        hints = "/help for commands and keys · @ names a file · ! runs a command"
        self.transcript.add("greeting", [name, *block(hints, DIM, width)])

    def _compose(self) -> tuple[list[ScreenRow], list[ScreenRow]]:
        """The rows above the draft, and those below it."""
        width, now = self.screen.width(), time.monotonic()
        above = [] if self.menu else self.transcript.live()
        for output in self._shells.values():
            lines = (line.rpartition("\r")[2] for line in output.rstrip().split("\n")[-_FEW:])
            above += [clipped([(DIM, f"  {line}")], width) for line in lines if line]
        if self.menu:
            above += [[], *self.menu.rows(width)]
        elif self.agent.busy or self._shells:
            spinner = _SPINNER[int(now / _TICK) % len(_SPINNER)]
            doing = self.transcript.activity if self.agent.busy else "Running"
            remark = f" · {now - self._since:.0f}s · esc to interrupt"
            above += [[], clipped([(ACCENT, f"{spinner} {doing}"), (DIM, remark)], width)]
        queue = [queued.text for queued in self.agent.session.view.queue.values()]
        above += [clipped([(DIM, f"  queued: {one_line(t, width)}")], width) for t in queue[-_FEW:]]
        if self._tasks or self._hint:
            self.screen.refresh(_TICK)
        return [*above, []], self._footer(width)

    def _footer(self, width: int) -> list[ScreenRow]:
        if (state := self.draft.complete_state) and state.completions and not self.menu:
            entries = [(c.display_text, c.display_meta_text) for c in state.completions]
            return listing(entries, state.complete_index, width)
        hint = self._hint
        if isinstance(self.menu, Question):
            hint = "↑↓ then enter to answer" if self.draft.text else "1, 2 or 3 to answer"
            hint += " · esc to interrupt"
        return [clipped([(DIM, f"  {hint}")], width) if hint else status(self.agent, width)]

    @property
    def _hint(self) -> str:
        return self._flash[0] if time.monotonic() < self._flash[1] else ""

    def _tell(self, hint: str) -> None:
        self._flash = (hint, time.monotonic() + _FLASH)

    def _set_draft(self, text: str) -> None:
        self.draft.document = Document(text)

    def _take_draft(self) -> str:
        text, history = self._unlabelled(), self.draft.history
        if history.get_strings()[-1:] != [text]:
            history.append_string(text)
        self.draft.reset()
        return text

    def _labelled(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _PASTE_LINES and len(text) <= _PASTE_CHARS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        self._pastes[label := f"[paste {len(self._pastes) + 1}: {size}]"] = text
        return label

    def _unlabelled(self) -> str:
        return _PASTED.sub(lambda label: self._pastes.get(label[0], label[0]), self.draft.text)
