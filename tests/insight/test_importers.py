import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.config.settings import Settings
from lowtide.context.markers import PRUNED
from lowtide.core.errors import UsageError
from lowtide.insight.doctor import diagnose
from lowtide.insight.importers import Log
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.replay import Recording, Replay
from lowtide.insight.sources import measure
from lowtide.insight.terminal import report_text

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

WHEN = "2026-05-04T12:00:00Z"


def text(words):
    return [{"type": "text", "text": words}]


def claude(kind, content, key=None, output=0, **more):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": output}
    usage |= {
        "cache_creation_input_tokens": 90,
        "cache_creation": {"ephemeral_1h_input_tokens": 90},
    }
    message = {"content": content, "id": key, "model": "claude-sonnet-5-6", "usage": usage}
    return {"type": kind, "sessionId": "s", "timestamp": WHEN, "message": message, **more}


def use(call):
    return [{"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": "a.py"}}]


CLAUDE = [
    {"type": "file-history-snapshot"},
    claude("user", "修复解析器"),
    claude("assistant", use("a"), "m1", 2),
    claude("user", [{"type": "tool_result", "tool_use_id": "a", "content": text("one")}]),
    claude("assistant", use("b"), "m1", 70),
    claude("assistant", text("aside"), "s1", 1, isSidechain=True),
    claude("assistant", text("aside"), "s1", 5, isSidechain=True),
    claude("user", [{"type": "tool_result", "tool_use_id": "b", "content": "two"}]),
    claude("user", "So far", isCompactSummary=True),
    claude("assistant", text("Done"), "m2", 30),
]


def codex(kind, **payload):
    return {"timestamp": WHEN, "type": kind, "payload": payload}


def counted(total):
    last = {"input_tokens": 1_000, "cached_input_tokens": 600, "output_tokens": 40}
    info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": last}
    return codex("event_msg", type="token_count", info=info)


CODEX = [
    codex("session_meta", id="x"),
    codex("turn_context", model="gpt-6.2-sol"),
    codex("response_item", type="message", role="user", content=text("<environment_context>")),
    codex("response_item", type="message", role="user", content=text("修复解析器")),
    codex("event_msg", type="token_count", info=None),
    codex("response_item", type="function_call", name="exec", arguments="{}", call_id="a"),
    codex("response_item", type="function_call_output", call_id="a", output="one"),
    *(counted(1_040), counted(1_040)),
    codex("response_item", type="message", role="assistant", content=text("Done")),
    *(counted(2_080), counted(2_080)),
    codex("compacted", message="So far"),
]


def pi(key, role, content, **more):
    message = {"role": role, "content": content, **more}
    return {"type": "message", "id": key, "timestamp": WHEN, "message": message}


PI_USAGE = {"input": 5, "output": 20, "cacheRead": 70, "cacheWrite": 25, "cost": {"total": 0.5}}
PI = [
    {"type": "session", "version": 3, "id": "p", "timestamp": WHEN},
    pi("1", "user", text("修复解析器")),
    pi("2", "assistant", [{"type": "toolCall", "id": "a", "name": "read"}], usage=PI_USAGE),
    pi("3", "toolResult", text("one"), toolCallId="a"),
    pi("4", "assistant", text("Done"), usage=PI_USAGE),
    {"type": "compaction", "timestamp": WHEN, "summary": "So far", "firstKeptEntryId": "4"},
]


def dsh(seq, kind, replaces=None, **data):
    record = {"type": kind, "seq": seq, "time": 1.79e12 + 1_000 * seq, "data": data}
    return record | {"surfaceOp": {"op": "replace", "endSeq": replaces} if replaces else "append"}


DSH_USAGE = {"inputTokens": 400, "cacheReadTokens": 600, "outputTokens": 10}
SPILLED = "word " * 900 + "(Omitted 9000 bytes. Full formatted result stored at: /s/a.txt. Use"
DSH = [
    {"type": "session", "version": 4, "id": "d", "createdAt": 1},
    dsh(0, "request/header", header={"config": {"model": "deepseek-flash"}}),
    dsh(0, "request/context", contextWindow=32_768),
    dsh(1, "user/message", content=text("修复解析器")),
    dsh(2, "step/start"),
    dsh(
        *(4, "assistant/message"),
        message={"content": [{"type": "tool-call", "id": "a", "name": "bash", "arguments": "{}"}]},
        usage=DSH_USAGE,
        stream=[{"type": "text-chunks", "time0": 1.79e12 + 2_500}],
    ),
    dsh(5, "tool/result", message={"toolCallId": "a", "content": text(SPILLED)}),
    dsh(6, "assistant/message", message={"content": text("Done")}, usage=DSH_USAGE),
    dsh(7, "tool/result", 5, message={"toolCallId": "a", "content": text(PRUNED)}),
    dsh(8, "compaction/start", turn=1),
    dsh(9, "compaction/summary", usage=DSH_USAGE),
    dsh(10, "user/message", 7, content=text("So far")),
]

CHAT_USAGE = {"prompt_tokens": 90, "completion_tokens": 7, "prompt_cache_hit_tokens": 64}
CALLS = [{"id": "a", "function": {"name": "bash", "arguments": "{}"}}]
MESSAGES = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": "修复解析器"},
    {"role": "assistant", "content": None, "tool_calls": CALLS, "usage": CHAT_USAGE},
    {"role": "tool", "tool_call_id": "a", "content": "one"},
    {"role": "assistant", "content": "Done", "usage": CHAT_USAGE},
]

FORMATS = {"claude-code": CLAUDE, "codex": CODEX, "pi": PI, "dsh": DSH, "messages": MESSAGES}

# The same, with the rarer records too: seeds for the tests of damage, and for fuzz/run.py.
ADVISED = claude("assistant", use("c"), "m4")
ADVISED["message"]["usage"]["iterations"] = [
    {"type": kind, "input_tokens": 9, "model": "m"} for kind in ("message", "advisor_message")
]
REPORT = {"agentId": "a1", "totalTokens": 9, "usage": {"input_tokens": 9}}
FORK = codex("session_meta", id="y", forked_from_id="x", subagent_history_start_ordinal=3)
EVENTFUL = FORMATS | {
    "claude-code": [
        *CLAUDE[:5],
        {"type": "system", "subtype": "api_error", "error": {"status": 529}, "retryInMs": 5},
        ADVISED,
        claude("user", [{"type": "tool_result", "tool_use_id": "c"}], toolUseResult=REPORT),
        *CLAUDE[5:],
    ],
    "codex": [record | {"ordinal": n} for n, record in enumerate([FORK, *CODEX])],
    "pi": [*PI, {"type": "usage", "kind": "cache_warm", "timestamp": WHEN, "usage": PI_USAGE}],
    "dsh": [*DSH, dsh(11, "llm/retry", delayMs=500)],
}


@pytest.mark.parametrize(
    ("harness", "expected", "cost"),
    [
        ("claude-code", (3_000, 2_700, 105), (30 * 2 + 2_700 * 0.1 + 270 * 4 + 105 * 10) / 1e6),
        ("codex", (2_000, 1_200, 80), (800 * 2 + 1_200 * 0.1 + 80 * 10) / 1e6),
        ("pi", (200, 140, 40), 1.0),
        ("dsh", (3_000, 1_800, 30), (1_200 * 0.3 + 1_800 * 0.006 + 30 * 1.2) / 1e6),
        ("messages", (180, 128, 14), None),
    ],
)
def test_each_request_is_counted_once(jsonl, harness, expected, cost):
    report = measure(Log(jsonl(FORMATS[harness])))
    totals = report.totals
    assert (report.harness, totals.steps, report.skipped) == (harness, 2, {})
    assert (totals.input_tokens, totals.cache_read_tokens, totals.output_tokens) == expected
    assert totals.cost == pytest.approx(cost)
    assert [turn.prompt for turn in report.turns] == ["修复解析器"]
    assert all(call.tokens for call in report.steps[0].calls)


@pytest.mark.parametrize("records", [DSH, PI])
def test_compaction_replaces_its_span_and_keeps_the_rest(jsonl, records):
    assert measure(Log(jsonl(records))).composition.keys() - {"system", "tools"} == {
        "checkpoints",
        "assistant",
    }


def test_dsh_is_read_across_frames_up_to_a_torn_one(tmp_path):
    frames = [zstd.compress(json.dumps(record).encode() + b"\n") for record in DSH]
    path = tmp_path / "session.v4.jsonl.zstd"
    path.write_bytes(b"".join(frames) + frames[2][:20])
    report = measure(Log(path))
    assert [mark.kind for mark in report.events] == ["spill", "prune", "compaction"]
    assert (report.steps[0].first_token_seconds, report.steps[0].model_seconds) == (0.5, 2)


@pytest.mark.parametrize("harness", FORMATS)
def test_unknown_records_are_counted_and_a_torn_line_is_not(jsonl, harness):
    path = jsonl([*FORMATS[harness], {"type": "novel"}, {"type": "novel"}])
    whole = measure(Log(path))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"type":"us')
    assert measure(Log(path)) == whole
    assert whole.skipped == {"novel": 2}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", [MESSAGES, {"model": "m", "messages": MESSAGES}])
def test_message_list_may_be_one_json_document(tmp_path, document, indent):
    (path := tmp_path / "chat.json").write_text(json.dumps(document, indent=indent))
    assert measure(Log(path)).totals.input_tokens == 180


@pytest.mark.parametrize("harness", FORMATS)
def test_every_format_can_be_replayed(jsonl, tmp_path, harness):
    recording = Recording(Log(jsonl(FORMATS[harness])).events())
    outcomes = Replay(recording, Settings(home=tmp_path, environment={})).compare().outcomes
    assert [(outcome.steps, outcome.error) for outcome in outcomes] == [(2, None)] * 3


def test_half_an_emoji_does_not_lose_the_reply(jsonl):
    records = [*CLAUDE, claude("assistant", text("cut \ud83d"), "m3", 1)]
    assert measure(Log(jsonl(records))).totals.steps == 3


def test_model_outside_the_catalog_gets_its_list_price(jsonl):
    records = [MESSAGES[1], MESSAGES[4] | {"model": "claude-opus-4-5"}]
    assert measure(Log(jsonl(records))).totals.cost == pytest.approx((26 * 5 + 32 + 7 * 25) / 1e6)


@pytest.mark.parametrize(
    "content", [b"", b"plain words\n", b'{"a": 1}\n', b"[1, 2]", b"\0\xff" * 99]
)
def test_file_of_no_known_format_is_named_as_such(tmp_path, content):
    (path := tmp_path / "notes.txt").write_bytes(content)
    with pytest.raises(UsageError, match=r"notes\.txt is (in no known format|empty)"):
        measure(Log(path))


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@pytest.mark.parametrize("harness", FORMATS)
@given(data=st.data())
def test_field_of_the_wrong_type_never_stops_a_report(jsonl, harness, data):
    records = json.loads(json.dumps(EVENTFUL[harness]))
    for holder, key in data.draw(st.lists(st.sampled_from([*places(records)]), max_size=4)):
        holder[key] = data.draw(st.sampled_from([None, -1, 1e30, "x", [], [1], {"a": 1}]))
    report = measure(Log(jsonl([*FORMATS[harness], *records])))
    assert report.harness in report_text(report, Phrasebook(), events=True)
    assert all(0 <= finding.share <= 1 for finding in diagnose(report))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("stamp", ["1790000000.5", "n/a", float("nan")])
def test_odd_time_does_not_lose_the_message(tmp_path, stamp, indent):
    stamped = [message | {"t": stamp} for message in MESSAGES]
    (path := tmp_path / "chat.json").write_text(json.dumps(stamped, indent=indent))
    report = measure(Log(path))
    assert (report.totals.steps, report.skipped) == (2, {})
    assert report.started == (1790000000.5 if stamp == "1790000000.5" else None)


def test_broken_document_is_refused_by_its_line(tmp_path):
    (path := tmp_path / "chat.json").write_text('[\n{"role": "user"}\n{"role": "user"}\n]')
    with pytest.raises(UsageError, match=r"chat\.json:3 is not valid JSON"):
        measure(Log(path))


@pytest.mark.parametrize("command", [["stats", "--csv"], ["doctor"], ["replay"]])
def test_damaged_record_is_never_passed_over_in_silence(lowtide, jsonl, command):
    path = jsonl([*MESSAGES, {"role": "assistant", "tool_calls": 7}])
    assert "damaged records" in lowtide(*command, path).stderr


def test_own_event_with_a_wrong_field_is_damaged_and_not_unknown(jsonl):
    header = {"type": "session", "seq": 1, "version": 1, "id": "s", "cwd": ""}
    path = jsonl([header, {"type": "reply", "tokens": "many"}, {"type": "novel"}])
    assert measure(Log(path)).skipped == {"(damaged)": 1, "novel": 1}


def test_window_that_cannot_be_true_is_passed_over(jsonl):
    report = measure(
        Log(jsonl([*DSH[:3], dsh(0, "request/context", contextWindow=10**400), *DSH[3:]]))
    )
    assert (report.window, report.skipped) == (32_768, {"(damaged)": 1})
