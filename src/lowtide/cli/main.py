"""The root command: it finds the subcommand, and turns failures into one line and a status."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.text import inert

COMMANDS = (
    "chat",
    "run",
    "setup",
    "demo",
    "web",
    "stats",
    "doctor",
    "replay",
    "sessions",
    "config",
    "check-model",
    "plugin",
    "acp",
    "gateway",
    "wrap",
    "completion",
)
INTERRUPTED = 130


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = cmd_name.replace("-", "_")
        command: click.Command = import_module(f"lowtide.cli.{module}").command
        command.name = cmd_name
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*COMMANDS, "-h", "--help", "--version")
        if not named and not ctx.resilient_parsing:
            _refuse_misspelling(args)
            args = ["chat", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LowtideError as error:
            complain(str(error))
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:  # the reader, `head` say, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(1)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lowtide")
@click.pass_context
def cli(context: click.Context) -> None:
    """A coding agent for long sessions. With no command, `lowtide [PROMPT]` is `lowtide chat`."""
    if context.invoked_subcommand != "completion":  # which a shell runs wherever it starts
        _require_current_folder()
    if sys.stdin is None:  # it is closed, as by `<&-`
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115


def complain(message: str) -> None:
    click.echo(f"lowtide: {inert(message)}", err=True)


def _require_current_folder() -> None:
    try:
        Path.cwd()
    except OSError as error:
        raise UsageError(
            f"Cannot use the current folder, which may have been deleted: {error.strerror}. "
            'Go to one that exists; if it was made again, `cd "$PWD"` is enough.'
        ) from None


def _refuse_misspelling(args: list[str]) -> None:
    """A mistyped command would otherwise be sent to a model as a prompt."""
    if args and " " not in args[0] and not args[0].startswith("-"):
        from difflib import get_close_matches

        if close := get_close_matches(args[0], COMMANDS, n=1, cutoff=0.75):
            raise click.UsageError(
                f"There is no command `{args[0]}`. Did you mean `{close[0]}`? "
                "For a prompt, write `lowtide chat PROMPT`."
            )
