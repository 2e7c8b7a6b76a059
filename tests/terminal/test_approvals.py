"""Approvals in the terminal: what is shown, and what does and does not answer."""

import socket

import pytest
from scripted import Hold, Say, call

from lowtide.core.events import Result, User
from lowtide.terminal import menu
from lowtide.terminal.approvals import ALIASES
from lowtide.terminal.menu import QUIET, Numbered

UP, DOWN = "\x1b[A", "\x1b[B"
PAUSE = "…"


def press(keys, monkeypatch):
    """Type `keys` at a question that has just come up, and return its answer, if any."""
    now, text = [0.0], ""
    monkeypatch.setattr(menu, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    asked = Numbered("Allow it?", ["once", "session", "no", "why", "always"], ALIASES, harmless=3)
    for key in keys:
        now[0] += QUIET * 2 if key == PAUSE else 0.1
        if key == "\r" and not asked.enter(text):
            text = ""
        elif key in "↑↓":
            asked.move(1 if key == "↓" else -1)
        elif key not in (PAUSE, "\r"):
            asked.typed(text := text + key)
    return asked.answer.result() if asked.answer.done() else None


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        *((f"…{said}\r", None) for said in ("you don't need that", "1 thing", "2 more", "nope")),
        ("…y…ou…r call\r", None),
        ("…1", None),
        ("…\r", None),
        ("…↓ok\r", None),
        ("…one\ntwo…↓\r", None),
        ("…↑\r", 3),  # the habit of sending the last prompt again
        ("ahead\r…1\r", 0),
        *((ahead, None) for ahead in ("1\r", "y\r2\r", "↓\r", "next\r1\r")),
        *(("…1\r", 0), ("…y\r", 0), ("…２\r", 1), ("…n\r", 2), ("…why…↓↓↓↓\r", 3), ("1…\r", 0)),
    ],
)
async def test_only_a_choice_made_after_a_pause_answers(keys, answer, monkeypatch):
    assert press(keys, monkeypatch) == answer


def test_an_edit_shows_its_diff_and_can_be_refused_with_a_reason(lowtide, server, terminal):
    (path := lowtide.workspace / "tide.py").write_text("period = 12.24\n")
    new = "12.42  # \x1b]0;hidden\x07\u202e"
    edit = Say(calls=[call("edit", file_path="tide.py", old_string="12.24", new_string=new)])
    server.script(Say(calls=[call("read", file_path="tide.py")]), edit, again := Hold(edit))
    screen = terminal("go", "--permission-mode", "read-only", env={"TERM_PROGRAM": "WezTerm"})
    screen.expect("4  No, and say why")
    assert "1 - period = 12.24\n" in screen.text
    assert r"1 + period = 12.42  # \x1b]0;hidden\x07\u202e" in screen.text
    assert b"\x1b]9;lowtide: edit needs your approval\x07\x07" in screen.raw
    screen.wait(QUIET)
    screen.send("you don't need that")
    screen.expect("at the next step: you don't need that")
    screen.wait(QUIET)
    screen.type(f"{UP}\r")
    screen.expect("Why not?")
    screen.send("It is 12.24 on purpose.")
    screen.until(again.reached.is_set)
    screen.expect("⊘ edit tide.py  declined")
    assert lowtide.events(Result)[-1].ended == "declined" and "12.24" in path.read_text()
    said = ["go", "you don't need that", "It is 12.24 on purpose."]
    assert [user.text for user in lowtide.events(User)] == said

    again.release()
    screen.until(lambda: "Allow it?" in screen.visible)
    screen.wait(QUIET)
    screen.send("1")
    screen.expect("Done.")
    assert "12.42" in path.read_text() and screen.text.count("1 - period") == 2


def test_a_port_is_allowed_for_good_and_a_host_refused(lowtide, server, terminal, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    serve = call("bash", command="sleep 60", run_in_background=True, port=port)
    server.script(Say(calls=[serve, call("bash", command="curl -sS http://refused.test")]))
    screen = terminal("go")
    for question, answer in ((f"5  Yes, always: opening port {port}", "5"), ("refused.test", "n")):
        screen.until(lambda: question in screen.visible.partition("Allow it?")[2])  # noqa: B023
        screen.wait(QUIET)
        screen.send(answer)
    screen.expect("Done.")
    assert "declined" in lowtide.events(Result)[-1].text
    screen.send("/permissions")
    screen.until(lambda: str(port) in screen.text.partition("› /permissions")[2])
