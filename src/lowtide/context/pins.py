"""Pins: rules that the model is told at once, and again in every checkpoint."""

from lowtide.context.budget import Budget
from lowtide.context.journal import Journal
from lowtide.context.markers import pinned
from lowtide.core.errors import UsageError
from lowtide.core.events import Note, Pins
from lowtide.core.text import clean
from lowtide.core.tokens import estimate, message_tokens


def add(journal: Journal, text: str, budget: Budget) -> None:
    pins, most = [*journal.view.pins, clean(text)], budget.trigger // 8
    if (size := estimate("\n".join(pins))) > most:
        raise UsageError(
            f"Pins would take {size:,} tokens, and {most:,} fit. /unpin some.",
            code="pins-full",
            size=size,
            most=most,
        )
    _change(journal, pins)


def remove(journal: Journal, gone: list[str]) -> None:
    _change(journal, [pin for pin in journal.view.pins if pin not in gone])


def announce(journal: Journal, known: list[str]) -> None:
    """Tell the model how the pins differ from those that it knows."""
    pins = journal.view.pins
    for pin in pins:
        if pin not in known:
            journal.append(Note(block := pinned(pin), message_tokens(block)))
    if withdrawn := [pin for pin in known if pin not in pins]:
        journal.note("\n".join(["The user has withdrawn these pinned rules:", *withdrawn]))


def _change(journal: Journal, pins: list[str]) -> None:
    known = journal.view.pins
    journal.append(Pins(pins))
    announce(journal, known)
