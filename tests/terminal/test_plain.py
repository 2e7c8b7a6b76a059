"""Line-by-line mode, and the first start."""

import os

from scripted import Fail, Say, call

from lowtide.core.events import User


def test_each_line_of_a_pipe_is_a_prompt_or_a_command(lowtide, server, sandbox):
    server.script(Say(calls=[call("glob", pattern="*")]), "**One**\x1b[2J", "二")
    lines = "\ufefffirst\r\n第二\r\n\r\n/pins\r\n!echo mine\r\n/quit\r\nnever sent\r\n"
    done = lowtide(stdin=lines)
    assert done.stdout == "**One**\n二\nNo pins. /pin TEXT adds one.\nmine\n"
    assert "● glob *" in done.stderr and "\x1b" not in done.stderr
    assert [event.text for event in lowtide.events(User)] == ["first", "第二"]


def test_no_piped_line_exceeds_the_mode(lowtide, sandbox):
    lines = "!touch one\n/permissions full-access\n!touch two\n"
    done = lowtide("--permission-mode", "read-only", stdin=lines, status=1)
    assert "cannot loosen" in done.stderr and not list(lowtide.workspace.iterdir())


def test_a_failed_line_sets_the_status_and_the_rest_still_run(lowtide, server):
    server.script(Fail(401, "Bad key"), "Fine.")
    done = lowtide(stdin="one\n/compactt\ntwo\n", status=1)
    assert done.stdout == "Fine.\n"
    assert "Bad key" in done.stderr and "Did you mean" in done.stderr


def test_piped_lines_cannot_approve(lowtide, server):
    server.script(Say(calls=[call("bash", command="touch made", unsandboxed=True)]))
    assert "nobody can be asked" in lowtide(stdin="go\n1\n").stderr
    assert not (lowtide.workspace / "made").exists()


def test_a_dumb_terminal_asks_line_by_line(lowtide, server, terminal):
    server.script(Say(calls=[call("bash", command="touch made", unsandboxed=True)]))
    screen = terminal(env={"TERM": "dumb"})
    screen.type("go\n3\n")  # the second line is typed ahead
    screen.expect("Which number?")
    screen.type("yes, but why\n")
    screen.until(lambda: screen.text.count("Which number?") == 2)
    screen.type("1\n")
    screen.expect("Done.")
    screen.type("\x04")
    assert screen.ended() == 0
    assert (lowtide.workspace / "made").exists() and b"\x1b" not in screen.raw


def test_beside_a_prompt_a_pipe_is_data_for_it(lowtide, server):
    done = lowtide("summarise", stdin="# Notes\n!touch made\n/new\n")
    assert done.stdout == "Done.\n" and not list(lowtide.workspace.iterdir())
    assert [event.text for event in lowtide.events(User)] == ["summarise"]
    assert len(server.steps) == 1 and "# Notes\n!touch made\n/new" in server.steps[0].text


def test_with_no_model_and_nobody_to_ask_it_names_the_ways_to_get_one(lowtide):
    (lowtide.home / "config.yml").unlink()
    said = lowtide(status=2).stderr
    assert "lowtide setup" in said and "DEEPSEEK_API_KEY" in said


def test_binary_input_is_no_prompt_and_closed_input_is_none(lowtide, server):
    assert "binary" in lowtide(stdin="\x7fELF\0\0\n", status=2).stderr and not server.requests
    closed = lowtide.start("hello", preexec_fn=lambda: os.close(0))
    assert closed.communicate(timeout=60) == ("Done.\n", "")
