"""The slash commands that change the session or the model."""

import time
from itertools import islice
from pathlib import Path

from lowtide.agent.runtime import Runtime
from lowtide.core.errors import UsageError
from lowtide.plugins import Command


def commands(agent: Runtime) -> list[Command]:
    own = _Commands(agent)
    return [
        Command("new", "Start a new session", own.new, idle=True),
        Command("resume", "List this folder's sessions, or go to one", own.resume, "[ID]", True),
        Command("fork", "Go on in a copy of this session", own.fork, idle=True),
        Command(
            "handoff", "Go on in a new session, from a checkpoint", own.handoff, "[FOCUS]", True
        ),
        Command("export", "Save the conversation as Markdown", own.export, "[FILE]"),
        Command("model", "List the models, or switch to one", own.model, "[ID]", idle=True),
    ]


class _Commands:
    def __init__(self, agent: Runtime) -> None:
        self._agent = agent

    async def new(self, _: str) -> str:
        await self._agent.switch(None)
        return f"New session {self._agent.session.id}."

    async def resume(self, wanted: str) -> str:
        agent = self._agent
        if not wanted:
            lines = [
                f"{s.id}  {time.strftime('%m-%d %H:%M', time.localtime(s.updated))}  {s.title}"
                for s in islice(agent.sessions.here(), 20)
                if s.id != agent.session.id
            ]
            return "\n".join(lines) or "This folder has no other session."
        if agent.sessions.resolve(wanted) != agent.session.id:
            await agent.switch(wanted)
        return f"Resumed {agent.session.id}."

    async def fork(self, _: str) -> str:
        agent, source = self._agent, self._agent.session.id
        await agent.switch(agent.sessions.fork(source))
        return f"Forked {source}. This is {agent.session.id}."

    async def handoff(self, focus: str) -> str:
        """The old session stays whole. The new one is a copy of its log, folded to nothing."""
        agent, source = self._agent, self._agent.session.id
        if not agent.session.view.items:
            raise UsageError("There is nothing to hand off yet. /new starts an empty session.")
        await agent.switch(copy := agent.sessions.fork(source))
        try:
            checkpoint = await agent.engine.hand_off(focus)
        except BaseException:
            await agent.switch(source)
            agent.sessions.delete(copy)
            raise
        size = agent.engine.view.scaled(checkpoint.tokens)
        return f"Handed off from {source}. This is {copy}, with a checkpoint of {size:,} tokens."

    async def export(self, name: str) -> str:
        from lowtide.store.export import markdown, save

        session = self._agent.session
        path = self._agent.workspace / Path(name or f"lowtide-{session.id}.md").expanduser()
        save(path, markdown(session.events()))
        return f"Saved {path}."

    async def model(self, wanted: str) -> str:
        agent = self._agent
        if wanted:
            await agent.use_model(wanted)
            return f"Using {wanted}, with a window of {agent.engine.budget.window:,} tokens."
        current = agent.host.model.id
        return "\n".join(f"{'*' if m == current else ' '} {m}" for m in agent.settings.usable())
