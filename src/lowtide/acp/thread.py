"""One of the editor's sessions: an agent, and the ordered stream of its updates."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex
from typing import Any, Self

from acp import Client, schema
from msgspec import structs

from lowtide.acp import bookmarks
from lowtide.acp.content import code_block, diffs, said, verbatim
from lowtide.acp.dialogs import Dialogs
from lowtide.acp.updates import Updates
from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError
from lowtide.core.events import Attempt, Checkpoint, Reply, Rewind
from lowtide.core.live import Live, SubagentEvent, Switched, ToolOutput
from lowtide.core.outcome import Outcome
from lowtide.core.text import spelled_out
from lowtide.plugins import Command, Host, Prompt, Question
from lowtide.plugins.permissions import MODES, Answer, Approval, Denial
from lowtide.tools.images import admit

_PLAN = "plan"  # to an editor, plan mode is one more mode
_STOPS: dict[str | None, Any] = {"length": "max_tokens", "filtered": "refusal"}
_OUTPUT_EVERY = 0.2  # seconds; an update replaces the last one, so they need not be many


class Thread:
    """`id` is the editor's name for it. It stays when a command such as /new switches session."""

    id: str
    agent: Agent
    _dialogs: Dialogs
    _mode_sent: str

    def __init__(self, client: Client, updates: Updates) -> None:
        self._client, self._updates = client, updates
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None
        self._output_timer: asyncio.TimerHandle | None = None

    @classmethod
    async def open(
        cls, client: Client, options: Options, *, known_as: str | None, forms: bool
    ) -> Self:
        assert options.workspace
        thread = cls(client, Updates(options.workspace))
        options = structs.replace(
            options,
            ask=thread._approve,
            question=thread._question,
            plugins=[*options.plugins, _add_queue],
        )
        early: list[Live] = []
        listener = early.append
        thread.agent = agent = await Agent.open(options, lambda event: listener(event))
        thread.id = known_as or agent.session.id
        thread._dialogs, thread._mode_sent = Dialogs(client, thread.id, forms=forms), thread._mode
        listener = thread._hear
        for event in agent.session.events():
            thread._post(*thread._updates.past(event))
        for notice in early:
            thread._post(*thread._updates.live(notice))
        thread._post(thread._commands())
        if known_as != options.session:
            moved = f"This thread went on in {agent.session.id}. `/resume {known_as}` goes back."
            thread._post(said(f"\n\n{moved}\n\n"))
        return thread

    @property
    def modes(self) -> schema.SessionModeState:
        names = [*MODES, _PLAN] if _PLAN in self.agent.host.commands else MODES
        modes = [schema.SessionMode(id=name, name=name) for name in names]
        return schema.SessionModeState(current_mode_id=self._mode, available_modes=modes)

    async def set_mode(self, mode: str) -> None:
        if mode == _PLAN and _PLAN in self.agent.host.commands:
            await self.agent.submit("/plan")
        else:
            await self.agent.submit(f"/permissions {mode}")
            if self._mode == _PLAN:
                await self.agent.submit("/plan off")
        self._follow_mode()

    def start(self) -> None:
        """Begin to send updates. An editor drops those of a session that it does not know yet."""
        self._sender = self._sender or asyncio.create_task(self._send())

    async def flush(self) -> None:
        self.start()
        await self._outbox.join()

    async def prompt(self, text: str, images: Sequence[bytes]) -> schema.PromptResponse:
        """One that comes during a turn steers it, and ends when that turn does."""
        agent = self.agent
        try:
            admitted = [await asyncio.to_thread(admit, agent.host, image) for image in images]
            command = agent.command_in(text)
            queue = command is not None and command.name == "queue"
            outcome = await agent.submit(text, images=admitted, queue=queue)
            self._show(outcome)
        finally:
            self._follow_mode()
            await self.flush()
        if outcome.status == "failed":
            raise LowtideError(outcome.text)
        if outcome.status == "interrupted":
            return schema.PromptResponse(stop_reason="cancelled")
        return schema.PromptResponse(stop_reason=_STOPS.get(outcome.cause, "end_turn"))

    async def cancel(self) -> None:
        self.agent.withdraw()
        await self.agent.interrupt()

    async def aclose(self) -> None:
        await self.agent.aclose()
        if self._sender:
            await self.flush()
            self._sender.cancel()

    @property
    def _mode(self) -> str:
        permissions = self.agent.permissions
        return _PLAN if permissions.read_only_for else permissions.mode

    def _show(self, outcome: Outcome) -> None:
        if outcome.command and outcome.status == "done" and outcome.text:
            self._post(said(code_block(outcome.text, "diff" if outcome.hunks else "")))
        if outcome.prefill:  # the protocol has no way into the editor's box
            self._post(said(f"To change and send:\n{code_block(outcome.prefill)}"))

    def _hear(self, event: Live) -> None:
        self._post(*self._updates.live(event))
        self._follow_mode()
        match event:
            case Reply() | Checkpoint() | Attempt() | Rewind():
                view, window = self.agent.engine.view, self.agent.engine.budget.window
                spent = view.totals.cost
                cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
                self._post(schema.UsageUpdate(used=view.count, size=window, cost=cost))
            case ToolOutput() | SubagentEvent(event=ToolOutput()) if not self._output_timer:
                loop = asyncio.get_running_loop()
                self._output_timer = loop.call_later(_OUTPUT_EVERY, self._post_outputs)
            case Switched():
                bookmarks.leave(self.agent.sessions, self.id, event.session)
                self._post(self._commands())

    def _post_outputs(self) -> None:
        self._output_timer = None
        self._post(*self._updates.outputs())

    def _follow_mode(self) -> None:
        if self._mode != self._mode_sent:
            self._mode_sent = self._mode
            self._post(schema.CurrentModeUpdate(current_mode_id=self._mode))

    def _post(self, *updates: Any) -> None:
        for update in updates:
            self._outbox.put_nowait(update)

    async def _send(self) -> None:
        while True:
            update = await self._outbox.get()
            with suppress(ConnectionError):  # the editor has gone, and the server is closing
                await self._client.session_update(self.id, update)
            self._outbox.task_done()

    async def _approve(self, approval: Approval) -> Answer:
        if self._sender is None:  # the editor does not know of this session yet
            return "deny"
        await self.flush()
        asked = verbatim(spelled_out(f"{approval.action}\n\nAsked because {approval.reason}."))
        shown = self._updates.asking(approval)
        call = schema.ToolCallUpdate(
            tool_call_id=shown or token_hex(8),
            title=None if shown else approval.tool,
            content=[*diffs(self.agent.workspace, approval.hunks), asked],
        )
        answer = await self._dialogs.approve(approval, call)
        if answer == Denial(""):
            self._post(said("\n\nDeclined. Say why in your next message.\n\n"))
            await asyncio.shield(self.agent.interrupt())  # which may well cancel this very call
        return answer

    async def _question(self, question: Question) -> str | None:
        if self._sender is None:
            return None
        await self.flush()
        return await self._dialogs.question(question)

    def _commands(self) -> schema.AvailableCommandsUpdate:
        commands = [
            {"name": c.name, "description": c.help, "input": {"hint": c.usage} if c.usage else None}
            for c in self.agent.host.commands.values()
        ]
        listed = [schema.AvailableCommand.model_validate(command) for command in commands]
        return schema.AvailableCommandsUpdate(available_commands=listed)


def _add_queue(host: Host) -> None:
    """An editor has one way to send, and that steers."""

    async def queue(text: str) -> Prompt | str:
        return Prompt(text) if text else "Write /queue PROMPT."

    host.add_command(Command("queue", "Send a prompt after this turn", queue, "PROMPT"))
