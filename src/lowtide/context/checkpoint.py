"""Choosing the span to fold, and building the checkpoint that takes its place."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from lowtide.context import markers, names, words
from lowtide.context.intake import level
from lowtide.context.ledger import Reader
from lowtide.context.recall import text_of
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.events import Checkpoint, Excerpt, FoldReason, Item, Ledger, Reply, Result, User
from lowtide.core.prompts import prompt

# The most that each section takes, however large the window.
_WORDS, _NOTES, _DOCUMENTS, _FACTS, _NAMES, _REGIONS = 40_000, 12_000, 6_000, 800, 6_000, 14_000
_EXCERPTS = {
    "pointed": "{}, which the user pointed to, as last seen",
    "read": "From {}, as last seen",
    "edited": "You wrote in {}",
}


def cut_for(items: Sequence[Item], keep: int) -> int:
    """How many items to fold so that the rest are within `keep` tokens, or are the last step.

    A cut never falls before a result, so no call is parted from its own.
    """
    cut, kept = None, 0
    for index in range(len(items) - 1, -1, -1):
        kept += items[index].tokens
        if cut is not None and kept > keep:
            break
        if isinstance(items[index], User | Reply) or (
            cut is not None and not isinstance(items[index], Result)
        ):
            cut = index
    return cut or 0


class Draft:
    """A checkpoint for the first `cut` items that lacks only its summary.

    `room` is what the context may hold beside the envelope. The user's words get a fixed share of
    it. The rest of the ledger is a convenience, and shrinks to what `spare` tokens allow.
    """

    def __init__(self, view: View, cut: int, room: int, spare: int) -> None:
        self._view, self.cut = view, cut
        span, self._tail = view.items[:cut], view.items[cut:]
        self.span_tokens = sum(item.tokens for item in span)
        reader = Reader(span)
        ledger = self._ledger = reader.ledger(remembered=min(2_500, room // 32))
        past, active = ledger.words, []
        if view.in_turn and past and not any(isinstance(item, User) for item in self._tail):
            past, active = past[:-1], [words.shortened(past[-1], room // 4)]
        self._state = prompt("checkpoint-working", seq=active[0].seq) if active else ""
        ledger.words = words.fitted(past, min(_WORDS, room * 3 // 20)) + active
        ledger.left_out += len(past) + len(active) - len(ledger.words)
        self._standing = self._pins_and_notes(min(_NOTES, room // 12))

        held = view.checkpoint.tokens if view.checkpoint else 0
        required = sum(said.tokens for said in ledger.words) + tokens.estimate(self._standing)
        left = min(room // 6, spare - required, held + (self.span_tokens - held) // 3)
        ledger.excerpts = reader.working_set.documents(min(_DOCUMENTS, left // 2))
        left -= tokens.estimate("".join(map(_excerpt, ledger.excerpts)))
        self._facts = _facts(ledger, max(150, min(_FACTS, left // 3)))
        left -= tokens.estimate(self._facts)
        self._for_names = min(_NAMES, left * 2 // 3)
        left -= self._for_names
        ledger.excerpts += reader.working_set.regions(ledger.files, min(_REGIONS, left))

    def checkpoint(self, summary: str, reason: FoldReason) -> Checkpoint:
        ledger, span = self._ledger, self._view.items[: self.cut]
        sections = [self._facts, *map(_excerpt, ledger.excerpts)]
        if summary:
            sections.append(f"## Summary\n{summary}")
        if ledger.last_said:
            sections.append(f"## The end of your last message\n{ledger.last_said}")
        in_view = [*sections, *(said.text for said in ledger.words), *map(_shown, self._tail)]
        if listing := names.listing(ledger.names, "\n".join(in_view), self._for_names):
            sections.insert(1, f"## Other paths and names that came up\n{listing}")
        body = markers.escaped("\n\n".join(section for section in sections if section))
        record = f"{self._standing}<record>\n{body}\n</record>\n"
        closing = f"{self._state or prompt('checkpoint-waiting')}\n</checkpoint>"
        opening = prompt("checkpoint-opening") + "\n"
        size = tokens.message_tokens(opening, record, closing)
        size += sum(said.tokens for said in ledger.words)
        through = max(item.through if isinstance(item, Checkpoint) else item.seq for item in span)
        return Checkpoint(
            *(self.cut, through, opening, structs.replace(ledger), record, closing, summary, size),
            reason=reason,
            before=self._view.count,
            freed=self._view.scaled(self.span_tokens - size),
        )

    def _pins_and_notes(self, budget: int) -> str:
        lines = [words.pinned(pin) for pin in self._view.pins]
        if count := self._ledger.left_out:
            lines.append(f"[{count} more messages of the user did not fit here; recall finds them]")
        in_tail = {item.seq for item in self._tail}
        notes = [note for note in self._view.notes.values() if note.seq not in in_tail]
        cap = level([note.tokens for note in notes], budget)
        for note in notes:
            start = f"{tokens.head(note.text, cap - 20)}\n{markers.pointer('more', note.seq)}"
            lines.append(note.text if note.tokens <= cap else f"{start}\n</harness>")
        return "".join(f"{line}\n" for line in lines)


def _facts(ledger: Ledger, budget: int) -> str:
    files = ledger.files.items()
    listed = {
        "Commands that last failed": [f"{run} -> {end}" for run, end in ledger.failures.items()],
        "Stored results (recall lists all)": ledger.spills,
        "Files changed": [" ".join([path, *use.names]) for path, use in files if use.changed],
        "Files read": [" ".join([path, *use.names]) for path, use in files if not use.changed],
    }
    cap = level([tokens.estimate("\n- ".join(lines)) + 15 for lines in listed.values()], budget)
    sections = (
        "\n- ".join([f"## {title}", *_newest(lines, cap - 10)])
        for title, lines in listed.items()
        if lines
    )
    return "\n\n".join(sections)


def _newest(lines: list[str], budget: int) -> Iterable[str]:
    taken = 0
    while taken < len(lines) and (budget := budget - tokens.estimate(lines[-1 - taken]) - 1) >= 0:
        taken += 1
    older = len(lines) - taken
    return [f"({older} older ones)", *lines[older:]] if older else lines


def _excerpt(excerpt: Excerpt) -> str:
    return f"## {_EXCERPTS[excerpt.kind].format(excerpt.path)}\n{excerpt.text}"


def _shown(item: Item) -> str:
    return item.text if isinstance(item, Result) else text_of(item) or ""
