"""Putting approvals and questions to the user, one at a time."""

import asyncio
from typing import Any, TypeVar

from msgspec import structs
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings

from lowtide.core.text import spelled_out
from lowtide.plugins import Question
from lowtide.plugins.permissions import Answer, Approval, Denial
from lowtide.terminal import approvals
from lowtide.terminal.editor import Editor
from lowtide.terminal.menu import Menu, Numbered, Picker, TextField
from lowtide.terminal.rows import DIM, ScreenRow, block, clipped
from lowtide.terminal.screen import Screen
from lowtide.terminal.transcript import Transcript

T = TypeVar("T")
_IN_SIGHT = 10  # rows; the start of a longer request may have scrolled away
_MOST_PICKED, _AROUND_PICKER = 16, 8  # rows


class Dialogs:
    def __init__(self, screen: Screen, editor: Editor, transcript: Transcript) -> None:
        self._screen, self._editor, self._transcript = screen, editor, transcript
        self.menu: Menu[Any] | None = None
        self.expected = False  # a question would follow on what the user has just done
        self._asking = asyncio.Lock()
        editor.buffer.on_text_changed += lambda buffer: self._typed(buffer.text)

    async def approve(self, approval: Approval) -> Answer:
        """The request goes to the scrollback, where there is room for all of it."""
        async with self._asking:
            rows = approvals.request_rows(approval, self._screen.width())
            self._transcript.add("approval", rows)
            self._transcript.previewed = approval.hunks
            self._screen.notify(f"{approval.tool} needs your approval")
            size = f" (all {len(rows) - 1} rows above)" if len(rows) > _IN_SIGHT else ""
            return await self._decision(approval, f"Allow it{size}?")

    async def question(self, question: Question) -> str | None:
        async with self._asking:
            # A menu has room for a line, and the scrollback for all that leads up to it.
            preamble, _, title = spelled_out(question.title).rpartition("\n")
            self._transcript.say(preamble)
            question = structs.replace(question, title=title)
            if not self.expected:
                self._screen.notify(title)
            if question.choices:
                return await self._choice(question)
            if question.text:
                return await self._editor.edited_outside(question.text)
            return await self._aside(TextField(question.title), secret=question.secret)

    def enter(self) -> bool:
        """Say whether the key was meant for a menu."""
        return self.menu is not None and self.menu.enter(self._editor.text)

    def _typed(self, text: str) -> None:
        if self.menu:
            self.menu.typed(text)

    async def _decision(self, approval: Approval, title: str) -> Answer:
        offers = approvals.offers(approval)
        while True:
            menu = Numbered(
                title, [*offers.values()], approvals.ALIASES, harmless=[*offers].index("explain")
            )
            chosen = await self._numbered(menu)
            offer = "deny" if chosen is None else [*offers][chosen]
            if offer != "explain":
                self._echo(offers[offer])
                return offer
            # What the user had begun to write may well be the reason.
            reason = await self._show(TextField(approvals.WHY))
            if reason is not None:
                self._editor.buffer.reset()
                self._echo(offers["deny"])
                return Denial(reason)

    async def _choice(self, question: Question) -> str | None:
        choices = question.choices
        if self.expected:
            entries = [(choice.label, choice.detail) for choice in choices]
            shown = max(3, min(_MOST_PICKED, self._screen.height() - _AROUND_PICKER))
            chosen = await self._aside(Picker(question.title, entries, shown))
        else:
            labels = [": ".join(filter(None, (each.label, each.detail))) for each in choices]
            chosen = await self._numbered(Numbered(question.title, labels, aliases={}, harmless=0))
        if chosen is None:
            return None
        self._echo(f"{question.title} {choices[chosen].label}")
        return choices[chosen].value

    def _echo(self, answer: str) -> None:
        self._transcript.add("approval", block(answer, DIM, self._screen.width(), [(DIM, "  → ")]))

    async def _numbered(self, menu: Numbered) -> int | None:
        async with self._editor.away:  # behind another program, it would not be seen
            menu.typed(self._editor.buffer.text)
        try:
            return await self._show(menu)
        except asyncio.CancelledError:
            self._echo("Not answered")
            raise
        finally:
            if menu.is_shortcut(self._editor.buffer.text):  # it must not answer the next question
                self._editor.buffer.reset()

    async def _aside(self, menu: Menu[T], *, secret: bool = False) -> T | None:
        """Show a menu that needs the editor for itself."""
        buffer = self._editor.buffer
        set_aside, buffer.document = buffer.document, Document()
        self._editor.secret = secret
        try:
            return await self._show(menu)
        finally:
            buffer.reset(set_aside)
            self._editor.secret = False

    async def _show(self, menu: Menu[T]) -> T | None:
        self.menu = menu
        try:
            if self._screen.running:
                self._screen.refresh()
            else:
                await self._show_alone(menu)
            return await menu.answer
        finally:
            self.menu = None
            self._screen.refresh()

    async def _show_alone(self, menu: Menu[T]) -> None:
        """Before the chat has begun. Ctrl+C then ends the program."""
        keys, asker = KeyBindings(), asyncio.current_task()
        assert asker
        keys.add("enter")(lambda _: self.enter())
        keys.add("up")(lambda _: menu.move(-1))
        keys.add("down")(lambda _: menu.move(1))
        keys.add("escape")(lambda _: menu.decide(None))
        keys.add("c-c")(lambda _: asker.cancel())
        menu.answer.add_done_callback(lambda _: self._screen.stop())

        def compose() -> tuple[list[ScreenRow], list[ScreenRow]]:
            width = self._screen.width()
            return [[], *menu.rows(width), []], [clipped([(DIM, f"  {menu.hint}")], width)]

        try:
            await self._screen.run(merge_key_bindings([self._editor.keys(), keys]), compose)
        finally:
            menu.decide(None)
