"""A slash command: what it may lead to, and what it may ask the user."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from msgspec import Struct

from lowtide.core.events import Image
from lowtide.core.hunks import Hunk
from lowtide.core.phrase import Text
from lowtide.plugins.hooks import Continue


class Prompt(Struct, frozen=True):
    """The user's words, which start a turn. `data` goes with them, without their authority."""

    text: str
    images: Sequence[Image] = ()
    data: str = ""


class Prefill(Struct, frozen=True):
    """Show `text`, and put `prompt` in the user's editor without sending it."""

    text: Text
    prompt: str


class Diff(Struct, frozen=True):
    """Show `text`, and then the changes."""

    text: Text
    hunks: Sequence[Hunk]


# Text is shown. A `Prompt` is submitted. `Continue` starts a turn with no new prompt.
Reaction = Text | Prompt | Prefill | Diff | Continue


class Command(Struct, frozen=True):
    """A slash command. `run` gets the text after the name.

    An `idle` command is refused at once while the agent is working. `values` lists the arguments
    that an interface may complete.
    """

    name: str
    help: str
    run: Callable[[str], Awaitable[Reaction]]
    usage: str = ""
    idle: bool = False
    values: Callable[[], Sequence[str]] = tuple
    kind: Literal["action", "prompt", "skill"] = "action"

    @property
    def synopsis(self) -> str:
        return f"/{self.name} {self.usage}".rstrip()


class Choice(Struct, frozen=True):
    value: str
    label: str
    detail: str = ""


class Question(Struct, frozen=True):
    """Asks for the `value` of one of `choices`, or with none of them for text, starting at `text`.

    `code` names the question, for an interface that words it in another language.
    """

    title: str
    choices: Sequence[Choice] = ()
    text: str = ""
    code: str = ""
    secret: bool = False  # the answer is not shown as it is typed


# Returns None if the user backs out, or if the interface cannot ask that kind of question.
Questioner = Callable[[Question], Awaitable[str | None]]
