"""Steering, live work, images and coming back, on a pseudo-terminal."""

import asyncio
import io
import re
import shlex

import PIL.Image
import pytest
from scripted import SUMMARY, Fail, Hold, Say, call

from lowtide.core.events import Checkpoint, Result, State, User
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
    screen.send("3")
    screen.expect("Done.")
    assert "Folded for a fresh start" in screen.text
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


def test_output_shows_live_and_is_kept_when_stopped_and_jobs_end(lowtide, server, terminal):
    job = call("bash", command="sleep 60", run_in_background=True)
    server.script(Say(calls=[job, call("bash", command="seq 100 109; sleep 60")]))
    screen = terminal("go", *FULL)
    screen.expect("○ bash seq 100 109; sleep 60\n  106\n  107\n  108\n  109\n")
    screen.type(ESC)
    screen.expect("■ Interrupted.")
    assert "sleep 60  stopped" in screen.text and "100\n101" in lowtide.events(Result)[-1].text
    screen.idle()
    screen.send("/jobs")
    screen.expect("[running")
    screen.send("/jobs stop all")
    screen.until(lambda: "stopped" in screen.text.partition("stop all")[2].lower())


def test_own_commands_and_skills_complete_and_a_refused_one_is_kept(lowtide, server, terminal):
    files = {"commands/explain.md": "Explain $ARGUMENTS.", "skills/export-tides/SKILL.md": "Go."}
    for name, body in files.items():
        (path := lowtide.user_home / ".claude" / name).parent.mkdir(parents=True)
        path.write_text(f"---\ndescription: Mine\n---\n{body}\n")
    screen = terminal()
    screen.send("/exp")
    screen.until(lambda: re.search(r"/export-tides.* skill: Mine", screen.visible))
    screen.type("l\tthe moon\r")
    screen.expect("› /explain the moon\n  Explain the moon.\n\nDone.")
    screen.send("/explian the sun")
    screen.expect("Did you mean `explain`?\n\n› /explian the sun")
    assert len(server.steps) == 1


def test_the_status_line_tells_of_renewals_and_of_a_summary(lowtide, server, terminal):
    prices = {"input": 3, "cacheRead": 0.3, "cacheWrite": 3.75, "output": 15}
    lowtide.configure(cacheTtlSeconds=1, prices=prices)
    (lowtide.workspace / "log").write_text("The tide came in, and the tide went out again.\n" * 400)
    read = [Say(calls=[call("read", file_path="log", offset=n, limit=150)]) for n in range(1, 20)]
    server.summary = summary = Hold(SUMMARY)
    server.script(read[0], "Read once.")
    screen = terminal("go")
    screen.expect("● read log  150 lines")
    screen.until(lambda: "cache renewed" in screen.visible)
    server.script(*read[1:], "Read again.")
    screen.send("again")
    screen.until(lambda: "writing a summary" in screen.visible)
    summary.release()
    screen.expect("Read again.")
    screen.until(lambda: "writing a summary" not in screen.visible)
    assert lowtide.events(Checkpoint)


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
