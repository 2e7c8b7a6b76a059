"""A checkpoint as the model reads it."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from lowtide.context import markers
from lowtide.context.compaction import shares
from lowtide.context.fairness import level
from lowtide.context.view import View
from lowtide.core import tokens
from lowtide.core.events import Excerpt, Ledger, Note
from lowtide.core.prompts import prompt


def opening(view: View, ledger: Ledger) -> str:
    recall = view.envelope.recall
    text = prompt("checkpoint-opening")
    if recall:
        text += " " + prompt("checkpoint-recall", recall=recall)
    if ledger.left_out:
        text += "\n" + prompt("checkpoint-left-out", count=ledger.left_out)
    return text + "\n"


def closing(view: View, through: int) -> str:
    working = 0 < view.turn <= through
    state = prompt("checkpoint-working", seq=view.turn) if working else prompt("checkpoint-waiting")
    return f"{state}\n</checkpoint>"


def standing(view: View, through: int, room: int) -> str:
    """The pins, and the latest note of each kind that the tail does not hold."""
    in_tail = {item.seq for item in view.items if item.seq > through}
    notes = [note for note in view.notes.values() if note.seq not in in_tail]
    blocks = [markers.pinned(pin) for pin in view.pins]
    for note, cap in capped(notes, room):
        start = f"{tokens.head(note.text, cap - 20)}\n{view.pointer('more', note.seq)}\n</harness>"
        blocks.append(note.text if note.tokens <= cap else start)
    return "".join(f"{block}\n" for block in blocks)


def capped(notes: Collection[Note], room: int) -> Iterator[tuple[Note, int]]:
    """Each note, with the most tokens that a checkpoint gives it."""
    caps = {
        vital: level([note.tokens for note in notes if note.vital == vital], share.of(room))
        for vital, share in ((True, shares.PLAN), (False, shares.NOTES))
    }
    return ((note, caps[note.vital]) for note in notes)


def facts(ledger: Ledger, budget: int) -> str:
    lists = {
        "Commands that last failed": [f"{run} -> {end}" for run, end in ledger.failures.items()],
        "Stored results": ledger.spills,
        "Files changed": [path for path, use in ledger.files.items() if use.changed],
        "Other files read": [path for path, use in ledger.files.items() if not use.changed],
    }
    cap = level([tokens.estimate("\n- ".join(lines)) + 15 for lines in lists.values()], budget)
    return "\n\n".join(
        "\n- ".join([f"## {title}", *_newest(lines, cap - 10)])
        for title, lines in lists.items()
        if lines
    )


def body(ledger: Ledger, *, listed: str, summary: str) -> str:
    """What stands between the record's tags. The summary comes late, where it is best heeded."""
    passages = [excerpt for excerpt in ledger.excerpts if excerpt.kind != "line"]
    lines = [excerpt for excerpt in ledger.excerpts if excerpt.kind == "line"]
    sections = [listed, _lines(lines), *map(_passage, passages)]
    if summary:
        sections.append(f"## Summary\n{summary}")
    if ledger.last_said:
        sections.append(f"## The end of your last message before what follows\n{ledger.last_said}")
    return markers.escaped("\n\n".join(section for section in sections if section))


def _newest(lines: list[str], budget: int) -> list[str]:
    kept: list[str] = []
    for line in reversed(lines):
        budget -= tokens.estimate(line) + 1
        if budget < 0:
            return [f"({len(lines) - len(kept)} older ones)", *kept[::-1]]
        kept.append(line)
    return lines


def _passage(excerpt: Excerpt) -> str:
    where = f"{excerpt.path}:{excerpt.line}" if excerpt.line > 1 else excerpt.path
    title = {
        "pointed": f"{where}, which the user pointed to",
        "read": f"From {where}",
        "edited": f"You wrote at {where}",
    }[excerpt.kind]
    return f"## {title}\n{excerpt.text}" + ("\n[the file goes on]" if excerpt.cut else "")


def _lines(lines: Sequence[Excerpt]) -> str:
    sections = []
    ordered = sorted(lines, key=lambda line: (line.path, line.line))
    for path, group in groupby(ordered, lambda line: line.path):
        shown = (f"{line.line}: {line.text}" if line.line else line.text for line in group)
        sections.append("\n".join([f"### {path}", *shown]))
    return (
        "\n".join(["## Single lines of files, with gaps between them", *sections])
        if sections
        else ""
    )
