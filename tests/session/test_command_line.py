"""`lowtide run` and `lowtide sessions`, as processes."""

import json
import socket

import pytest
from scripted import Say, call

from lowtide.core.events import Result


def one_line(done):
    assert done.stderr.count("\n") == 1 and not done.stdout
    return done.stderr


def test_no_key_says_both_ways_to_set_one(lowtide):
    (lowtide.home / "config.yml").unlink()
    line = one_line(lowtide.run("Hi", status=2))
    assert "DEEPSEEK_API_KEY" in line and "config.yml" in line


def test_wrong_key_names_where_it_came_from(lowtide, server):
    lowtide.configure(apiKey="${MY_KEY}")
    server.key = "sk-the-right-one"
    line = one_line(lowtide.run("Hi", env={"MY_KEY": "sk-the-wrong-one"}, status=1))
    assert "MY_KEY" in line and "sk-the" not in line


@pytest.mark.parametrize("window", [32_768, None])
def test_unreachable_url_is_named(lowtide, window):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        lowtide.configure(baseURL=f"http://{address}/v1", contextWindow=window)
        assert address in one_line(lowtide.run("Hi", status=1))


@pytest.mark.parametrize("option", [["--session", "../nothing"], ["--continue"]])
def test_missing_session_is_wrong_usage(lowtide, option):
    assert "No session" in one_line(lowtide.run("Hi", *option, status=2))


def test_misspelt_command_is_not_sent_as_a_prompt(lowtide, server):
    assert "Did you mean `stats`" in lowtide("stast", status=2).stderr
    assert "after the command" in lowtide("--model", "scripted", "stats", status=2).stderr
    assert not server.requests


def test_window_is_asked_of_the_server(lowtide):
    lowtide.configure(contextWindow=None, maxOutputTokens=None)
    assert "window 32,768" in lowtide.run("/context").stdout


def test_json_streams_every_event_and_ends_with_the_outcome(lowtide, server):
    server.script(Say(calls=[call("bash", command="echo 潮")]), "好了")
    events = [json.loads(line) for line in lowtide.run("\ufeff开始", "--json").stdout.splitlines()]
    kinds = [event["type"] for event in events if event["type"] != "delta"]
    start = kinds.index("session")
    assert events[start]["id"] == events[-1]["session"]
    assert kinds[start + 1 :] == [
        "user",
        "reply",
        "tool/start",
        "result",
        "reply",
        "turn/end",
        "outcome",
    ]
    assert events[start + 1]["text"] == "开始" and events[-1]["text"] == "好了"


def test_sessions_are_listed_shown_exported_and_removed(lowtide, server):
    server.script(Say(calls=[call("bash", command="seq 99999")]), "```\n![x](http://a.example)")
    lowtide.run("数一数")
    (listed,) = json.loads(lowtide("sessions", "list", "--json").stdout)
    assert listed["title"] == "数一数" and listed["bytes"] > 588_000
    assert listed["id"] in lowtide("sessions", "list").stdout
    assert "````markdown\n```\n![x]" in lowtide("sessions", "show").stdout
    (result,) = lowtide.events(Result)
    shown = lowtide("sessions", "show", "--id", result.seq).stdout
    assert shown.split() == [*map(str, range(1, 100_000))]
    lowtide("sessions", "export", "-o", "out.md")
    assert "Name another file" in lowtide("sessions", "export", "-o", "out.md", status=2).stderr
    lowtide("sessions", "rm", listed["id"])
    assert not [*(lowtide.home / "sessions").iterdir(), *(lowtide.home / "spill").iterdir()]
