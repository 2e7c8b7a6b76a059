"""Approvals and questions for a terminal that takes nothing but lines."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from lowtide.plugins import Question
from lowtide.plugins.permissions import Answer, Approval, Denial
from lowtide.terminal import approvals
from lowtide.terminal.rows import ScreenRow, safe, text_of
from lowtide.terminal.stdin import Lines
from lowtide.terminal.transcript import Transcript

WIDTH = 200


def print_rows(rows: list[ScreenRow]) -> None:
    print("\n".join(safe(text_of(row)) for row in rows), file=sys.stderr)


class LineDialogs:
    def __init__(self, lines: Lines, transcript: Transcript) -> None:
        self._lines, self._transcript = lines, transcript

    async def approve(self, approval: Approval) -> Answer:
        self._transcript.add("approval", approvals.request_rows(approval, WIDTH))
        self._transcript.previewed = approval.hunks
        offers = approvals.offers(approval)
        chosen = await self._number([*offers.values()], approvals.ALIASES)
        offer = "deny" if chosen is None else [*offers][chosen]
        if offer == "explain":
            return Denial(await self._lines.answer(f"{approvals.WHY} ") or "")
        return offer

    async def question(self, question: Question) -> str | None:
        if question.text:  # there is no editor to change it in
            return None
        self._transcript.say(question.title)
        if not (choices := question.choices):
            with self._lines.unseen() if question.secret else nullcontext():
                return await self._lines.answer("› ")
        chosen = await self._number([f"{each.label}  {each.detail}" for each in choices], {})
        return None if chosen is None else choices[chosen].value

    async def _number(self, labels: Sequence[str], aliases: Mapping[str, int]) -> int | None:
        """A sentence is no answer, so it is asked again. An empty line backs out."""
        places = {str(index + 1): index for index in range(len(labels))}
        self._transcript.say("\n".join(f"{n:>3}  {labels[index]}" for n, index in places.items()))
        places |= aliases
        while typed := (await self._lines.answer("Which number? ") or "").strip().lower():
            if typed in places:
                return places[typed]
        return None
