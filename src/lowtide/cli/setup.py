"""`lowtide setup`: choose a model."""

import sys

import click

from lowtide.agent.options import Options
from lowtide.cli.chat import open_terminal
from lowtide.cli.options import profile_option
from lowtide.cli.running import until_signalled
from lowtide.core.errors import UsageError


@click.command()
@profile_option
def command(profile: str | None) -> None:
    """Choose a provider or a local server, try one request, and make it the default model."""
    if not sys.stdin.isatty():
        raise UsageError("`lowtide setup` asks questions, so it needs a terminal.")
    until_signalled(_set_up(Options(profile=profile)), on_interrupt=False)


async def _set_up(options: Options) -> None:
    if await open_terminal().set_up(options) is None:
        raise UsageError("Nothing was saved.")
