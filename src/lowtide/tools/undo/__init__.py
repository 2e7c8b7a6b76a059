"""Undo: what each turn does to files is recorded, so that `/undo` and `/rewind` can put them back
with the conversation. `/redo` takes that back, and `/diff` shows it.

This module only connects. The rest is imported once the first request is on its way.
"""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

from lowtide.plugins import Command, Host, ToolCall
from lowtide.plugins.commands import Reaction
from lowtide.tools.undo.settings import Settings

if TYPE_CHECKING:
    from lowtide.tools.undo.net import NetChanges
    from lowtide.tools.undo.recorder import Recorder

__all__ = ["Settings", "setup"]

_HEAD_START = 0.05  # seconds that a turn's first request has to itself


def setup(host: Host, settings: Settings) -> None:
    if host.parent:  # a subagent's calls are recorded by its parent
        return
    timer: asyncio.TimerHandle | None = None
    turn = 0

    @cache
    def recorder() -> "Recorder":
        from lowtide.tools.undo.recorder import Recorder

        return Recorder(host, settings)

    @cache
    def net() -> "NetChanges":
        from lowtide.tools.undo.net import NetChanges

        return NetChanges(host.session)

    async def changed_files() -> list[str] | None:
        current = await recorder().so_far()
        return net().paths(current) if current else None

    def in_use() -> bool:
        return recorder.cache_info().currsize > 0

    def before_step() -> None:
        nonlocal timer, turn
        if timer is None:
            turn = host.session.view.seq
            timer = asyncio.get_running_loop().call_later(
                _HEAD_START, lambda: recorder().look_ahead()
            )

    def recording(call: ToolCall) -> AbstractAsyncContextManager[None]:
        if call.effect.kind == "read" or call.name == "subagent":  # whose own calls come here
            return nullcontext()
        return recorder().around(call, turn)

    async def turn_end() -> None:
        nonlocal timer
        if timer:
            timer.cancel()
        timer = None
        if in_use():
            await recorder().end_turn()

    async def close() -> None:
        if in_use():
            await recorder().aclose()

    def add(
        name: str, help: str, usage: str, *, values: tuple[str, ...] = (), idle: bool = True
    ) -> None:
        async def run(argument: str) -> Reaction:
            from lowtide.tools.undo.commands import Commands

            await recorder().recover()
            reaction: Reaction = await getattr(Commands(host, recorder()), name)(argument)
            return reaction

        host.add_command(Command(name, help, run, usage, idle=idle, values=lambda: values))

    options = ("files", "conversation", "keep", "force")
    add("undo", "Take back the last turn", "[files|conversation]", values=options)
    add("rewind", "Go back to before an earlier prompt", "[N] [files|conversation]")
    add("redo", "Take back the last /undo or /rewind", "", values=("files", "keep", "force"))
    add(
        "diff",
        "Show what the last turn or the session changed",
        "[session]",
        values=("session",),
        idle=False,
    )
    host.changed_files = changed_files
    host.recording = recording
    host.on("before_step", before_step)
    host.on("turn_end", turn_end)
    host.on("close", close)
