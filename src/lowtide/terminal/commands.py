"""What a terminal adds to the slash commands: its width, its keys and a way out."""

import asyncio

from msgspec import structs

from lowtide.core.layout import wrap
from lowtide.plugins import Command, Host
from lowtide.terminal import keys
from lowtide.terminal.screen import Screen

_NAMES = 26  # columns
_NARROW = 60


def extend(screen: Screen, host: Host) -> None:
    async def stats(_: str) -> str:
        from lowtide.insight.terminal import stats_text

        return await asyncio.to_thread(stats_text, host.session.events(), screen.width())

    async def show_help(_: str) -> str:
        calls = {command.synopsis: command.help for command in host.commands.values()}
        return "\n\n".join(_table(part, screen.width()) for part in (calls, keys.HELP))

    async def leave(_: str) -> str:
        screen.stop()
        return ""

    for name, run in (("stats", stats), ("help", show_help)):
        if plain := host.commands.get(name):
            host.add_command(structs.replace(plain, run=run))
    host.add_command(Command("quit", "Leave; --continue comes back", leave))
    host.add_command(Command("exit", "The same as /quit", leave))


def _table(meanings: dict[str, str], width: int) -> str:
    lines = []
    for name, meaning in meanings.items():
        if width < _NARROW:
            lines += [name, *wrap(meaning, width, "    ")]
        elif len(name) > _NAMES:
            lines += [name, *wrap(meaning, width, " " * (_NAMES + 2))]
        else:
            lines += wrap(meaning, width, f"{name:<{_NAMES}}  ")
    return "\n".join(lines)
