"""Line-by-line mode, and the first start."""

from scripted import Fail, Say, call

from lowtide.core.events import User


def test_each_line_of_a_pipe_is_a_prompt_or_a_command(lowtide, server):
    server.script(Say(calls=[call("glob", pattern="*")]), "**One**\x1b[2J", "二")
    lines = "\ufeff第二\r\n\r\n/pins\r\n!echo mine\r\n/quit\r\nnever sent\r\n"
    done = lowtide("first prompt", stdin=lines)
    assert done.stdout == "**One**\n二\nNo pins. /pin TEXT adds one.\nmine\n"
    assert "● glob *" in done.stderr and "\x1b" not in done.stderr
    assert [event.text for event in lowtide.events(User)] == ["first prompt", "第二"]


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
    screen.expect("3 no:")
    screen.type("1\n")
    screen.expect("Done.")
    screen.type("\x04")
    assert screen.ended() == 0
    assert (lowtide.workspace / "made").exists() and b"\x1b" not in screen.raw


def test_first_start_explains_both_ways_to_set_a_key(lowtide):
    (lowtide.home / "config.yml").unlink()
    said = lowtide(status=2).stderr
    assert "export DEEPSEEK_API_KEY=" in said and str(lowtide.home / "config.yml") in said
    example = said[said.index("     models:") : said.index("`lowtide demo`")]
    (lowtide.home / "config.yml").write_text(example)
    lowtide("config", "check")
