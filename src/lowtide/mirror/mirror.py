"""The engine's log as a mirror of a history that someone else keeps.

Each message has a `Reflection` in the log, which says what items it made. So another process, or
this one after a restart, sends the same messages for the same history.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import is_dataclass
from itertools import compress, count, takewhile
from operator import attrgetter, ne
from typing import Any

from msgspec import Struct, structs

from lowtide.context.engine import Engine
from lowtide.context.journal import Journal
from lowtide.core.errors import UsageError
from lowtide.core.events import Checkpoint, Item, Mirrored, Reflection, Reply, ToolSpec, Undo
from lowtide.core.prices import Usage
from lowtide.core.text import clean
from lowtide.mirror import taking
from lowtide.mirror.styles import Piece, Style

_OVERLAP = 4  # messages that must match before a history counts as a window that has slid


class Frame(Struct, frozen=True):
    """What the host sends beside its messages. `recall` is its name for that tool, if it has it."""

    system: str
    tools: list[ToolSpec]
    recall: str


class History(Struct, frozen=True):
    """`prints` has a value for each message, equal for as long as that message is unchanged."""

    messages: Sequence[Any]
    prints: Sequence[Any]
    style: Style

    def read(self, index: int) -> list[Piece]:
        try:
            pieces = self.style.read(self.messages[index]) or [Piece("fixed")]
            if not all(isinstance(part, str) for p in pieces for part in (p.text, p.call)):
                raise TypeError("a text or a call's id is not a string")
            return pieces
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"history[{index}] is not a message in the {type(self.style).__name__} style "
                f"({error!r}). Mend it, or pass the right `style`."
            ) from None


class Mirror:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._view = journal, journal.view
        self.reflections: list[Reflection] = []
        self._shadows: list[Any] = []  # a copy of each print, or None until it has been compared
        self._mirrored = 0  # items after this event belong to no message yet
        self._framed: Frame | None = None  # until it, or a fixed piece, changes

    def apply(self, event: Mirrored) -> None:
        span = slice(event.at, event.at + event.removed)
        if any(each.fixed for each in (*self.reflections[span], *event.messages)):
            self._framed = None
        self.reflections[span] = event.messages
        self._shadows[span] = [None] * len(event.messages)
        self._mirrored = event.seq

    def agreed(self, history: History) -> int:
        """How many messages, from the first, are as the log has them."""
        for index in compress(count(), map(ne, history.prints, self._shadows)):
            if not self._is_as_logged(history, index):
                return index
            self._shadows[index] = _shadow(history.prints[index])
            if self.reflections[index].fixed:
                self._framed = None
        return min(len(history.messages), len(self.reflections))

    def take(
        self,
        history: History,
        frame: Frame,
        engine: Engine,
        *,
        usage: Usage | None = None,
        sent: int = 0,
        witnessed: bool = False,
    ) -> None:
        """Bring the log up to date with `history`.

        `usage` is that of the latest request, whose estimated size was `sent`. If replies are
        `witnessed`, each was logged as it came, and any other answered a request that was not ours.
        """
        loose, start = self._loose(), self.agreed(history)
        if slid := self.slid(history, start):
            self._log(Mirrored(start, removed=slid))
            start = self.agreed(history)
        while self._continues_a_reply(start):
            start -= 1
        read = [*map(history.read, range(start, len(history.messages)))]
        logged = None
        if start < len(self.reflections):
            # A rewind may bring back what a window has left behind.
            slid |= bool(engine.rewind(self.reflections[start].after, keep_folds=True).restored)
            self._log(Mirrored(start, removed=len(self.reflections) - start))
        elif len(loose) == 1 and isinstance(loose[0], Reply) and taking.begins(read, loose[0]):
            logged = loose[0]
        elif loose:
            engine.rewind(loose[0].seq - 1, keep_folds=True)
        if slid:
            self._drop_orphans(logged)

        new = taking.reflections(read, after=self.reflections)
        self._frame(history, frame, engine, [*zip(new, read, strict=True)])
        taker = taking.Taker(engine, history.style.voice, logged=logged, usage=usage, sent=sent)
        taker.take(new, read)
        ours = logged.seq if logged else 0
        foreign = [each for each in new if witnessed and each.reply and each.after >= ours]
        for reflection in foreign if foreign and self._has_altered() else ():
            reflection.unsigned = True
        if new:
            self._log(Mirrored(start, messages=new))
            self._shadows[start:] = map(_shadow, history.prints[start:])
        self._framed = frame

    def slid(self, history: History, start: int) -> int:
        """How many messages a host that sends only its latest ones has dropped at `start`."""
        known, ahead = self.reflections, range(start, start + _OVERLAP)
        opening = sum(1 for _ in takewhile(lambda each: not each.reply, known))
        if start > opening or ahead.stop > min(len(history.messages), len(known)):
            return 0
        digests = [taking.digest(history.read(index), fixed=()) for index in ahead]
        for dropped in range(1, len(known) - ahead.stop + 1):
            at, grew = start + dropped, len(history.messages) > len(known) - dropped
            if grew and [each.digest for each in known[at : at + _OVERLAP]] == digests:
                return dropped
        return 0

    def unsign(self) -> None:
        """Never send the signed thinking of the present messages again."""
        marked = [structs.replace(each, unsigned=each.reply) for each in self.reflections]
        self._log(Mirrored(0, removed=len(marked), messages=marked))

    def is_folded(self, index: int) -> bool:
        checkpoint = self._view.checkpoint
        if checkpoint is None or index >= len(self.reflections):
            return False
        return self.reflections[index].after < checkpoint.through

    @property
    def whole(self) -> int:
        """The estimated size of the request as the host would have sent it."""
        return self._view.envelope.tokens + sum(map(attrgetter("tokens"), self.reflections))

    def _log(self, event: Mirrored) -> None:
        self.apply(self._journal.append(event))

    def _is_as_logged(self, history: History, index: int) -> bool:
        """A moved cache mark changes no piece. Nor does it matter if a folded result is pruned."""
        pieces, reflection = history.read(index), self.reflections[index]
        if taking.digest(pieces, reflection.fixed) == reflection.digest:
            return True
        results = (piece.text for piece in pieces if piece.kind == "result")
        return self.is_folded(index) and any(map(history.style.voice.pruned, results))

    def _continues_a_reply(self, index: int) -> bool:
        if not 0 < index < len(self.reflections):
            return False
        before, this = self.reflections[index - 1 : index + 1]
        return before.reply and this.reply and before.after == this.after

    def _loose(self) -> Sequence[Item]:
        """The items that no message accounts for: as a rule, a reply that was logged as it came."""
        newer = takewhile(lambda item: item.seq > self._mirrored, reversed(self._view.items))
        return [item for item in newer if not isinstance(item, Checkpoint)][::-1]

    def _drop_orphans(self, logged: Reply | None) -> None:
        """Take out of the context the items whose messages the host no longer sends."""
        items = self._view.items
        held = {origin.seq for each in self.reflections for origin in each.origins}
        stays = [isinstance(i, Checkpoint) or i is logged or i.seq in held for i in items]
        if not all(stays):
            end = len(stays) - stays[::-1].index(False)
            self._journal.append(Undo(end, [*compress(items[:end], stays)]))

    def _has_altered(self) -> bool:
        origins = (origin for each in self.reflections for origin in each.origins)
        return bool(self._view.rewritten) or any(origin.altered for origin in origins)

    def _frame(
        self,
        history: History,
        frame: Frame,
        engine: Engine,
        new: list[tuple[Reflection, list[Piece]]],
    ) -> None:
        """Fixed pieces count as part of the system prompt, since they are always sent."""
        if frame == self._framed and not any(each.fixed for each, _ in new):
            return
        old = [(r, history.read(at)) for at, r in enumerate(self.reflections) if r.fixed]
        fixed = [p.text for each, pieces in (*old, *new) for p in pieces if p.slot in each.fixed]
        system, envelope = (
            clean("\n\n".join(filter(None, [frame.system, *fixed]))),
            self._view.envelope,
        )
        if (system, frame.tools, frame.recall) != (
            envelope.system,
            envelope.tools,
            envelope.recall,
        ):
            engine.begin(system, frame.tools, recall=frame.recall)


def _shadow(value: Any) -> Any:
    """A copy that shows an edit made in place. It shares the strings, so it compares at once."""
    if isinstance(value, dict):
        return {key: _shadow(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_shadow, value)]
    structured = is_dataclass(value) or hasattr(value, "model_dump")
    if structured and hasattr(value, "__dict__") and not isinstance(value, type):
        fields = vars(value := copy(value))
        fields.update(_shadow(fields))
    return value
