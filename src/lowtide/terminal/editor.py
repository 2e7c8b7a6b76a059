"""What the user is writing: its text, and the long pastes and images that labels stand for."""

import asyncio
import re

import click
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from lowtide.agent.mentions import being_typed
from lowtide.core.errors import LowtideError
from lowtide.core.text import clean

_PASTE_LINES, _PASTE_CHARS = 10, 1_500  # a larger paste shows as a label
_PASTED = re.compile(r"\[paste \d+: [\d,]+ \w+\]")


def pasted_text(event: KeyPressEvent) -> str:
    return event.data.replace("\r\n", "\n").replace("\r", "\n")


class Editor:
    def __init__(self) -> None:
        self.buffer = Buffer(complete_while_typing=True)
        self.secret = False  # the text shows as stars
        self.away = asyncio.Lock()  # held while the user's own editor has the terminal
        self._pastes: dict[str, str] = {}  # by label
        self._images: dict[str, bytes] = {}

    @property
    def text(self) -> str:
        """As it is sent, with each paste in place of its label."""
        return _PASTED.sub(lambda label: self._pastes.get(label[0], label[0]), self.buffer.text)

    @property
    def holds_prompt(self) -> bool:
        """Whether there is text, and it is neither a command nor in the middle of an `@path`."""
        text, before = self.buffer.text, self.buffer.document.text_before_cursor
        return bool(text.strip()) and text[0] not in "/!" and being_typed(before) is None

    def keys(self) -> KeyBindings:
        """Those that only edit."""
        keys = KeyBindings()
        keys.add("c-j")(lambda _: self.buffer.insert_text("\n"))
        keys.add("escape", "enter")(lambda _: self.buffer.insert_text("\n"))
        keys.add("escape", Keys.Any)(lambda _: None)  # Alt and a key with no meaning is not Esc
        keys.add(Keys.BracketedPaste)(lambda event: self.paste(pasted_text(event)))
        return keys

    def take(self) -> str:
        """Empty it, and remember the text as an earlier prompt."""
        text, history = self.text, self.buffer.history
        if history.get_strings()[-1:] != [text]:
            history.append_string(text)
        self.buffer.reset()
        return text

    def put_back(self, *texts: str) -> None:
        """Put `texts` before what is there."""
        parts = [*map(self._labelled, texts), self.buffer.text]
        self.buffer.document = Document("\n".join(filter(None, parts)))

    def paste(self, text: str) -> None:
        self.buffer.insert_text(self._labelled(clean(text)))

    def attach(self, images: dict[str, bytes]) -> None:
        """Each is sent if its label is, which also lets the model tell them apart."""
        for name, image in images.items():
            label = f"[image {len(self._images) + 1}: {clean(name)}]"
            self._images[label] = image
            self.buffer.insert_text(f"{label} ")

    def images_in(self, text: str) -> dict[str, bytes]:
        """By label, in the order of the text."""
        labels = sorted((label for label in self._images if label in text), key=text.index)
        return {label: self._images[label] for label in labels}

    async def write_outside(self) -> None:
        self.buffer.document = Document((await self.edited_outside(self.text)).rstrip("\n"))

    async def edited_outside(self, text: str) -> str:
        """`text` as the user's own editor leaves it."""
        try:
            async with self.away:
                result = await run_in_terminal(
                    lambda: click.edit(text, extension=".md", require_save=False), in_executor=True
                )
        except (click.ClickException, UnicodeError) as error:
            raise LowtideError(f"{error}. Set $EDITOR to an editor that saves UTF-8.") from error
        return text if result is None else result.removeprefix("\ufeff")

    def _labelled(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _PASTE_LINES and len(text) <= _PASTE_CHARS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        self._pastes[label := f"[paste {len(self._pastes) + 1}: {size}]"] = text
        return label
