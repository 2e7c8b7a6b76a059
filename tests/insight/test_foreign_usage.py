"""What other harnesses paid for beside their steps, and what they logged but never paid for."""

import json
import os
import sys

import pytest

from lowtide.insight import sources, wording
from lowtide.insight.doctor import diagnose
from lowtide.insight.importers import Log
from lowtide.insight.phrases import Phrasebook
from lowtide.store.sessions import Sessions

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

START = 1.79e9


def measured(path):
    return sources.measure(Log(path))


def counts(prompt, output=10, **more):
    return {"input_tokens": prompt, "output_tokens": output, **more}


def asks(at, content="Mend it", **more):
    return {"type": "user", "sessionId": "s", "timestamp": START + at, **more} | {
        "message": {"content": content}
    }


def answers(at, key, usage, content="Done", **more):
    message = {"id": key, "model": "claude-sonnet-5-6", "usage": usage, "content": content}
    return {"type": "assistant", "sessionId": "s", "timestamp": START + at, **more} | {
        "message": message
    }


def delegating(**outcome):
    calls = [{"type": "tool_use", "id": c, "name": "Agent", "input": {"prompt": c}} for c in "ab"]
    outcome = {"agentId": "f00", "totalTokens": 7_010, "usage": counts(7_000)} | outcome
    return [
        asks(0),
        answers(1, "m1", counts(1_000), calls),
        asks(9, [{"type": "tool_result", "tool_use_id": "a"}], toolUseResult=outcome),
        asks(9, [{"type": "tool_result", "tool_use_id": "b"}], toolUseResult="Error"),
        answers(10, "m2", counts(2_000)),
    ]


def agent(prefix):
    return [
        answers(1, "m1", counts(1_000), isSidechain=True),  # copied from its parent
        answers(2, f"{prefix}1", counts(5_000, 1), isSidechain=True),
        answers(3, f"{prefix}1", counts(5_000, 40), isSidechain=True),
        answers(4, f"{prefix}2", counts(7_000), isSidechain=True),
    ]


@pytest.mark.parametrize("place", ["p/s/subagents", "p/s/subagents/workflows/w", "p"])
def test_claude_subagents_file_is_counted_once_and_on_its_call(jsonl, place):
    jsonl(agent("a"), f"{place}/agent-f00.jsonl")
    report = measured(jsonl(delegating(), "p/s.jsonl"))
    totals = report.totals
    assert (totals.steps, totals.input_tokens, totals.output_tokens) == (2, 15_000, 70)
    assert [call.cost for call in report.steps[0].calls] == [pytest.approx(0.0245), None]
    assert (report.money[0].kind, report.partial_subagents) == ("subagents", 0)


def test_claude_subagent_that_no_result_names_is_counted_too(jsonl):
    jsonl(agent("a"), "p/s/subagents/agent-f00.jsonl")
    jsonl(agent("b"), "p/s/subagents/agent-ba2.jsonl")
    assert measured(jsonl(delegating(), "p/s.jsonl")).totals.input_tokens == 27_000


@pytest.mark.parametrize("name", ["f00", "../elsewhere"])
def test_claude_subagent_without_a_log_is_counted_from_its_report_and_said_to_be(jsonl, name):
    report = measured(jsonl(delegating(agentId=name)))
    assert report.totals.input_tokens == 10_000
    assert "Subagents whose own log is missing: 1" in next(wording.caveats(report, Phrasebook()))


def test_each_iteration_is_a_request_of_its_own_model(jsonl):
    iterations = [
        counts(1_000, type="message"),
        counts(1_100, 500, type="advisor_message", model="claude-opus-5-5"),
        counts(1_600, type="message"),
    ]
    reply = answers(1, "m1", counts(2_600, 20, iterations=iterations))
    path = jsonl([asks(0), reply, reply])
    report = measured(path)
    assert (report.totals.input_tokens, report.totals.output_tokens) == (3_700, 520)
    assert report.totals.peak_context == 1_600
    paid = [event.model for event in Log(path).events() if getattr(event, "usage", None)]
    assert paid == ["claude-sonnet-5-6", "claude-sonnet-5-6", "claude-opus-5-5"]


@pytest.mark.parametrize(("output", "doubted"), [(2, 1), (500, 0)])
def test_output_count_far_below_what_was_written_is_doubted(jsonl, output, doubted):
    report = measured(jsonl([asks(0), answers(5, "m1", counts(900, output), "word " * 500)]))
    assert report.undercounted_steps == doubted
    assert len(list(wording.caveats(report, Phrasebook("zh")))) == doubted
    assert report.totals.tokens_per_second == (None if doubted else 100)


def test_claudes_wait_to_retry_is_not_the_models_time(jsonl):
    error = {"type": "system", "subtype": "api_error", "timestamp": START + 1}
    error |= {"error": {"status": 529}, "retryInMs": 30_000.5}
    report = measured(jsonl([asks(0), error, answers(33, "m1", counts(900))]))
    assert (report.totals.wait_seconds, report.totals.model_seconds) == (31, 2)
    assert [finding.kind for finding in diagnose(report)] == ["retries"]


def codex(at, kind, **payload):
    return {"timestamp": START + at, "type": kind, "payload": payload}


def codex_turn(at, gap, prompt, total, **more):
    info = {"total_token_usage": counts(total), "last_token_usage": counts(prompt, 0, **more)}
    return [
        codex(at, "turn_context", model="gpt-6.2-sol"),
        codex(at, "response_item", type="message", role="user", content=f"Task {total}"),
        codex(at + gap, "response_item", type="message", role="assistant", content="Done"),
        codex(at + gap, "event_msg", type="token_count", info=info),
    ]


@pytest.mark.parametrize("named", [{"forked_from_id": "old"}, {}])
@pytest.mark.parametrize(("first", "gap"), [(100.01, 0.01), (0, 10)])
def test_codex_fork_pays_only_for_its_own_requests(jsonl, named, first, gap):
    """Its parent's records are stamped anew in a burst, or keep their times."""
    records = [
        codex(100, "session_meta", id="new", **named),
        codex(first, "session_meta", id="old"),
        *codex_turn(first, gap, 10_000, 10_000),
        *codex_turn(first + gap, gap, 20_000, 30_000),
        *codex_turn(105, 3, 21_000, 51_000),
    ]
    report = measured(jsonl(records))
    assert (report.id, report.totals.steps, report.totals.input_tokens) == ("new", 1, 21_000)
    assert [turn.prompt for turn in report.turns] == ["Task 51000"]


def test_codex_subagent_says_where_its_own_records_start(jsonl):
    records = [
        codex(0, "session_meta", id="new", subagent_history_start_ordinal=5),
        *codex_turn(0, 0, 10_000, 10_000),
        *codex_turn(0, 0, 11_000, 21_000),
    ]
    numbered = [record | {"ordinal": n} for n, record in enumerate(records)]
    assert measured(jsonl(numbered)).totals.input_tokens == 11_000


def test_codex_cache_writes_are_within_its_input(jsonl):
    cached = {"cached_input_tokens": 600, "cache_write_input_tokens": 300}
    totals = measured(jsonl(codex_turn(0, 1, 1_000, 1_000, **cached))).totals
    assert (totals.input_tokens, totals.cache_write_tokens) == (1_000, 300)


def test_codex_logs_are_found_compressed_and_archived(tmp_path):
    lines = "".join(json.dumps(record) + "\n" for record in codex_turn(0, 1, 900, 900))
    for name in ("sessions/2026/05/04/a.jsonl.zst", "archived_sessions/b.jsonl.zst"):
        (path := tmp_path / name).parent.mkdir(parents=True)
        path.write_bytes(zstd.compress(lines.encode()))
    names = ("CODEX_HOME", "DSH_HOME", "CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR")
    found = sources.recent(
        Sessions(tmp_path / "home", tmp_path), 9, dict.fromkeys(names, str(tmp_path))
    )
    assert [measured(path).totals.input_tokens for path in found] == [900, 900]


def test_pi_pays_for_renewals_and_branch_summaries(jsonl):
    def entry(kind, cost, **more):
        usage = {"input": 100, "output": 1, "cost": {"total": cost}}
        return {"type": kind, "timestamp": START, "usage": usage, **more}

    reply = {"role": "assistant", "content": [{"type": "toolCall", "id": "a", "name": "bash"}]}
    report = measured(
        jsonl(
            [
                entry("message", 0, message=reply | {"usage": entry("", 4)["usage"]}),
                entry("usage", 2, model="m") | {"kind": "cache_warm"},
                entry("message", 0, message={"role": "toolResult", "toolCallId": "a"}),
                entry("branch_summary", 1, summary="We tried the other way."),
            ]
        )
    )
    assert [(s.kind, s.amount) for s in report.money] == [
        ("steps", 4),
        ("renewals", 2),
        ("asides", 1),
    ]
    assert (report.skipped, report.composition.keys() >= {"results:bash"}) == ({}, True)


def test_project_folder_is_measured_by_its_latest_session(jsonl, tmp_path):
    os.utime(jsonl(delegating(), "p/old.jsonl"), (1, 1))
    os.utime(latest := jsonl(delegating(), "p/s.jsonl"), (2, 2))
    jsonl(agent("a"), "p/s/subagents/agent-f00.jsonl")
    jsonl(agent("b"), "p/agent-ba2.jsonl")
    own = Sessions(tmp_path / "home", tmp_path)
    assert [sources.locate(str(tmp_path / folder), own) for folder in ("p", "p/s")] == [latest] * 2
