"""The slash commands that change or save the session."""

import asyncio
import time
from itertools import islice
from pathlib import Path

from lowtide.agent.runtime import Runtime
from lowtide.core.errors import UsageError
from lowtide.core.phrase import Phrase, Text
from lowtide.plugins import Choice, Command, Prompt, Question

_OFFERED, _LISTED = 200, 20  # sessions in a picker, and in a list


def commands(agent: Runtime) -> list[Command]:
    own = _Commands(agent)
    return [
        Command("new", "Start a new session", own.new, "[PROMPT]", idle=True),
        Command(
            "resume", "List this folder's sessions, or go to one", own.resume, "[ID]", idle=True
        ),
        Command("fork", "Go on in a copy of this session", own.fork, idle=True),
        Command(
            "handoff",
            "Go on in a new session, from a checkpoint",
            own.handoff,
            "[FOCUS]",
            idle=True,
        ),
        Command("export", "Save the conversation as Markdown", own.export, "[FILE]"),
    ]


class _Commands:
    def __init__(self, agent: Runtime) -> None:
        self._agent = agent

    async def new(self, task: str) -> Text | Prompt:
        await self._agent.switch(None)
        return Prompt(task) if task else Phrase("New session {id}.", id=self._agent.session.id)

    async def resume(self, wanted: str) -> Text:
        agent = self._agent
        if not wanted:
            others = await asyncio.to_thread(self._others)
            if not others or agent.host.questioner is None:
                lines = (f"{other.detail}  {other.label}" for other in others[:_LISTED])
                return "\n".join(lines) or Phrase("This folder has no other session.")
            question = Question("Resume which session?", others, code="resume")
            if not (wanted := await agent.host.ask(question) or ""):
                return ""
        if agent.sessions.resolve(wanted) != agent.session.id:
            await agent.switch(wanted)
        return Phrase("Resumed {id}.", id=agent.session.id)

    async def fork(self, _: str) -> Text:
        agent, source = self._agent, self._agent.session.id
        await agent.switch(agent.sessions.fork(source))
        return Phrase("Forked {source}. This is {id}.", source=source, id=agent.session.id)

    async def handoff(self, focus: str) -> Text:
        """The old session stays whole. The new one is a copy of its log, folded to nothing."""
        agent, source = self._agent, self._agent.session.id
        if not agent.session.view.items:
            raise UsageError(
                "There is nothing to hand off yet. /new starts an empty session.",
                code="nothing-to-hand-off",
            )
        await agent.switch(copy := agent.sessions.fork(source))
        try:
            checkpoint = await agent.engine.hand_off(focus)
        except BaseException:
            await agent.switch(source)
            agent.sessions.delete(copy)
            raise
        size = agent.engine.view.scaled(checkpoint.tokens)
        return Phrase(
            "Handed off from {source}. This is {id}, with a checkpoint of {size:,} tokens.",
            source=source,
            id=copy,
            size=size,
        )

    async def export(self, name: str) -> Text:
        from lowtide.store.export import markdown, save

        session = self._agent.session
        path = self._agent.workspace / Path(name or f"lowtide-{session.id}.md").expanduser()
        save(path, markdown(session.events()))
        return Phrase("Saved {path}.", path=path)

    def _others(self) -> list[Choice]:
        agent, choices = self._agent, []
        others = (listing for listing in agent.sessions.here() if listing.id != agent.session.id)
        for listing in islice(others, _OFFERED):
            when = time.strftime("%m-%d %H:%M", time.localtime(listing.updated))
            choices.append(
                Choice(listing.id, listing.title or "(no prompt)", f"{listing.id}  {when}")
            )
        return choices
