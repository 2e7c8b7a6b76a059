"""What a goal consists of, and how it is written after `/goal`."""

import io
import shlex
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from lowtide.core.errors import UsageError

USAGE = "/goal [--until COMMAND] [--max-steps N] [--max-cost USD] [--max-minutes N] TEXT"
_OPTIONS = {
    "until": "a command",
    "max-steps": "a whole number above 0",
    "max-cost": "a number above 0",
    "max-minutes": "a number above 0",
}
_Positive = Annotated[float, Meta(gt=0, lt=1e9)]


class Goal(Struct, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    """What the user asked for. Each field but `text` is an option of `/goal`."""

    text: str
    until: Annotated[str, Meta(pattern=r"\S")] = ""
    max_steps: Annotated[int, Meta(gt=0)] | None = None
    max_cost: _Positive | None = None
    max_minutes: _Positive | None = None


def goal_command(text: str, until: str, **limits: float | None) -> str:
    """The command that sets this goal."""
    options = [f"--{name.replace('_', '-')} {value}" for name, value in limits.items() if value]
    return " ".join(["/goal --until", shlex.quote(until), *options, "--", text])


def parse_goal(argument: str) -> Goal:
    """Options are quoted as in a shell. The text that follows them is taken as it is."""
    goal, rest = Goal(""), argument.strip()
    while rest.startswith("--"):
        word, rest = _first_word(rest)
        if word == "--":
            break
        name, equals, value = word[2:].partition("=")
        if name not in _OPTIONS:
            raise _wrong(f"There is no option --{name}.")
        if not equals:
            value, rest = _first_word(rest)
        try:
            goal = msgspec.convert({**msgspec.to_builtins(goal), name: value}, Goal, strict=False)
        except msgspec.ValidationError:
            raise _wrong(f"--{name} takes {_OPTIONS[name]}.") from None
    if not rest and not goal.until:
        raise _wrong("The goal is empty.")
    return structs.replace(goal, text=rest or f"Make this command succeed: {goal.until}")


def _first_word(text: str) -> tuple[str, str]:
    """The word, unquoted, and the text after it."""
    stream = io.StringIO(text, newline="")
    words = shlex.shlex(stream, posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        return words.get_token() or "", stream.read().strip()
    except ValueError as error:
        raise _wrong(f"{error}.") from None


def _wrong(cause: str) -> UsageError:
    return UsageError(f"{cause} Write {USAGE}", code="goal-usage")
