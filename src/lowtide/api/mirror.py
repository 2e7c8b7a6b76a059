"""The engine's log as a mirror of a history that someone else keeps."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import is_dataclass
from itertools import groupby
from typing import Any

from msgspec import Struct

from lowtide.api.styles import Piece, Shorter, Style
from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.core import calls
from lowtide.core.errors import UsageError
from lowtide.core.events import Call, Checkpoint, Image, Item, Note, Reply, Result, User
from lowtide.core.prices import Usage
from lowtide.core.text import clean
from lowtide.core.tokens import message_tokens

_MEDIA_TOKENS = 1_500  # for one attachment, until the provider's usage says better
_STANDING = 20  # system messages from within the history that each checkpoint repeats


class Taken(Struct):
    """A message that has been read. `seq` is the first event that it, or a later one, made."""

    pieces: list[Piece]
    seq: int


class Mirror:
    """Knows which piece of which message each item came from."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._shadows: list[Any] = []
        self._taken: list[Taken] = []
        self._origins: dict[int, tuple[int, Piece]] = {}  # by the item's seq
        self._fixed: list[tuple[int, Piece]] = []  # sent whatever is folded

    @property
    def system(self) -> str:
        """The system messages that the history starts with."""
        return "\n\n".join(piece.text for _, piece in self._fixed if piece.text)

    def parted(self, history: list[Any]) -> int | None:
        """Forget the messages from the first that has changed, and return its first event."""
        known = len(self._shadows)
        if history[:known] == self._shadows:
            return None
        for index, taken in enumerate(self._taken):
            if index < len(history) and history[index] == self._shadows[index]:
                continue
            if index >= len(history) or not self._refreshed(history, index):
                del self._shadows[index:], self._taken[index:]
                self._fixed = [fixed for fixed in self._fixed if fixed[0] < index]
                while self._origins and (last := next(reversed(self._origins))) >= taken.seq:
                    del self._origins[last]
                return taken.seq
        return None

    def take(self, history: list[Any], engine: Engine, usage: Usage | None, sent: int) -> None:
        """Log what is new. `usage` is of the latest request, whose estimated size was `sent`."""
        start, view = len(self._taken), engine.view
        read = [self._read(history, index) for index in range(start, len(history))]
        pieces = [(index, piece) for index, each in enumerate(read, start) for piece in each]
        last = next((piece for _, piece in reversed(pieces) if piece.kind == "reply"), None)
        for kind, group in groupby(pieces, lambda pair: pair[1].kind):
            run, made = list(group), list[Item]()
            if kind == "fixed" or (kind == "system" and not view.items):
                self._fixed += run
            elif kind == "result":
                made += _results(engine, [piece for _, piece in run])
            else:
                for _, piece in run:
                    # After an edit, the usage may be that of a request with another history.
                    answers = piece is last and abs(view.size - sent) <= sent // 10
                    made.append(_item(engine, piece, usage, answers))
            self._origins.update(zip((item.seq for item in made), run, strict=False))
            for place, (index, _) in enumerate(run):
                if index == len(self._taken):
                    seq = made[place].seq if made else view.seq + 1
                    self._taken.append(Taken(read[index - start], seq))
        self._shadows += map(_shadow, history[start:])

    def render(self, history: list[Any], items: Sequence[Item], rewritten: int) -> list[Any]:
        """The messages for these items. One that is whole and unchanged is the host's own."""
        kept: defaultdict[int, dict[int, Shorter | None]] = defaultdict(dict)
        stale = set()
        for item in items:
            if origin := self._origins.get(item.seq):
                index, piece = origin
                kept[index][piece.slot] = _change(item, piece)
                if isinstance(item, Reply) and item.seq < rewritten:
                    stale.add(index)
        first = min(kept, default=len(history))
        for index, piece in self._fixed:
            kept[index][piece.slot] = None
        messages = []
        for index, slots in sorted(kept.items()):
            message = history[index]
            if len(slots) < len(self._taken[index].pieces) or any(slots.values()):
                message = self._style.rebuilt(message, slots)
            messages.append(self._style.unsigned(message) if index in stale else message)
        if items and isinstance(items[0], Checkpoint):
            at = sum(index < first for index in kept)
            messages.insert(at, self._style.user("".join(items[0].parts)))
        return messages

    def _read(self, history: list[Any], index: int) -> list[Piece]:
        try:
            return self._style.read(history[index]) or [Piece("fixed")]
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"history[{index}] is not a message in the {type(self._style).__name__} style "
                f"({error!r}). Mend it, or pass the right `style`."
            ) from None

    def _refreshed(self, history: list[Any], index: int) -> bool:
        """Take in a change that no item depends on: a moved cache mark, or a new system prompt."""
        new, old = self._read(history, index), self._taken[index].pieces
        fixed = [piece for at, piece in self._fixed if at == index]
        if len(new) != len(old) or any(
            now != then and not (then in fixed and (now.kind, now.slot) == (then.kind, then.slot))
            for now, then in zip(new, old, strict=True)
        ):
            return False
        for now, then in zip(new, old, strict=True):
            then.text = now.text
        self._shadows[index] = _shadow(history[index])
        return True


def _item(engine: Engine, piece: Piece, usage: Usage | None, answers: bool) -> Item:
    journal, text = engine.journal, clean(piece.text)
    if piece.kind == "user":
        user = engine.intake().prompt(text)
        if piece.media:
            journal.append(Note("[an attachment]", piece.media * _MEDIA_TOKENS))
        return user
    if piece.kind == "note":
        return journal.append(Note(text, message_tokens(text)))
    if piece.kind == "system":
        standing = journal.view.notes
        if text not in standing and len(standing) >= _STANDING:
            journal.note("", next(iter(standing)))
        return journal.append(Note(text, message_tokens(text), key=text))
    seq = journal.view.seq + 1
    # The host's ids may repeat from step to step.
    asked = [Call(f"{seq}:{call.id}", call.name, clean(call.arguments)) for call in piece.calls]
    reply = Reply(text, clean(piece.reasoning) or None, asked)
    if answers:
        reply.usage = usage
        return engine.record(reply)
    reply.tokens = message_tokens(text, piece.reasoning, *(c.name + c.arguments for c in asked))
    return journal.append(reply)


def _results(engine: Engine, pieces: list[Piece]) -> list[Result]:
    asked = {call.id.partition(":")[2]: call for call in engine.view.open_calls()}
    intake, outputs = engine.intake(len(pieces)), []
    for piece in pieces:
        call = asked.get(piece.call) or Call(piece.call, "unknown", "{}")
        given = calls.arguments(call)
        shell = bool(given.keys() & {"command", "cmd"}) and not calls.path_in(given)
        images = [Image("the host's history", "", 0, _MEDIA_TOKENS)] * piece.media
        outputs.append((call, Output(piece.text, error=piece.error, terminal=shell, images=images)))
    sizes = [output.tokens() for _, output in outputs]
    limit = intake.share(sizes)
    return [intake.result(*pair, limit, size) for pair, size in zip(outputs, sizes, strict=True)]


def _change(item: Item, piece: Piece) -> Shorter | None:
    if isinstance(item, Result) and (item.cut or (piece.text and item.text != piece.text)):
        return Shorter(item.text, item.cut)
    if isinstance(item, User) and item.text != piece.text:
        return Shorter(item.text)
    return None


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
