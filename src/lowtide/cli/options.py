"""What several commands share: options, and the sessions that they name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from lowtide.config.settings import default_home
from lowtide.store.sessions import Sessions

F = TypeVar("F", bound=Callable[..., Any])


def own_sessions() -> Sessions:
    return Sessions(default_home(), Path.cwd().resolve())


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


profile_option = click.option("--profile", metavar="NAME", help="Use HOME/profiles/NAME.yml too.")
patch_option = click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="One more settings file. Repeatable; later wins.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

# The parameters are `profile`, `patches` and `model`.
settings_options = _together(
    profile_option,
    patch_option,
    click.option("--model", metavar="ID", help="A listed or known model."),
)

# Each parameter is the field of `agent.options.Options` that has its name.
agent_options = _together(
    settings_options,
    click.option("--continue", "resume", is_flag=True, help="Resume this folder's latest session."),
    click.option("--session", metavar="ID", help="Resume this session."),
    click.option("--here", is_flag=True, help="Move a session from another folder to this one."),
    click.option(
        "--permission-mode",
        type=click.Choice(["read-only", "workspace-write", "full-access"]),
        help="What tools may do without asking. Default: workspace-write, or a resumed "
        "session's read-only.",
    ),
    click.option(
        "--allow-host",
        "allow_hosts",
        multiple=True,
        metavar="HOST",
        help="Let commands and web_fetch reach this host without asking. Repeatable.",
    ),
    click.option(
        "--max-steps", type=click.IntRange(1), metavar="N", help="Stop a turn after N steps."
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(0, min_open=True),
        metavar="USD",
        help="Stop a turn that has cost this much.",
    ),
)
