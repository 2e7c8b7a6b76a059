"""Completing `/commands` and `@paths`."""

import re
from collections.abc import AsyncGenerator, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from lowtide.agent import mentions
from lowtide.agent.agent import Agent
from lowtide.plugins.permissions import MODES

_COMMAND = re.compile(r"/([\w-]*)(?: +(\S*))?")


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
        for command in sorted(self._agent.host.commands.values(), key=lambda c: c.name != start):
            if command.name.startswith(start):
                shown = f"/{command.name} {command.usage}".rstrip()
                yield Completion(f"/{command.name}", -len(start) - 1, shown, command.help)

    def _values(self, name: str, start: str) -> Iterator[Completion]:
        known = {"model": self._agent.settings.usable(), "permissions": [*map(str, MODES)]}
        values = known.get(name, [])
        return (Completion(value, -len(start)) for value in values if value.startswith(start))
