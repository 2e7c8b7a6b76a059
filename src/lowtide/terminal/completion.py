"""Completing `/commands` and `@paths`."""

import re
from collections.abc import AsyncGenerator, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from lowtide.agent import mentions
from lowtide.agent.agent import Agent

_COMMAND = re.compile(r"/([\w:.-]*)(?: +(\S*))?")


def commands_starting(agent: Agent, typed: str) -> list[str]:
    """Each as `/name`. One that is written out comes first."""
    calls = (f"/{name}" for name in agent.host.commands)
    begun = [call for call in calls if typed and call.startswith(typed)]
    return sorted(begun, key=lambda call: call != typed)


class Completions(Completer):
    def __init__(self, agent: Agent) -> None:
        self._agent, self._mentions = agent, mentions.Mentions()

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if (typed := mentions.being_typed(document.text_before_cursor)) is None:
            for completion in self.get_completions(document, complete_event):
                yield completion
        else:
            for path in await self._mentions.paths(self._agent.host, typed):
                yield Completion(mentions.as_written(path), -len(typed), path)

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        if call := _COMMAND.fullmatch(document.text_before_cursor):
            yield from self._commands(call[1]) if call[2] is None else self._values(*call.groups())

    def _commands(self, start: str) -> Iterator[Completion]:
        for call in commands_starting(self._agent, f"/{start}"):
            command = self._agent.host.commands[call[1:]]
            remark = f"skill: {command.help}" if command.kind == "skill" else command.help
            yield Completion(call, -len(start) - 1, command.synopsis, remark)

    def _values(self, name: str, start: str) -> Iterator[Completion]:
        command = self._agent.host.commands.get(name)
        values = command.values() if command else ()
        return (Completion(value, -len(start)) for value in values if value.startswith(start))
