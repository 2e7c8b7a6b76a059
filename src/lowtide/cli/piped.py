"""Reading what is piped into a command."""

import select
import sys

import click

from lowtide.core.encoding import decode, encoding_of
from lowtide.core.errors import UsageError

_LONGEST = 256 << 20
_PATIENCE = 3  # seconds; a parent process may leave a pipe open and never write to it


def piped_data() -> str:
    """The input that goes with a prompt. A terminal has none, nor has a pipe that stays silent."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _PATIENCE)[0]:
        click.echo(
            f"Nothing came on stdin in {_PATIENCE} s, so it is left out. To wait for it, write "
            "`lowtide run TASK -`; to skip this pause, add `< /dev/null`.",
            err=True,
        )
        return ""
    return all_of_stdin()


def all_of_stdin() -> str:
    data = sys.stdin.buffer.read(_LONGEST + 1) if sys.stdin else b""
    if len(data) > _LONGEST:
        raise UsageError("The input is over 256 MiB. Save it as a file, and name that in the task.")
    if (encoding := encoding_of(data)) is None:
        raise UsageError("The input is not text. Save it as a file, and name that in the task.")
    return decode(data, encoding)
