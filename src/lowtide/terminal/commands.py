"""What a terminal adds to the slash commands: a picker, an editor, a width and a way out."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import TYPE_CHECKING

import click
from msgspec import structs
from prompt_toolkit.application import run_in_terminal

from lowtide.core.errors import LowtideError
from lowtide.core.layout import clip, wrap
from lowtide.plugins import Command, Host
from lowtide.terminal import keys
from lowtide.terminal.menu import Picker

if TYPE_CHECKING:
    from lowtide.terminal.chat import Chat

Run = Callable[[str], Awaitable[str]]
_MOST_SESSIONS = 200


def extend(chat: "Chat", host: Host) -> None:
    """Each of these is given the agent's own command, and leaves the work to it."""

    async def resume(run: Run, wanted: str) -> str:
        agent, left = chat.agent, chat.agent.session.id
        if not wanted:
            others = (listing for listing in agent.sessions.here() if listing.id != left)
            found = await asyncio.to_thread(lambda: list(islice(others, _MOST_SESSIONS)))
            if not found:
                return await run("")
            room = chat.screen.width() // 2
            entries = [
                (clip(s.title or "(no prompt)", room), _when(s.updated, s.id)) for s in found
            ]
            title = "Resume which session? Type to narrow the list."
            if (chosen := await chat.choose(Picker(title, entries))) is None:
                return ""
            wanted = found[chosen].id
        said = await run(wanted)
        if agent.session.id == left:
            return said
        chat.pick_up()
        return ""

    async def checkpoint(run: Run, argument: str) -> str:
        if argument != "edit":
            return await run(argument)
        if (current := chat.agent.engine.view.checkpoint) is None:
            return await run("")
        chat.agent.require_idle("/checkpoint edit")
        text = await edited(current.summary)
        if not text.strip() or text.strip() == current.summary.strip():
            return "The checkpoint is unchanged."
        try:
            return await run(f"edit {text}")
        except LowtideError:
            chat.paste(f"/checkpoint edit {text}")  # so that the user's work is not lost
            raise

    async def stats(_run: Run, _: str) -> str:
        from lowtide.insight.terminal import stats_text

        return await asyncio.to_thread(stats_text, host.session.events(), chat.screen.width())

    async def show_help(_run: Run, _: str) -> str:
        calls = {c.synopsis: c.help for c in host.commands.values()}
        return "\n\n".join(_table(part, chat.screen.width()) for part in (calls, keys.HELP))

    async def leave(_: str) -> str:
        chat.quit()
        return ""

    wrappers = {"resume": resume, "checkpoint": checkpoint, "stats": stats, "help": show_help}
    for name, wrapper in wrappers.items():
        if own := host.commands.get(name):
            host.add_command(structs.replace(own, run=_around(wrapper, own.run)))  # type: ignore[arg-type]
    host.add_command(Command("quit", "Leave; --continue comes back", leave))


async def edited(text: str) -> str:
    """`text` as the user's editor leaves it."""
    try:
        result = await run_in_terminal(
            lambda: click.edit(text, extension=".md", require_save=False), in_executor=True
        )
    except (click.ClickException, UnicodeError) as error:
        raise LowtideError(f"{error}. Set $EDITOR to an editor that saves UTF-8.") from error
    return text if result is None else result


def _around(wrapper: Callable[[Run, str], Awaitable[str]], run: Run) -> Run:
    return lambda argument: wrapper(run, argument)


def _when(updated: float, session: str) -> str:
    return f"{time.strftime('%m-%d %H:%M', time.localtime(updated))}  {session}"


def _table(meanings: dict[str, str], width: int) -> str:
    lines = []
    for name, meaning in meanings.items():
        if width < 60:
            lines += [name, *wrap(meaning, width, "    ")]
        else:
            lines += wrap(meaning, width, f"{name:<26}  ")
    return "\n".join(lines)
