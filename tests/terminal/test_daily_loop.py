"""Steering, live work, images and coming back, on a pseudo-terminal."""

import asyncio
import io
import shlex

import PIL.Image
import pytest
from scripted import Fail, Hold, Say, call

from lowtide.core.events import State, User
from lowtide.terminal import pictures
from lowtide.terminal.menu import QUIET

ESC, CTRL_C, CTRL_V = "\x1b", "\x03", "\x16"
FULL = ("--permission-mode", "full-access")


def png(size=(4, 4)):
    PIL.Image.new("RGB", size).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def test_enter_steers_tab_queues_and_the_end_of_a_long_turn_rings(lowtide, server, terminal):
    lowtide.configure({"ui-terminal": {"longTurnSeconds": 0}})
    server.script(hold := Hold(Say(calls=[call("glob", pattern="*")])), "Renamed.", "Committed.")
    screen = terminal("add a type")
    screen.until(hold.reached.is_set)
    screen.type("then commit\tcall it TimeDelta\r")
    screen.expect("after this turn: then commit\n  at the next step: call it TimeDelta")
    assert b"\x07" not in screen.raw
    hold.release()
    screen.expect("› call it TimeDelta\n\nRenamed.\n\n› then commit\n\nCommitted.")
    assert [user.steers for user in lowtide.events(User)] == [False, True, False]
    screen.until(lambda: b"\x07" in screen.raw)
    assert screen.raw.count(b"\x07") == 1


def test_a_plan_is_edited_and_accepted(lowtide, server, terminal, editor):
    write = call("write", file_path="tide.py", content="")
    server.script("<plan>\n1. Add tide.py\n</plan>", Say(calls=[write]))
    screen = terminal(env=editor('echo "2. No commit" >> "$1"'))
    screen.type("/pl\t")
    screen.send("add a module")
    screen.expect("4  Edit it first")
    assert "1. Add tide.py" in screen.text and "plan>" not in screen.text
    screen.wait(QUIET)
    screen.send("4")
    screen.until(lambda: "No commit" in str(lowtide.events(State)))
    screen.until(lambda: "4  Edit it first" in screen.visible)
    screen.wait(QUIET)
    screen.send("2")
    screen.expect("Done.")
    assert "1. Add tide.py\n2. No commit" in server.steps[1].text
    assert (lowtide.workspace / "tide.py").exists()


def test_a_goal_is_shown_and_retried_and_the_effort_switched(lowtide, server, terminal):
    server.script(hold := Hold(Fail(401, "Bad key")), "Looked.")
    server.script(Say(calls=[call("write", file_path="made", content="")]))
    screen = terminal("/goal --until 'test -e made' make it", *FULL, columns=120)
    screen.until(lambda: screen.visible.endswith("\n  goal"))
    hold.release()
    screen.expect("Bad key")
    screen.idle()
    screen.type("/effort hi")
    screen.expect("  high")
    screen.type("\t\r")
    screen.expect("· effort high")
    screen.send("/retry")
    screen.expect("The goal is met.")
    assert server.steps[-1].body["reasoning_effort"] == "high"


def test_a_resume_shows_the_prompts_that_were_folded(lowtide, server, terminal):
    async def work():
        async with lowtide.agent() as agent:
            for text in ("mend the period", "now the tests", "/handoff"):
                await agent.submit(text)

    asyncio.run(work())
    terminal("--continue").expect("› mend the period\n\n› now the tests\n\n⋮ Earlier steps")


def test_a_subagents_steps_and_changes_show_as_it_goes(lowtide, server, terminal):
    write = call("write", file_path="tide.py", content="period = 12.42\n")
    server.script(Say(calls=[call("subagent", prompt="Add the period.")]), Say(calls=[write]))
    server.script(hold := Hold("Added."), "It is there.")
    screen = terminal("go")
    screen.expect("1↳ subagent Add the period.\n1│ ● write tide.py  +1 −0\n1│      1 + period")
    screen.expect("1│ ○ waiting, step 2")
    hold.release()
    screen.expect("It is there.")
    assert screen.text.count("+ period = 12.42") == 1


def test_images_are_pasted_or_dropped(lowtide, server, terminal):
    lowtide.configure(images=True)
    (shot := lowtide.folder / "屏幕 shot.png").write_bytes(png((2880, 1800)))
    (broken := lowtide.folder / "broken.png").write_bytes(png()[:20])
    (paste := lowtide.folder / "wl-paste").write_text(f"#!/bin/sh\ncat {shlex.quote(str(shot))}\n")
    paste.chmod(0o700)
    desktop = {"WAYLAND_DISPLAY": "test", "PATH": f"{lowtide.folder}:/usr/bin:/bin"}
    screen = terminal(env=desktop, columns=200)
    screen.send(pasted(broken))
    screen.expect("is damaged")
    screen.expect(f"› [image 1: {broken}]")
    screen.type(f"{CTRL_C}compare {pasted(shlex.quote(str(shot)))}with {CTRL_V}")
    screen.expect("[image 3: clipboard]")
    screen.type("\r")
    screen.expect("with 2 images\n\nDone.")
    (sent,) = lowtide.events(User)
    assert [PIL.Image.open(image.path).size for image in sent.images] == [(2000, 1250)] * 2
    assert str(server.steps[0].body).count("data:image/png") == 2


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *((text, 1) for text in ("{}/a b.png", "{}/a\\ b.png ", "file://{}/a%20b.png\n")),
        ("'{0}/a b.png' {0}/c.png", 2),
        *((text, 0) for text in ("{}/c.png is wrong", "{}/d.txt", "{}", "/it's", "/\0", "c.png")),
    ],
)
def test_only_the_paths_of_images_count_as_dropped(text, count, tmp_path):
    for name, data in {"a b.png": png(), "c.png": png(), "d.txt": b"text"}.items():
        (tmp_path / name).write_bytes(data)
    assert len(pictures.dropped(text.format(tmp_path))) == count
