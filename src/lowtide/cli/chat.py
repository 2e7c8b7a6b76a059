"""`lowtide [PROMPT]`: the interactive agent."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from lowtide.agent.options import Options
from lowtide.cli.main import COMMANDS
from lowtide.cli.options import agent_options
from lowtide.cli.piped import piped_data
from lowtide.cli.running import until_signalled
from lowtide.core.errors import UsageError
from lowtide.plugins import Prompt

if TYPE_CHECKING:
    from lowtide.terminal.interactive import Interactive
    from lowtide.terminal.plain import Plain


@click.command()
@click.argument("prompt", required=False)
@agent_options
def command(prompt: str | None, **given: Any) -> None:
    """Work with the agent in this folder, starting with PROMPT if there is one.

    What is piped in goes with PROMPT as data. With no PROMPT, each piped line is one.
    """
    if prompt in COMMANDS:
        raise UsageError(f"Options go after the command: lowtide {prompt} [OPTIONS].")
    first = Prompt(prompt, data=piped_data()) if prompt else None
    sys.exit(until_signalled(_converse(Options(**given), first), on_interrupt=False))


def open_terminal() -> "Interactive | Plain":
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from lowtide.terminal.interactive import Interactive

        return Interactive()
    from lowtide.terminal.plain import Plain

    return Plain()


async def _converse(options: Options, first: Prompt | None) -> int:
    terminal = open_terminal()
    try:
        return await terminal.converse(options, first)
    except UsageError:
        from lowtide.agent import first_run

        if not (sys.stdin.isatty() and first_run.is_needed(options)):
            raise
        terminal.transcript.say(
            "lowtide has no model yet. `lowtide demo` is a tour that needs none."
        )
        if await terminal.set_up(options) is None:
            raise
    return await terminal.converse(options, first)
