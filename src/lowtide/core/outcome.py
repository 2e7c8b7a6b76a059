"""How something that the user submitted has ended."""

from collections.abc import Sequence

from msgspec import Struct

from lowtide.core.events import Cause, Status
from lowtide.core.hunks import Hunk
from lowtide.core.phrase import Phrase


class Outcome(Struct, frozen=True):
    """`text` is the answer, a command's output, or what went wrong."""

    text: str
    status: Status = "done"
    cause: Cause | None = None  # why the turn failed, or why its answer is short
    # Set if no turn ran, so that `text` has come in no event: the command's name, or "!".
    command: str | None = None
    prefill: str | None = None  # text for the user's editor
    # For an interface that draws changes itself. `text` ends with them, as `hunks.unified` does.
    hunks: Sequence[Hunk] = ()
    # The message joined a turn that another submission began, and this is that turn's outcome.
    steered: bool = False
    phrase: Phrase | None = None  # a command's `text` without the hunks, to be translated
