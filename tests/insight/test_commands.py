import json

import pytest
from scripted import Say, call

CHAT = [
    {"role": "user", "content": "你好"},
    {
        "role": "assistant",
        "content": "好",
        "usage": {"prompt_tokens": 1_000, "completion_tokens": 0},
    },
]
MOVED = ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR")


@pytest.fixture(autouse=True)
def only_scratch_folders(monkeypatch):
    for name in MOVED:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


def test_real_session_is_measured_diagnosed_and_replayed(lowtide, server):
    lowtide.configure(window=1_000_000, prices={"input": 1, "cacheRead": 0.1, "output": 4})
    (lowtide.workspace / "big.txt").write_text("a line of the build log\n" * 20_000)
    server.script(Say(calls=[call("bash", command="cat big.txt")]), "Long.", "Yes.")
    lowtide.run("Read the log")
    lowtide.run("Sure?", "--continue")

    report = json.loads(lowtide("stats", "--json").stdout)
    totals = lowtide.sessions.open(report["id"], writable=False).view.totals
    names = ("steps", "inputTokens", "cacheReadTokens", "outputTokens", "cost")
    expected = [len(server.steps), totals.input, totals.cache_read, totals.output, totals.cost]
    assert [report["totals"][name] for name in names] == expected
    assert ([e["kind"] for e in report["events"]], len(report["turns"])) == (["spill"], 2)
    assert "even after its spill: cat big.txt" in " ".join(lowtide("doctor").stdout.split())

    (patch := lowtide.folder / "p.yml").write_text(
        "- {id: spill-policy, config: {maxInlineTokens: 2000}}"
    )
    outcomes = json.loads(lowtide("replay", "--patch", patch, "--json").stdout)["outcomes"]
    cost = {outcome["name"]: outcome["cost"] for outcome in outcomes}
    assert cost["lowtide"] == pytest.approx(cost["recorded"], rel=0.1)
    assert cost["patched"] < cost["lowtide"] / 2


def test_doctor_finds_other_harnesses_logs_and_changes_nothing(lowtide, jsonl):
    jsonl(CHAT, "user/.claude/projects/p/a.jsonl")
    jsonl(CHAT, "user/.pi/agent/sessions/p/b.jsonl")
    jsonl(CHAT, "user/.dsh/sessions/p/c/session.v4.jsonl.zstd")
    jsonl(CHAT, "moved/sessions/2026/05/04/d.jsonl")
    jsonl([{"junk": 1}], "user/.claude/projects/p/junk.jsonl")
    before = {path: path.stat().st_mtime_ns for path in lowtide.folder.rglob("*")}
    done = lowtide("doctor", "--json", env={"CODEX_HOME": str(lowtide.folder / "moved")})
    found = json.loads(done.stdout)
    assert (len(found["sessions"]), len(found["unread"]), found["findings"]) == (4, 1, [])
    assert before == {path: path.stat().st_mtime_ns for path in lowtide.folder.rglob("*")}


def test_model_can_be_named_with_no_key(lowtide, jsonl):
    path, model = jsonl(CHAT), ("--model", "deepseek-flash")
    assert json.loads(lowtide("stats", path, *model, "--json").stdout)["totals"]["cost"] == 0.0003
    assert "estimate of cost, not of task success" in lowtide("replay", path, *model).stdout


def test_output_never_overwrites_a_file(lowtide, jsonl):
    path = jsonl(CHAT)
    before = path.read_bytes()
    assert "Name another file" in lowtide("stats", path, "--html", "-o", path, status=2).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["stats"], "no session yet"), (["replay", "gone.jsonl"], "no file gone.jsonl")],
)
def test_missing_session_is_a_clear_error(lowtide, arguments, said):
    assert said in lowtide(*arguments, status=2).stderr
