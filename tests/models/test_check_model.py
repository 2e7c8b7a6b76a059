"""`lowtide check-model` tells a sound route from each kind of broken one."""

import json

import pytest
from click.testing import CliRunner
from scripted import Fail, Raw, Say, call
from scripted.formats import FORMATS, as_json

from lowtide.cli.main import cli
from lowtide.models import probe

CALL = Say(calls=[call("tide_height", harbour="Dover")], reasoning="The tool will tell me that.")
ANSWER = "The tide at Dover today is 417 cm high."


@pytest.fixture
def check(lowtide, monkeypatch):
    monkeypatch.setattr(probe, "BUILD_SECONDS", 0)
    return lambda *options: CliRunner().invoke(cli, ["check-model", *options])


def failed(done):
    checks = json.loads(done.stdout)["checks"]
    return {each["name"] for each in checks if each["verdict"] == "failed"}


def test_sound_route_passes_and_its_cost_is_told(check, lowtide, server, dialect):
    lowtide.configure(models=[server.model(dialect)])
    server.script(CALL, ANSWER)
    done = check()
    assert done.exit_code == 0, done.output
    for name in ("streaming", "tools", "reasoning", "usage", "cache", "summary", "renewal"):
        assert f"ok      {name}" in done.stdout
    assert "The 5 requests cost $0.00" in done.stdout
    assert server.steps[1].tokens > 4096 and not server.violations


def test_cache_that_is_not_hit_fails_with_the_remedy(check, lowtide, server):
    lowtide.configure(models=[server.model(id="claude-x", cacheMarks=False)])
    server.script(CALL, ANSWER)
    done = check("--json")
    assert (done.exit_code, failed(done)) == (1, {"cache", "summary", "renewal"})
    assert "cache_control" in done.stdout


def whole(say):
    counts = {"input": 9, "output": 9, "cached": 9, "written": 0}
    return lambda seen: Raw(as_json(FORMATS[seen.provider].whole(seen, say, counts)))


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        (["I would rather not call anything at all.", ANSWER], {"tools"}),
        ([CALL, "I do not know, since nothing told me."], {"tools"}),
        ([Say(calls=CALL.calls, usage=None), ANSWER * 2], {"usage"}),
        ([whole(CALL), whole(Say(ANSWER))], {"streaming"}),
        ([CALL, Fail(400, "tool role is not supported")], {"tools"}),
    ],
)
def test_each_fault_fails_its_own_check(check, server, steps, names):
    server.script(*steps)
    assert failed(check("--json")) == names


def test_thinking_that_cannot_go_back_is_reported(check, lowtide, server):
    lowtide.configure(models=[server.model("anthropic")])
    server.script(CALL, Fail(400, "Invalid `signature` in `thinking` block"), ANSWER)
    assert failed(check("--json")) == {"reasoning", "fields"}


def test_no_error_shows_the_key(check, lowtide, server):
    lowtide.configure(baseURL=f"{server.url}/v1?key=in-the-query-1", apiKey="sk-wrong-0123456789")
    server.script(CALL, ANSWER)
    server.summary = Fail(400, "sk-wrong-0123456789 may not summarise")
    outputs = check().output
    server.key = "sk-right-0123456789"
    outputs += check().output
    outputs = " ".join(outputs.split())
    assert "may not summarise" in outputs and "refused the key" in outputs
    assert "sk-wrong" not in outputs and "in-the-query" not in outputs
