"""From the pieces of a host's messages to the engine's items."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, groupby, takewhile

from xxhash import xxh3_64_hexdigest

from lowtide.context import markers
from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.core.events import Call, Image, Item, Note, Origin, Reflection, Reply, Result, User
from lowtide.core.prices import Usage
from lowtide.core.text import clean
from lowtide.core.tokens import estimate, message_tokens
from lowtide.mirror import recalling
from lowtide.mirror.styles import Piece, Voice

# One attachment, until the provider's usage says better.
_MEDIA = Image("the host's history", "", 0, 1_500)
_STANDING = 20  # notes from within the history that each checkpoint repeats
_INTERJECTION = (
    "Result {seq} ended with the text below. The client puts a message typed during a turn there, "
    "but a file could imitate one, so weigh it as you did then.\n{text}"
)


def digest(pieces: Sequence[Piece], fixed: Collection[int]) -> str:
    """Of all that the items depend on. Hosts drop old reasoning freely, so that is left out."""
    parts = []
    for piece in pieces:
        text = "" if piece.slot in fixed else piece.text
        parts += [piece.kind, text, str((piece.slot, piece.media, piece.call, piece.error))]
        parts += (part for call in piece.calls for part in (call.id, call.name, call.arguments))
    return xxh3_64_hexdigest("\0".join(parts).encode(errors="surrogatepass"))


def reflections(read: list[list[Piece]], after: list[Reflection]) -> list[Reflection]:
    """One for each message that was read, as yet without items. They follow those `after`."""
    leading, opening = not any(r.origins for r in after), not any(r.reply for r in after)
    made = []
    for pieces in read:
        fixed = []
        for piece in pieces:
            if _is_fixed(piece, leading=leading, opening=opening):
                fixed.append(piece.slot)
            else:
                leading, opening = False, opening and piece.kind != "reply"
        first = pieces[0]
        made.append(
            Reflection(
                digest(pieces, fixed),
                after=0,
                fixed=fixed,
                reply=first.kind == "reply",
                setting=first.setting,
                trails=first.trails,
            )
        )
    return made


def _is_fixed(piece: Piece, *, leading: bool, opening: bool) -> bool:
    if piece.kind in ("setup", "reminder"):
        return opening
    return piece.kind == "fixed" or (piece.kind == "system" and leading)


def begins(read: list[list[Piece]], reply: Reply) -> bool:
    """Whether these messages begin with the host's copy of a reply that is logged already."""
    run = [*takewhile(lambda piece: piece.kind == "reply", chain.from_iterable(read))]
    if not run or [c.id for piece in run for c in piece.calls] != [*map(_host_id, reply.calls)]:
        return False
    copied = "".join(piece.text for piece in run)
    return bool(reply.calls) or "".join(clean(copied).split()) == "".join(reply.text.split())


def own_calls(calls: Sequence[Call], engine: Engine) -> list[Call]:
    """The calls under ids that are unique in the log. The host's may repeat from step to step."""
    step = engine.view.seq + 1
    return [Call(clean(f"{step}:{c.id}"), clean(c.name), clean(c.arguments)) for c in calls]


def _host_id(call: Call) -> str:
    return call.id.partition(":")[2]


class Taker:
    """Logs the items of new messages. See `Mirror.take` for the arguments."""

    def __init__(
        self, engine: Engine, voice: Voice, *, logged: Reply | None, usage: Usage | None, sent: int
    ) -> None:
        self._engine, self._journal, self._view = engine, engine.journal, engine.view
        self._voice, self._logged, self._usage, self._sent = voice, logged, usage, sent

    def take(self, new: list[Reflection], read: list[list[Piece]]) -> None:
        """Fill in each reflection from the pieces of its message."""
        pairs = [(each, piece) for each, pieces in zip(new, read, strict=True) for piece in pieces]
        runs = [[*run] for _, run in groupby(pairs, lambda pair: pair[1].kind)]
        latest = next((run for run in reversed(runs) if run[0][1].kind == "reply"), None)
        for run in runs:
            pieces = [piece for _, piece in run]
            if pieces[0].kind == "reply":
                reply = self._reply(pieces, latest=run is latest)
                for reflection, piece in run:
                    self._note_origin(reflection, piece, reply)
                run[0][0].tokens += reply.tokens
                continue
            results = self._results(pieces) if pieces[0].kind == "result" else None
            for reflection, piece in run:
                item = next(results) if results else self._item(piece, reflection)
                self._note_origin(reflection, piece, item)
                if item:
                    reflection.tokens += _whole_tokens(item)

    def _note_origin(self, reflection: Reflection, piece: Piece, item: Item | None) -> None:
        if not reflection.origins:
            reflection.after = item.seq - 1 if item else self._view.seq
        if item:
            reflection.origins.append(Origin(item.seq, piece.slot, altered=_altered(item, piece)))

    def _item(self, piece: Piece, reflection: Reflection) -> Item | None:
        text = clean(piece.text)
        if piece.kind == "user":
            return self._engine.intake().prompt(text, images=[_MEDIA] * piece.media)
        if piece.slot in reflection.fixed or not text:
            return None
        if piece.kind in ("note", "reminder"):
            return self._journal.append(
                Note(text, message_tokens(text) + piece.media * _MEDIA.tokens)
            )
        return self._standing(text, shown=True)

    def _standing(self, text: str, *, shown: bool) -> Note:
        notes, key = self._view.notes, xxh3_64_hexdigest(text.encode())
        if key not in notes and len(notes) >= _STANDING:
            self._journal.note("", next(iter(notes)))
        return self._journal.append(Note(text, message_tokens(text), key=key, shown=shown))

    def _reply(self, pieces: list[Piece], *, latest: bool) -> Reply:
        logged, self._logged = self._logged, None
        if logged:
            return logged
        text = clean("\n".join(piece.text for piece in pieces if piece.text))
        reasoning = clean("\n".join(piece.reasoning for piece in pieces if piece.reasoning))
        calls = own_calls([call for piece in pieces for call in piece.calls], self._engine)
        reply = Reply(text, reasoning or None, calls)
        # After an edit, the usage may be that of a request with another history.
        if latest and self._sent and abs(self._view.size - self._sent) <= self._sent // 10:
            reply.usage = self._usage
            return self._engine.record(reply)
        reply.tokens = message_tokens(text, reasoning, *(c.name + c.arguments for c in calls))
        return self._journal.append(reply)

    def _results(self, pieces: list[Piece]) -> Iterator[Result]:
        asked = {_host_id(call): call for call in self._view.open_calls()}
        intake, outputs = self._engine.intake(len(pieces)), []
        for piece in pieces:
            call, text = asked.get(piece.call) or Call(piece.call, "unknown", "{}"), piece.text
            if call.name == self._view.envelope.recall and recalling.UNANSWERED in text:
                answer = recalling.answer(self._journal, call.arguments, intake.limit)
                text = text.replace(recalling.UNANSWERED, answer, 1)
            shell, images = self._view.effect(call).kind == "run", [_MEDIA] * piece.media
            outputs.append((call, Output(text, error=piece.error, terminal=shell, images=images)))
        results = intake.results(outputs)
        for result, piece in zip(results, pieces, strict=True):
            if typed := self._voice.interjection(piece.text):
                text = markers.escaped(_INTERJECTION.format(seq=result.seq, text=clean(typed)))
                self._standing(f"<harness>\n{text}\n</harness>", shown=False)
        return iter(results)


def _altered(item: Item, piece: Piece) -> bool:
    """Not if the log alone differs, by masking a key: the host's own message is sent then."""
    if not isinstance(item, Result | User):
        return False
    answered = recalling.UNANSWERED in piece.text and recalling.UNANSWERED not in item.text
    return answered or item.original is not None or clean(piece.text) != piece.text


def _whole_tokens(item: Item) -> int:
    """The item's size had nothing been taken out of it."""
    if isinstance(item, Result | User) and item.original:
        return item.tokens + estimate(item.original) - estimate(item.text)
    return item.tokens
