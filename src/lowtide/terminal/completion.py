"""Completing `/commands` and `@paths`."""

import asyncio
import heapq
import os
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from lowtide.agent.agent import Agent
from lowtide.core.errors import LowtideError
from lowtide.plugins.permissions import MODES
from lowtide.tools import ripgrep
from lowtide.tools.access import Access

_COMMAND = re.compile(r"/([\w-]*)(?: +(\S*))?")
_MENTION = re.compile(r"(?<![!-~])@([^\s@]*)\Z")  # Chinese text puts no space before it
_MOST = 50
_INDEX_BYTES = 64 << 20
_FRESH = 10  # seconds for which a list of the files is used as it is


class Completions(Completer):
    """Files come from one listing of the workspace, which is renewed in the background."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._files: list[tuple[str, str]] = []  # each path in lower case, and as it is
        self._listed: float | None = None
        self._listing: asyncio.Task[None] | None = None

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if _MENTION.search(document.text_before_cursor[-500:]):
            stale = self._listed is None or time.monotonic() - self._listed > _FRESH
            if self._listing is None or (stale and self._listing.done()):
                self._listing = asyncio.create_task(self._list())
            if self._listed is None:
                await asyncio.shield(self._listing)
        for completion in self.get_completions(document, complete_event):
            yield completion

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = document.text_before_cursor
        if mention := _MENTION.search(before[-500:]):
            for path in self._paths(mention[1]):
                written = f'"{path}"' if " " in path else path
                yield Completion(written, -len(mention[1]), path)
        elif call := _COMMAND.fullmatch(before):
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

    def _paths(self, typed: str) -> list[str]:
        """Entries of the folder typed so far, then files anywhere whose path holds the text."""
        folder, slash, start = typed.rpartition("/")
        near = []
        with suppress(OSError, RuntimeError, ValueError):
            where = self._agent.workspace / Path(folder + slash).expanduser()
            with os.scandir(where) as entries:
                wanted, hidden = start.lower(), "\0" if start else "."
                found = [
                    entry.name + "/" * entry.is_dir()
                    for entry in entries
                    if entry.name.lower().startswith(wanted) and not entry.name.startswith(hidden)
                ]
            near = [folder + slash + name for name in heapq.nsmallest(_MOST, found)]
        wanted = typed.lower()
        matches = (
            (lower.find("/", at + len(wanted)) >= 0, len(lower), path)  # names before folders
            for lower, path in (self._files if typed else ())
            if (at := lower.rfind(wanted)) >= 0
        )
        anywhere = (path for *_, path in heapq.nsmallest(_MOST, matches))
        return [path for path in dict.fromkeys([*near, *anywhere]) if path.isprintable()][:_MOST]

    async def _list(self) -> None:
        host, root = self._agent.host, str(self._agent.workspace)
        with suppress(LowtideError, OSError):
            output, _ = await ripgrep.search(
                host, Access(host), root, "", ["--files"], _INDEX_BYTES
            )
            skipped = len(root.rstrip("/")) + 1
            paths = (path[skipped:] for path in os.fsdecode(output).split("\0")[:-1])
            self._files = [(path.lower(), path) for path in paths]
        self._listed = time.monotonic()
