"""What comes back, however it is cut up."""

import asyncio
import json
import random

import msgspec
import pytest
from models.talk import ENVELOPE, Talk, body, encoder, once, result, user
from scripted import Drip, Raw, Say, Seen, Stall, ToolCall, call
from scripted.formats import FORMATS, as_json, sse

from lowtide.agent.activity import Activity
from lowtide.core.errors import ModelError
from lowtide.core.live import CallSoFar, Delta
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.models import provider, wire
from lowtide.models.dialect import dialect_of
from lowtide.models.stream import finished, read_into, reply_in

CHAT = "openai-compatible"
RICH = Say(
    "你好 🙂\u2028line\r\n\r\ndata: not an event",
    [ToolCall("bash", '{"command": "echo 🙂 é"}', "a"), ToolCall("bash", "{}", "b")],
    reasoning="想一想, and then think again",
)
COUNTS = {"input": 100, "output": 7, "cached": 60, "written": 0}


def read(dialect, chunks):
    async def arriving():
        for chunk in chunks:
            yield chunk

    partial = dialect_of(dialect).partial()
    with pytest.raises(StopIteration):  # nothing waits, so it needs no event loop
        read_into(partial, arriving(), lambda: None).send(None)
    reply = finished(partial)
    reply.model = "m"
    return reply, "".join(delta.text for delta in partial.deltas() if delta.kind == "text")


def chat(*deltas, finish="stop"):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return read(CHAT, map(sse, [*events, {"choices": [{"finish_reason": finish}]}]))


def test_any_chunking_of_a_stream_gives_the_same_reply(dialect):
    seen = Seen(dialect, "", {}, 0, {"stream": True, "stream_options": {"include_usage": True}})
    content, ending = FORMATS[dialect].stream(seen, RICH, COUNTS)
    events = [sse(event) for event in content + ending]
    expected, _ = read(dialect, events)
    assert (expected.text, expected.reasoning) == (RICH.text, RICH.reasoning)
    assert [(c.id, c.arguments) for c in expected.calls] == [
        (c.id, c.arguments) for c in RICH.calls
    ]
    assert (expected.usage.input, expected.usage.output, expected.usage.cache_read) == (100, 7, 60)
    assert reply_in(dialect, b"".join(events)) == msgspec.structs.replace(expected, model="")
    for seed in range(60):
        chance = random.Random(seed)
        data = b"".join(chance.choice([b"", b": keep-alive\n\n", b"\n"]) + each for each in events)
        if chance.random() < 0.5:
            data = data.replace(b"data: {", b"data:{\ndata: ")
        data = data.removesuffix(chance.choice([b"", b"\n\n"]))
        data = data.replace(b"\n", chance.choice([b"\n", b"\r\n", b"\r"]))
        cuts = sorted(chance.sample(range(len(data)), chance.choice([1, 30, 1000])))
        chunks = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert read(dialect, chunks) == (expected, RICH.text), seed


def test_answer_that_is_not_streamed_is_accepted(server, dialect):
    whole = FORMATS[dialect].whole(Seen(dialect, "", {}, 0), RICH, COUNTS)
    server.script(Raw(b"\n\n" + as_json(whole), "application/json"))
    with Talk(server.model(dialect)) as talk:
        reply = talk.step("Hi")
    assert (reply.text, reply.reasoning, reply.usage.input) == (RICH.text, RICH.reasoning, 100)
    assert [json.loads(made.arguments) for made in reply.calls] == [{"command": "echo 🙂 é"}, {}]
    assert [delta.text for delta in talk.emitted(Delta)] == [RICH.reasoning, RICH.text]


def test_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(wire, "MAX_EVENT_BYTES", 1 << 20)
    with pytest.raises(ModelError, match="1048576 byte limit"):
        read(CHAT, [b"data: ", *[b"x" * 65536] * 17])
    assert chat(*[{"content": "x" * 65536}] * 17)[0].text == "x" * 65536 * 17


@pytest.mark.parametrize("usage", ["missing", "zero"])
def test_usage_that_was_not_counted_is_unknown(server, dialect, usage):
    server.usage = usage
    assert once(server.model(dialect)).usage is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Usage(100, 5)),
        ({"prompt_tokens_details": None}, Usage(100, 5)),
        ({"prompt_cache_hit_tokens": 64}, Usage(100, 5, 64)),
        ({"total_tokens": 130}, Usage(100, 30)),
        (
            {"prompt_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 90}},
            Usage(100, 5, 0, 90),
        ),
    ],
)
def test_chat_usage_is_normalised(given, expected):
    usage = {"prompt_tokens": 100, "completion_tokens": 5} | given
    last = {"choices": [{"delta": {"content": "x"}, "finish_reason": "stop"}], "usage": usage}
    assert read(CHAT, [sse(last)])[0].usage == expected


@pytest.mark.parametrize("finish", ["length", "filtered"])
def test_reply_that_was_cut_off_is_returned_even_if_empty(server, dialect, finish):
    server.script(Say(finish=finish))
    assert once(server.model(dialect)).finish == finish


@pytest.mark.parametrize("dialect", [CHAT, "anthropic"])
def test_full_window_is_an_overflow_that_was_billed(server, dialect):
    server.script(Say("I", finish="model_context_window_exceeded"))
    with pytest.raises(ModelError) as caught:
        once(server.model(dialect))
    assert (caught.value.fault, caught.value.usage.input) == ("overflow", server.steps[0].tokens)


@pytest.mark.parametrize("dialect", [CHAT, "anthropic"])
@pytest.mark.parametrize(
    ("word", "finish"),
    [("MALFORMED_FUNCTION_CALL", "other"), ("STOP", "stop"), ("sensitive", "filtered")],
)
def test_unknown_finish_is_no_success_and_keeps_its_word(server, dialect, word, finish):
    server.script(Say("So", finish=word))
    reply = once(server.model(dialect))
    assert (reply.finish, reply.finish_reason) == (finish, word if finish == "other" else None)


def test_unknown_reason_for_an_incomplete_response_is_kept():
    answer = {"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []}
    assert reply_in("openai-responses", as_json(answer)).finish_reason == "steered"


@pytest.mark.parametrize("item_id", ["fc_1", "fc_fc_1"])
def test_llama_cpps_call_with_no_index_is_one_call(item_id):
    item = {"type": "function_call", "call_id": "fc_1", "name": "read"}
    events = [
        {"type": "response.output_item.added", "item": item},
        {"type": "response.function_call_arguments.delta", "delta": "{ }", "item_id": item_id},
        {"type": "response.output_item.done", "item": item | {"arguments": "{ }"}},
        {"type": "response.completed", "response": {"status": "completed"}},
    ]
    (made,) = reply_in("openai-responses", b"".join(map(sse, events))).calls
    assert (made.id, made.name, made.arguments) == ("fc_1", "read", "{ }")


def test_free_text_call_is_a_call():
    item = {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "*** Begin"}
    (made,) = reply_in("openai-responses", as_json({"output": [item]})).calls
    assert (made.id, made.name, made.arguments) == ("a", "apply_patch", "*** Begin")


def test_bad_unicode_is_cleaned_and_split_pairs_are_joined():
    arguments = '{"a": "\\ud83d", "b": "\\\\ud83d \\ud83d\\ude42"}'
    made = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": arguments}}
    pieces = ["a\ud83d", "\ude42b", "\udc00\0"]
    reply, shown = chat(*({"content": p} for p in pieces), {"tool_calls": [made], "x": "\ud800"})
    assert reply.text == shown == "a🙂b\ufffd\ufffd"
    assert msgspec.json.decode(reply.calls[0].arguments) == {"a": "\ufffd", "b": "\\ud83d 🙂"}
    assert msgspec.json.decode(msgspec.json.encode(reply))["extra"] == {"fields": {"x": "\ufffd"}}


def test_gemini_calls_without_an_index_keep_their_signature():
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    first, second = ({"id": "", "function": {"name": name, "arguments": "{}"}} for name in "ab")
    reply, _ = chat({"tool_calls": [first]}, {"tool_calls": [signed]}, {"tool_calls": [second]})
    assert [(made.name, made.extra) for made in reply.calls] == [("a", signed), ("b", None)]
    sent = body(encoder(CHAT), [reply])["messages"][1]["tool_calls"]
    assert sent[0]["extra_content"] == signed["extra_content"]


def test_openrouter_details_go_back_whole_but_are_stored_once():
    def piece(text, **more):
        detail = {"type": "reasoning.text", "index": 0, "format": "f1", "text": text, **more}
        return {"reasoning": text, "reasoning_details": [detail]}

    reply, _ = chat(piece("ha "), piece("ha "), piece("", signature="sig"), {"content": "Yes"})
    assert msgspec.json.encode(reply).count(b"ha ha") == 1
    sent = body(encoder(CHAT), [reply])["messages"][1]
    assert sent["reasoning_details"] == piece("ha ha ", signature="sig")["reasoning_details"]
    assert "reasoning_details" not in body(encoder(CHAT, "other"), [reply])["messages"][1]


def test_reasoning_goes_back_under_the_name_it_came_by():
    reply, _ = chat({"reasoning": "hm"}, {"content": "Yes"})
    sent = body(encoder(CHAT), [reply])["messages"][1]
    assert sent == {"role": "assistant", "content": "Yes", "reasoning": "hm"}


def test_interleaved_anthropic_blocks_go_back_in_order():
    content = [
        {"type": "thinking", "thinking": "one", "signature": "s1"},
        {"type": "text", "text": "First"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "thinking", "thinking": "", "signature": "s2"},
        {"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "ls"}},
        {"type": "text", "text": "Second"},
    ]
    reply, _ = read("anthropic", [as_json({"content": content, "stop_reason": "tool_use"})])
    sent = body(encoder("anthropic"), [user("Go"), reply, result("a")])
    assert sent["messages"][1]["content"] == content


def test_responses_phase_goes_back():
    part = {"type": "output_text", "text": "Looking", "annotations": []}
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed"}
    item |= {"phase": "commentary", "content": [part]}
    reply, _ = read("openai-responses", [as_json({"status": "completed", "output": [item]})])
    assert body(encoder("openai-responses"), [reply])["input"] == [item]


def test_slow_but_live_stream_finishes(server):
    server.script(Drip(Say("word " * 30, [call("bash", command="ls")]), 0.05))
    with Talk(server.model(idleTimeoutSeconds=0.5, maxRetries=0)) as talk:
        reply = talk.step("Hi")
    assert "".join(delta.text for delta in talk.emitted(Delta)) == reply.text == "word " * 30
    assert reply.first_token >= 0.1  # the first event has a role and no token


def test_cancelling_closes_the_connection(server, dialect):
    server.script(stall := Stall("Once upon"))

    async def cancel_at_first_delta(provider):
        request = Request(ENVELOPE, [user("Hi")], 100)
        task = asyncio.create_task(provider.complete(request, lambda _: task.cancel()))
        await asyncio.wait([task])
        return task.cancelled()

    with Talk(server.model(dialect)) as talk:
        assert talk.run(cancel_at_first_delta(talk.provider))
        assert stall.closed.wait(5)
        assert talk.step("Again").text == "Done."


def listed(**entry):
    return {"/v1/models": {"data": [{"id": "x", "max_model_len": 1}, {"id": "scripted", **entry}]}}


@pytest.mark.parametrize(
    ("pages", "limits"),
    [
        (listed(max_model_len=8192), (8192, None)),
        (listed(context_window=9000, max_output_tokens=300), (9000, 300)),
        (listed(context_length=9000, top_provider={"max_completion_tokens": 300}), (9000, 300)),
        (listed(max_input_tokens=9000, max_tokens=300), (9000, 300)),
        (listed(meta={"n_ctx": 2048, "n_ctx_train": 8192}), (2048, None)),
        ({"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 9}]}}, (9, None)),
        ({"/props": {"default_generation_settings": {"n_ctx": 512}}}, (512, None)),
        (listed(), None),
        ({"/v1/models": ["odd"]}, None),
    ],
)
def test_window_is_asked_of_the_server(server, dialect, pages, limits):
    server.advertise, server.pages = False, pages
    with Talk(server.model(dialect)) as talk:
        assert talk.run(talk.provider.limits()) == limits


def test_a_long_call_is_reported_as_it_comes_so_that_it_is_no_silence(server, dialect, monkeypatch):
    monkeypatch.setattr(provider, "_REPORT_SECONDS", 0)
    server.script(Say(calls=[made := call("bash", command="echo " + "tide " * 50)]))
    activity = Activity()
    with Talk(server.model(dialect)) as talk:
        talk.step("Go")
    for signal in talk.signals:
        activity.apply(signal)
    assert activity.phase == "writing"
    assert activity.call_so_far == CallSoFar("bash", len(made.arguments))
