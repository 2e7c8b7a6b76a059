"""What a terminal sends for a key, and what it sends unasked."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.keys import Keys
from scripted import Hold

from lowtide.core.events import TurnEnd, User
from lowtide.terminal.keyboard import KeyParser

UNKNOWN = ["\x1b[I", "\x1b[?62;4c", "\x1b[57376u", "\x1b[99;5:3u", "\x1b[1;9Z", "\x1bOz"]
UNKNOWN += ["\x1b]11;rgb:0/0/0\x1b\\", "\x1bP>|tmux\x1b\\", "\x1b[97;9u", "\x1b[99999999;5u"]


def keys(*reads):
    pressed = []
    parser = KeyParser(pressed.append)
    for data in reads:
        parser.feed(data)
    parser.flush()
    return [press.key for press in pressed]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        *((each, [Keys.ControlJ]) for each in ("\x1b[13;2u", "\x1b[27;2;13~", "\x1b[13;69u")),
        ("\x1b[13u\x1b[57414u", [Keys.Enter, Keys.Enter]),
        ("\x1b[99;5u\x1b[27;5;114~", [Keys.ControlC, Keys.ControlR]),
        ("\x1b[98;3u", [Keys.Escape, "b"]),
        ("\x1b[32;2u\x1b[127;2u\x1b[9;2u", [" ", Keys.Backspace, Keys.BackTab]),
        ("\x1b[27u", [Keys.Escape]),
        ("\x1b", [Keys.Escape]),
        ("\x1b[A\x1bOB\x1b[[A", [Keys.Up, Keys.Down, Keys.F1]),
        ("\x1b[200~\x1b[I\x1b[201~a", [Keys.BracketedPaste, "a"]),
        ("\x1b]never ended\x03", [Keys.ControlC]),
    ],
)
def test_each_spelling_of_a_key_means_that_key(sent, meant):
    assert keys(sent) == keys(*sent) == meant


@given(st.lists(st.sampled_from([*UNKNOWN, "a", "潮"])), st.integers(1, 9))
def test_an_unknown_sequence_is_no_key_however_it_is_cut(parts, size):
    sent = "".join(parts)
    reads = (sent[at : at + size] for at in range(0, len(sent), size))
    assert keys(*reads) == [part for part in parts if len(part) == 1]


def test_only_escape_itself_interrupts(lowtide, server, terminal):
    server.script(hold := Hold("Finished."))
    screen = terminal("go")
    screen.until(hold.reached.is_set)
    screen.type(f"one\x1b[13;2u{''.join(UNKNOWN)}\x1bj\x1b\x1b[Ztwo")
    screen.expect("› one\n  two\n")
    hold.release()
    screen.expect("Finished.")
    screen.type("\r")
    screen.expect("Done.")
    assert lowtide.events(TurnEnd)[0].outcome == "done"
    assert lowtide.events(User)[1].text == "one\ntwo"
