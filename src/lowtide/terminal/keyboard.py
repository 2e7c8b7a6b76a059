"""Reading keys. An escape sequence is taken whole: it is a key that we know, or it is nothing.

The line editor's own parser would take an unknown one for Esc, and then type the rest of it.
"""

import re
import sys
from collections.abc import Callable

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

_ESC, _PASTE_START, _PASTE_END = "\x1b", "\x1b[200~", "\x1b[201~"
# What may still become a sequence: a control sequence, a keypad key, or a string such as a reply.
_UNFINISHED = re.compile(r"\x1b(?:\[\[?[0-?]*[ -/]*|O[\d;]*|[\]P_^X][^\x00-\x1f]*\x1b?)?")
_SEQUENCE = re.compile(
    r"\x1b(?:\[\[?[0-?]*[ -/]*[@-~]?|O[\d;]*[@-~]?|[\]P_^X][^\x00-\x1f]*(?:\x07|\x1b\\)?)"
)
# Kitty's: the key, its other names, the modifiers, and a press or a repeat but not a release.
_KITTY = re.compile(r"\x1b\[(?P<code>\d{1,7})(?::\d*)*(?:;(?P<held>\d{1,3})(?::[12])?)?u")
_XTERM = re.compile(r"\x1b\[27;(?P<held>\d{1,3});(?P<code>\d{1,7})~")
_SHIFT, _ALT, _CTRL, _LOCKS = 1, 2, 4, 64 | 128
_KEYPAD_ENTER = 57414


class Keyboard(Vt100Input):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self.vt100_parser = KeyParser(self.vt100_parser.feed_key_callback)


class KeyParser(Vt100Parser):
    def __init__(self, press: Callable[[KeyPress], None]) -> None:
        super().__init__(press)
        self._unread = ""
        self._paste: list[str] | None = None

    def feed(self, data: str) -> None:
        self._unread += data
        while self._unread and (self._read_key() if self._paste is None else self._read_paste()):
            pass

    def flush(self) -> None:
        """No more has come for a moment. So this is Esc, or Alt and a key such as `[`."""
        if self._paste is None and len(self._unread) <= 2 and self._take(2) == _ESC:
            self._press(_ESC)

    def _read_key(self) -> bool:
        """Say whether there was a whole one."""
        if _UNFINISHED.fullmatch(self._unread):
            return False
        if not (found := _SEQUENCE.match(self._unread)):
            self._press(self._take(1))
        elif (sequence := self._take(found.end())) == _PASTE_START:
            self._paste = []
        elif modified := _KITTY.fullmatch(sequence) or _XTERM.fullmatch(sequence):
            self._press(_as_of_old(int(modified["code"]), int(modified["held"] or 1) - 1))
        elif sequence in ANSI_SEQUENCES:
            self._press(sequence)
        return True

    def _read_paste(self) -> bool:
        assert self._paste is not None
        if (end := self._unread.find(_PASTE_END)) < 0:
            self._paste.append(self._take(max(0, len(self._unread) - len(_PASTE_END))))
            return False
        text, self._paste = "".join([*self._paste, self._take(end)]), None
        self._take(len(_PASTE_END))
        self.feed_key_callback(KeyPress(Keys.BracketedPaste, text))
        return True

    def _take(self, count: int) -> str:
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken

    def _press(self, keys: str) -> None:
        super().feed(keys)
        super().flush()


def _as_of_old(code: int, held: int) -> str:
    """What an older terminal sends for this key with these modifiers, if it sends anything."""
    held &= ~_LOCKS
    if code > sys.maxunicode or held & ~(_SHIFT | _ALT | _CTRL):
        return ""
    key = "\r" if code == _KEYPAD_ENTER else chr(code)
    if key == "\r" and held:
        return "\n"
    if key == "\t" and held == _SHIFT:
        return "\x1b[Z"
    if not (key.isprintable() or key in "\r\t\x1b\x7f"):
        return ""
    if held & _CTRL and key.isprintable():
        if not (key.isascii() and key.isalpha()):
            return ""
        key = chr(ord(key) & 0x1F)
    elif held & _SHIFT:
        key = key.upper()
    return _ESC + key if held & _ALT else key
