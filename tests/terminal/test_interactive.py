"""The interactive terminal, driven by keys and read from its screen."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time

import pytest
from driver import COMMAND
from scripted import Fail, Say, Stall, call

from lowtide.core.events import Checkpoint, Queued, TurnEnd, User
from lowtide.terminal.menu import QUIET

ESC, UP, DOWN, CTRL_C, CTRL_D = "\x1b", "\x1b[A", "\x1b[B", "\x03", "\x04"
KEY = "sk-not-a-real-key-123456"
LONG = " ".join(f"Finding {n} is about the tide." for n in range(300))


def leave_sandbox(command):
    return Say(calls=[call("bash", command=command, unsandboxed=True)])


def prompts(lowtide):
    return [event.text for event in lowtide.events(User)]


def test_a_long_task_with_approval_interrupt_compact_resize_and_resume(lowtide, server, terminal):
    lowtide.configure(prices={"input": 1, "output": 4})
    (lowtide.workspace / "潮.py").write_text("period = 12.24\n")
    edit = call("edit", file_path="潮.py", old_string="12.24", new_string="12.42")
    server.script(
        Say("Mending it.", [edit], reasoning="The digits are swapped."),
        leave_sandbox("touch approved"),
        f"{LONG}\n\nIt is **mended**.",
        Stall("Half an answer"),
    )
    screen = terminal("mend the period")
    screen.expect("│ touch approved")
    assert "1 - period = 12.24\n     1 + period = 12.42" in screen.text
    assert "digits are swapped" not in screen.text
    screen.wait(QUIET)
    screen.send("1")
    screen.expect("It is mended.")
    assert (lowtide.workspace / "approved").exists()
    screen.type("\x0f")
    screen.expect("The digits are swapped.")

    screen.send("go on")
    screen.expect("Half an answer")
    screen.send("and then this")
    screen.expect("at the next step: and then this")
    screen.type(ESC)
    screen.expect("■ Interrupted.\n\n› and then this")
    assert lowtide.events(TurnEnd)[-1].outcome == "interrupted"
    screen.type(CTRL_C)

    screen.send("/compact")
    screen.expect("Compacted: ")
    screen.until(lambda: re.search(r"k/\S+k · cache \d+% · \$0\.\d+ · workspace", screen.visible))
    assert screen.text.count("Compacted: ") == 1
    screen.resize(30, 30)
    server.script("潮汐每天涨落两次，周期大约是十二小时二十五分钟。")
    screen.send("用中文说")
    screen.expect("潮汐每天涨落两次，周期大约是\n十二小时二十五分钟。")
    screen.idle()
    screen.type(CTRL_D)
    assert screen.ended() == 0
    assert b"\x1b[?1049h" not in screen.raw  # the alternate screen

    screen = terminal()
    screen.send("/resume")
    screen.expect("❯ mend the period")
    screen.send("period")
    screen.expect("Resumed ")
    assert "› 用中文说\n\n潮汐每天涨落两次" in screen.text
    screen.send("once more")
    screen.expect("Done.")
    assert prompts(lowtide) == ["mend the period", "go on", "用中文说", "once more"]
    assert not server.violations


def test_escape_codes_from_models_and_tools_are_inert(server, terminal):
    attack = "\x1b]52;c;ZXZpbA==\x07\x1b[2J\x9b2J"
    failing = call("bash", command=f"printf 'out{attack}put'; exit 1")
    server.script(Say(f"sa{attack}id &#27;[2J", [failing], reasoning=attack), "The end.")
    screen = terminal("go", "--permission-mode", "full-access", env={"NO_COLOR": "1"})
    screen.expect("The end.")
    screen.type("\x14\x0f")
    screen.expect("Reasoning is shown")
    assert "sa2Jid" in screen.text and "out2Jput" in screen.text
    assert not re.search(rb"\x1b\]|\x1b\[2J|\xc2\x9b", screen.raw)
    assert not re.search(rb"\x1b\[(?:\d+;)*[349]\d[;m]", screen.raw)  # no colour


def test_pastes_and_new_lines_make_one_prompt_and_history_hides_keys(lowtide, server, terminal):
    pasted = "".join(f"第 {n} 行\r\n" for n in range(200))
    screen = terminal(env={"DEEPSEEK_API_KEY": KEY})
    screen.type(f"one\\\rtwo {KEY}\n\x1b[200~{pasted}\x1b[201~")
    screen.expect("[paste 1: 200 lines]")
    assert not server.requests
    screen.type("\r")
    screen.expect("Done.")
    assert prompts(lowtide) == ["one\ntwo [redacted key]\n" + pasted.replace("\r", "")]
    screen.send("remember me")
    screen.until(lambda: screen.text.count("Done.") == 2)
    history = lowtide.home / "history"
    assert KEY not in history.read_text() and history.stat().st_mode & 0o777 == 0o600
    screen = terminal()
    screen.type(UP)
    screen.expect("› remember me")
    screen.type("\x12two")
    screen.expect("第 0 行")


def test_completes_commands_and_paths(lowtide, terminal):
    (deep := lowtide.workspace / "src" / "deep").mkdir(parents=True)
    (deep / "Harbour.py").touch()
    (deep / "harbour.pyc").touch()
    (lowtide.workspace / ".gitignore").write_text("*.pyc\n")
    screen = terminal()
    screen.type("看@harb")
    screen.expect("  src/deep/Harbour.py")
    assert "pyc" not in screen.text
    screen.type("\t")
    screen.expect("› 看@src/deep/Harbour.py")
    screen.type(f"{CTRL_C}/perm")
    screen.expect("Show or set the permission mode")
    screen.type("\r")
    screen.expect("› /permissions\n")
    screen.send(" read-only")
    screen.expect("· read-only")
    screen.send("/undo-c")  # only a command that is written out runs
    screen.expect("› /undo-compact\n")
    screen.type(CTRL_C)
    screen.send("/quit")
    assert "✗" not in screen.text
    assert screen.ended() == 0


def test_the_model_learns_of_a_shell_command_in_bounded_size(server, terminal):
    screen = terminal()
    screen.send("!echo started; sleep 60")
    screen.expect("\n  started")
    screen.type(CTRL_C)
    screen.expect("[interrupted")
    screen.send("!seq -f 'this is line %g of the output of a long command' 90000; exit 3")
    screen.expect("[exit status 3]")
    screen.send("what happened?")
    screen.expect("Done.")
    told = "".join(message.text for message in server.steps[0].messages[1:])
    assert "line 90000 of" in told and "[exit status 3]" in told and len(told) < 20_000


def test_checkpoint_edit_opens_the_editor(lowtide, server, terminal, editor):
    server.script(LONG, "Second.")
    lowtide.run("first")
    lowtide.run("second", "--continue")
    lowtide.run("/compact", "--continue")
    screen = terminal("--continue", env=editor('echo "Mind the neap tide." >> "$1"'))
    screen.send("/checkpoint edit")
    screen.expect("The checkpoint has your summary now.")
    before, after = lowtide.events(Checkpoint)
    assert after.summary == f"{before.summary}\nMind the neap tide."


def test_resume_runs_prompts_that_a_kill_left_queued(lowtide, server, terminal):
    server.script(Stall("Begun"), "Picked up.")
    screen = terminal("first")
    screen.expect("Begun")
    screen.send("second")
    screen.until(lambda: lowtide.events(Queued))
    screen.process.kill()
    screen.ended()
    terminal("--continue").expect("/retry goes on.\n\n› second\n\nPicked up.")


def test_a_failure_is_shown_and_unknown_figures_are_not_zero(lowtide, server, terminal):
    server.script(Fail(401, "Bad key"), Say("Fine.", usage="missing"), Stall("Begun"))
    screen = terminal("one")
    screen.expect("Bad key")
    screen.send("two")
    screen.expect("cache ? · cost ?")
    screen.send("three")
    screen.expect("Begun")
    screen.process.send_signal(signal.SIGHUP)
    assert screen.ended() == 130
    assert [end.outcome for end in lowtide.events(TurnEnd)] == ["failed", "done", "interrupted"]


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs a terminal that rewraps its lines")
def test_narrowing_neither_repeats_nor_erases_rows(lowtide, server):
    def tmux(*arguments):
        command = ["tmux", "-L", f"lowtide-{os.getpid()}", "-f", "/dev/null", "-u", *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout

    def shown(wanted):
        for _ in range(200):
            if re.search(wanted, text := tmux("capture-pane", "-p", "-J", "-S", "-")):
                return text
            time.sleep(0.05)
        pytest.fail(text)

    server.script(Stall("Settled.\n" * 40 + " ".join(f"w{n:02}" for n in range(60))))
    tmux(
        "new-session", "-d", "-x100", "-y30", "-c", lowtide.workspace, f"{shlex.quote(COMMAND)} go"
    )
    try:
        shown("w59")
        tmux("send-keys", "a draft that is long enough to be wrapped in a narrow window")
        shown("narrow window")
        tmux("resize-window", "-x", "40")
        text = shown(r"w09 *\nw10")
    finally:
        tmux("kill-server")
    assert [text.count(part) for part in ("Settled.", "w00", "w59", "a draft")] == [40, 1, 1, 1]
