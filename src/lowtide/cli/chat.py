"""`lowtide [PROMPT]`: the interactive agent."""

import os
import sys
from typing import Any

import click

from lowtide.agent.options import Options
from lowtide.cli.main import COMMANDS
from lowtide.cli.options import agent_options
from lowtide.cli.running import until_signalled
from lowtide.config.presets import KEY_VARIABLES
from lowtide.config.settings import settings_file
from lowtide.core.errors import UsageError

_NO_KEY = """\
No API key yet. There are two ways to give one.

1. Set a provider's key in your shell:

{exports}

2. Or list any model, a local one too, in {file}:

     models:
       - id: my-model
         config:
           baseURL: http://localhost:8080/v1
           apiKey: YOUR_KEY

`lowtide demo` is a tour that needs no key."""


@click.command()
@click.argument("prompt", required=False)
@agent_options
def command(prompt: str | None, **given: Any) -> None:
    """Work with the agent in this folder, starting with PROMPT if there is one.

    If stdin or stdout is not a terminal, each line of stdin is a prompt or a /command.
    """
    if prompt in COMMANDS:
        raise UsageError(f"Options go after the command: lowtide {prompt} [OPTIONS].")
    options = Options(**given)
    try:
        sys.exit(until_signalled(_converse(options, prompt), on_interrupt=False))
    except UsageError:
        settings = options.settings()
        if options.model or settings.usable():
            raise
        exports = "\n".join(f"     export {variable}=..." for variable in KEY_VARIABLES)
        file = settings_file(settings.home)
        raise UsageError(_NO_KEY.format(exports=exports, file=file)) from None


async def _converse(options: Options, prompt: str | None) -> int:
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from lowtide.terminal.chat import converse
    else:
        from lowtide.terminal.plain import converse
    return await converse(options, prompt)
