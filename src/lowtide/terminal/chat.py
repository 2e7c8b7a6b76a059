"""What the user can do in an interactive session. `keys.py` binds a key to each."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from lowtide.agent.agent import Agent
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Continued, TurnEnd, User
from lowtide.core.hunks import unified
from lowtide.core.live import Live
from lowtide.core.outcome import Outcome
from lowtide.terminal import pictures
from lowtide.terminal.dialogs import Dialogs
from lowtide.terminal.editor import Editor
from lowtide.terminal.menu import Numbered
from lowtide.terminal.recap import recap
from lowtide.terminal.rows import DIM
from lowtide.terminal.screen import Screen
from lowtide.terminal.transcript import Transcript
from lowtide.tools import images

_FLASH = 2.0  # seconds for which a hint takes the status line's place
_QUIT_HINT = "ctrl+c again to quit"


class Chat:
    def __init__(
        self,
        agent: Agent,
        *,
        screen: Screen,
        editor: Editor,
        transcript: Transcript,
        dialogs: Dialogs,
    ) -> None:
        self.agent, self.screen, self.editor = agent, screen, editor
        self.transcript, self.dialogs = transcript, dialogs
        self.tasks: set[asyncio.Task[None]] = set()
        self.shells: set[asyncio.Task[None]] = set()  # those of the tasks that run a `!command`
        self.began = 0.0  # when the work in hand did
        self._flash = ("", 0.0)
        agent.subscribe(self._hear)

    @property
    def hint(self) -> str:
        return self._flash[0] if time.monotonic() < self._flash[1] else ""

    async def aclose(self) -> None:
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    def pick_up(self) -> None:
        """Show where a resumed session stands, and run what it had queued."""
        session = self.agent.session
        recap(self.transcript, session)
        self.transcript.say(f"Resumed {session.id}.", DIM)
        if session.view.queue:
            self._start(self.agent.drain())

    def send(self, text: str, *, queue: bool = False) -> None:
        if text.startswith("!"):
            self.shells.add(task := self._start(self._shell(text)))
            task.add_done_callback(self.shells.discard)
        elif text.strip():
            self._start(self._submit(text, queue=queue))

    def interrupt(self) -> bool:
        """Stop whatever is going on, and say whether anything was."""
        menu = self.dialogs.menu
        if menu and not (isinstance(menu, Numbered) and self.agent.busy):
            menu.decide(None)
        elif self.shells:
            for task in self.shells:
                task.cancel()
        elif self.agent.busy:
            self.take_back()
            self._start(self.agent.interrupt())
        else:
            return False
        return True

    def take_back(self) -> bool:
        """Move the prompts that wait back into the editor."""
        if taken := self.agent.withdraw():
            self.editor.put_back(*taken)
        return bool(taken)

    def clear_or_quit(self) -> None:
        if self.editor.text:
            self.editor.take()
        elif self.hint == _QUIT_HINT:
            self.screen.stop()
        else:
            self._tell(_QUIT_HINT)

    def paste(self, text: str) -> None:
        """Some terminals paste nothing when the clipboard holds an image."""
        if not text:
            self.paste_image()
        elif self._is_prompt() and self._sees_images() and (found := pictures.dropped(text)):
            self.editor.attach(found)
        else:
            self.editor.paste(text)

    def paste_image(self) -> None:
        async def paste() -> None:
            if not (found := await asyncio.to_thread(pictures.from_clipboard)):
                raise UsageError("The clipboard holds no image. Copy one, or drop its file here.")
            self.editor.attach(found)

        self._start(paste())

    def write_outside(self) -> None:
        self._start(self.editor.write_outside())

    def toggle_reasoning(self) -> None:
        self.transcript.toggle_reasoning()
        self._tell(f"Reasoning is {'shown' if self.transcript.shows_reasoning else 'hidden'}")

    def _is_prompt(self) -> bool:
        """Whether the editor holds one. In a command or an answer, a path is meant as a path."""
        answering = self.dialogs.menu and not isinstance(self.dialogs.menu, Numbered)
        return not (answering or self.editor.text.startswith("!"))

    def _sees_images(self) -> bool:
        return bool(self.agent.host.model.config.images)

    def _hear(self, event: Live) -> None:
        if isinstance(event, User | Continued):
            self.dialogs.expected = False
        elif isinstance(event, TurnEnd) and not self.agent.session.view.queue:
            ending = "has failed" if event.outcome == "failed" else "is over"
            self.screen.notify_if_away(f"The turn {ending}")

    async def _submit(self, text: str, *, queue: bool) -> None:
        agent, left = self.agent, self.agent.session.id
        try:
            attached = [
                await asyncio.to_thread(images.admit, agent.host, data, label)
                for label, data in self.editor.images_in(text).items()
            ]
            command = agent.command_in(text)
            if command and command.idle:
                agent.require_idle(f"/{command.name}")
        except LowtideError:
            self.editor.put_back(text)  # nothing was done with it
            raise
        if command:
            self.transcript.command(text)
            self.dialogs.expected = not agent.session.view.in_turn
        outcome = await agent.submit(text, images=attached, queue=queue)
        if outcome.command == "resume" and agent.session.id != left:
            self.pick_up()
        elif outcome.command:  # all that there is to show of a turn has come as events
            self._show(outcome)

    def _show(self, outcome: Outcome) -> None:
        self.transcript.say(outcome.text.removesuffix(unified(outcome.hunks).rstrip()))
        self.transcript.diff(outcome.hunks)
        if outcome.prefill:
            self.editor.put_back(outcome.prefill)

    async def _shell(self, line: str) -> None:
        activity = self.transcript.activity
        self.transcript.prompt(line)
        try:
            self.transcript.say((await self.agent.shell(line[1:], typed=True)).text)
        except asyncio.CancelledError:
            self.transcript.say(activity.shell_output)
            self.transcript.say("[interrupted; the model was not told]")
            activity.shell_output = ""

    def _start(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        async def watched() -> None:
            try:
                await work
            except LowtideError as error:
                self.transcript.error(str(error))
            finally:
                self.tasks.discard(task)
                self.screen.refresh()

        if not self.tasks:
            self.began = time.monotonic()
        self.tasks.add(task := asyncio.create_task(watched()))
        return task

    def _tell(self, hint: str) -> None:
        self._flash = (hint, time.monotonic() + _FLASH)
