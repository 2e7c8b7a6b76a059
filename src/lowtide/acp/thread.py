"""One of the editor's sessions: an agent, and the ordered stream of its updates."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from acp import Client, RequestError, schema
from msgspec import structs

from lowtide.acp.updates import Updates, fenced, said, verbatim
from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError
from lowtide.core.events import Checkpoint, Reply, User
from lowtide.core.live import Live
from lowtide.plugins.permissions import MODES, Answer, Approval

_STOPS: dict[str, Any] = {"length": "max_tokens", "filtered": "refusal"}


class Thread:
    """`id` is the editor's name for it. It stays when a command such as /new switches session."""

    id: str
    agent: Agent

    def __init__(self, client: Client, updates: Updates) -> None:
        self._client, self._updates = client, updates
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._sender: asyncio.Task[None] | None = None
        self._prompts = 0
        self._finish = "stop"

    @classmethod
    async def open(cls, client: Client, options: Options) -> Self:
        assert options.workspace
        thread = cls(client, Updates(options.workspace))
        early: list[Live] = []
        thread.agent = agent = await Agent.open(
            structs.replace(options, ask=thread._ask), early.append
        )
        thread.id = agent.session.id
        for event in agent.session.events():
            thread._post(*thread._updates.past(event))
        for warning in early:
            thread._post(*thread._updates.live(warning))
        agent.subscribe(thread._hear)
        thread._post(thread._commands())
        return thread

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=mode, name=mode) for mode in MODES]
        current = self.agent.permissions.mode
        return schema.SessionModeState(current_mode_id=current, available_modes=modes)

    def start(self) -> None:
        """Begin to send updates. An editor drops those of a session that it does not know yet."""
        self._sender = self._sender or asyncio.create_task(self._send())

    async def flush(self) -> None:
        self.start()
        await self._outbox.join()

    async def prompt(self, text: str) -> schema.PromptResponse:
        agent, mode, prompts = self.agent, self.agent.permissions.mode, self._prompts
        try:
            outcome = await agent.submit(text)
            command = self._prompts == prompts
            if command and outcome.status == "done":
                self._post(said(fenced(outcome.text)))
            if command and agent.permissions.mode != mode:
                self._post(schema.CurrentModeUpdate(current_mode_id=agent.permissions.mode))
        finally:
            await self.flush()
        if outcome.status == "failed":
            raise LowtideError(outcome.text)
        if outcome.status == "interrupted":
            return schema.PromptResponse(stop_reason="cancelled")
        stop: Any = "end_turn" if command else _STOPS.get(self._finish, "end_turn")
        return schema.PromptResponse(stop_reason=stop)

    async def cancel(self) -> None:
        self.agent.withdraw()
        await self.agent.interrupt()

    async def aclose(self) -> None:
        await self.agent.aclose()
        if self._sender:
            await self.flush()
            self._sender.cancel()

    def _hear(self, event: Live) -> None:
        self._post(*self._updates.live(event))
        self._prompts += isinstance(event, User)
        if isinstance(event, Reply):
            self._finish = event.finish
        if isinstance(event, Reply | Checkpoint):
            view, window = self.agent.engine.view, self.agent.engine.budget.window
            spent = view.totals.cost
            cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
            self._post(schema.UsageUpdate(used=view.count, size=window, cost=cost))

    def _post(self, *updates: Any) -> None:
        for update in updates:
            self._outbox.put_nowait(update)

    async def _send(self) -> None:
        while True:
            update = await self._outbox.get()
            with suppress(ConnectionError):  # the editor has gone, and the server is closing
                await self._client.session_update(self.id, update)
            self._outbox.task_done()

    async def _ask(self, approval: Approval) -> Answer:
        await self.flush()
        call = schema.ToolCallUpdate(
            tool_call_id=self._updates.running(approval.tool),
            content=[verbatim(f"{approval.action}\n\nAsked because {approval.reason}.")],
        )
        for_session = f"Allow {approval.scope} for this session"
        options = [
            schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
            schema.PermissionOption(option_id="session", name=for_session, kind="allow_always"),
            schema.PermissionOption(option_id="deny", name="Refuse", kind="reject_once"),
        ]
        try:
            answer = await self._client.request_permission(self.id, call, options)
        except (RequestError, ConnectionError):
            return "deny"
        chosen = getattr(answer.outcome, "option_id", None)
        return "once" if chosen == "once" else "session" if chosen == "session" else "deny"

    def _commands(self) -> schema.AvailableCommandsUpdate:
        commands = [
            {"name": c.name, "description": c.help, "input": {"hint": c.usage} if c.usage else None}
            for c in self.agent.host.commands.values()
        ]
        listed = [schema.AvailableCommand.model_validate(command) for command in commands]
        return schema.AvailableCommandsUpdate(available_commands=listed)
