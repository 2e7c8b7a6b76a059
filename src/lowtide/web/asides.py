"""What a transcript shows beside the log's events. It lasts until the server stops."""

from secrets import token_hex

from msgspec import Struct, field

from lowtide.core import hunks
from lowtide.core.errors import LowtideError
from lowtide.core.events import Call, Result
from lowtide.core.live import Notice, Retrying
from lowtide.core.outcome import Outcome
from lowtide.core.phrase import Text


class Answered(Struct):
    """A command and its output."""

    typed: str
    outcome: Outcome
    key: str = field(default_factory=lambda: token_hex(8))

    @property
    def text(self) -> Text:
        """The output without its changes, which the page draws itself."""
        return (
            self.outcome.phrase
            or self.outcome.text.removesuffix(hunks.unified(self.outcome.hunks)).rstrip()
        )


class Failed(Struct):
    """What was typed, and why it failed after the page had let go of it."""

    typed: str
    error: LowtideError


class SubagentStep(Struct):
    session: str
    call: Call
    result: Result


class Released(Struct):
    command: str  # that resumes the session in a terminal


class Moved(Struct):
    session: str  # that the agent has gone on to


Unlogged = Answered | Failed | SubagentStep | Released | Moved | Notice | Retrying


class Aside(Struct):
    at: int  # the size of the log when it happened
    event: Unlogged
