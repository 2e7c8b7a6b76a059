"""`lowtide acp`: the agent inside an editor."""

import asyncio
import os
import stat
from typing import Any

import click

from lowtide.agent.options import Options
from lowtide.cli.options import agent_options
from lowtide.config.extras import require_extra
from lowtide.core.errors import UsageError


@click.command()
@agent_options
@click.option("--setup", is_flag=True, hidden=True)  # how an editor runs `lowtide setup`
@click.pass_context
def command(context: click.Context, /, setup: bool, **given: Any) -> None:
    """Speak the Agent Client Protocol on stdio, for an editor."""
    options = Options(**given)
    if setup:
        from lowtide.cli.setup import command as set_up

        context.invoke(set_up, profile=options.profile)
        return
    if options.resume or options.session:
        raise UsageError("The editor chooses the session. Leave out --continue and --session.")
    require_extra("acp", "`lowtide acp`")
    if not all(map(_is_stream, (0, 1))):
        raise UsageError("`lowtide acp` talks to an editor. Connect stdin and stdout to pipes.")
    from lowtide.acp.server import serve

    asyncio.run(serve(options))


def _is_stream(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)
