"""What is sent: valid, cached, and the same after a resume."""

import itertools
import json

import msgspec
import pytest
from models.talk import ENVELOPE, NO_TOOLS, Talk, body, checkpoint, encoder, once, result, user
from scripted import Say, ToolCall, call

from lowtide.core.errors import UsageError
from lowtide.core.events import Call, Image, Item, Note, Reply, User
from lowtide.core.request import Request
from lowtide.models import PROVIDERS

THINK = Say("Looking.", [call("bash", command="ls 文件"), call("bash")], reasoning="想一想 first")


def test_tool_loop_passes_reasoning_back_and_hits_the_cache(server, dialect):
    server.script(THINK, THINK, "Done.")
    with Talk(server.model(dialect)) as talk:
        replies = [talk.step("列出文件"), talk.step(), talk.step()]
    assert not server.violations
    assert server.connections == 1
    assert [m.reasoning for m in server.steps[2].messages if m.calls] == [THINK.reasoning] * 2
    assert [reply.usage.input for reply in replies] == [seen.tokens for seen in server.steps]
    assert [reply.usage.cache_read for reply in replies[1:]] == [
        seen.tokens for seen in server.steps[:2]
    ]
    assert msgspec.json.encode(replies[0]).decode().count(THINK.reasoning) == 1


def test_resumed_history_is_sent_byte_for_byte(server, dialect):
    server.script(THINK, THINK)
    with Talk(server.model(dialect)) as talk:
        talk.step("列出文件")
        talk.step()
        live = talk.provider.dialect.body(Request(ENVELOPE, talk.items, 9))
    stored = msgspec.json.decode(msgspec.json.encode(talk.items), type=list[Item])
    assert encoder(dialect, "scripted").body(Request(ENVELOPE, stored, 9)) == live
    assert "列出文件".encode() in live


def test_items_are_encoded_once_and_forgotten_when_they_leave(dialect):
    encoding, first, second = encoder(dialect), user("one"), user("two")
    body(encoding, [first, second])
    second.text = "changed"  # seen only if the item is encoded again
    body(encoding, [first, Note("Summarise.", 0)], purpose="compaction")
    assert "changed" not in str(body(encoding, [first, second]))
    body(encoding, [first])
    assert "changed" in str(body(encoding, [first, second]))


def test_summary_request_hits_the_cache_unless_terse(server, dialect):
    server.script(THINK, THINK)
    with Talk(server.model(dialect, reasoningEffort="high")) as talk:
        talk.step("Go")
        prefix = [*talk.items, Note("Summarise.", 0)]
        talk.step()
        talk.ask(prefix, purpose="compaction")
        talk.ask(prefix, purpose="compaction", terse=True)
    assert [seen.cached for seen in server.summaries] == [server.steps[1].tokens, 0]
    assert [seen.effort for seen in server.summaries] == ["high", "low"]


def test_wide_batch_of_calls_keeps_the_anthropic_cache(server):
    server.script(Say(calls=[call("bash", command=str(n)) for n in range(30)]))
    with Talk(server.model("anthropic"), [checkpoint("Never push.")]) as talk:
        talk.step("Go")
        usage = talk.step().usage
    assert usage.cache_read == server.steps[0].tokens
    assert usage.cache_write == usage.input - usage.cache_read


def test_users_words_stay_cached_across_anthropic_checkpoints(server):
    with Talk(server.model("anthropic")) as talk:
        talk.ask([checkpoint("rule " * 400), user("Go")])
        assert talk.ask([checkpoint("rule " * 400, "more", record="New")]).usage.cache_read > 500
    assert not server.violations


@pytest.mark.parametrize(("first", "second"), list(itertools.product(PROVIDERS, repeat=2)))
def test_history_survives_a_model_switch(server, first, second):
    odd = ToolCall("ba.sh", '{"command": ', id="functions.bash:0|" + "x" * 70)
    server.script(Say(calls=[odd], reasoning="hm"), Say(reasoning="cut", finish="length"), THINK)
    with Talk(server.model(first, "a")) as one, Talk(server.model(second, "b")) as two:
        one.step("Go")
        one.step()
        two.items = one.items
        two.step("")
        two.step()
        one.step("Back again")
    assert not server.violations
    assert server.steps[2].messages[2].calls[0].arguments == "{}"
    assert server.steps[2].messages[2].reasoning is None


def test_thinking_from_before_a_rewrite_is_dropped_for_good(server):
    server.script(THINK, THINK, THINK)
    with Talk(server.model("anthropic")) as talk:
        talk.step("Go")
        talk.step()
        talk.items[2] = result(talk.items[2].call, "[cleared]")
        rewritten = len(talk.items) + 1
        talk.step(rewritten=rewritten)
        talk.step(rewritten=rewritten)
    assert not server.violations
    assert [bool(m.signature) for m in server.steps[3].messages if m.calls] == [False, False, True]


def test_refused_signature_is_mended_once(server):
    server.script(THINK, THINK)
    with Talk(server.model("anthropic")) as talk:
        talk.step("Go")
        talk.items[0] = user("Changed behind the provider's back")
        talk.step()
        talk.step()
    assert [seen.status for seen in server.steps] == [200, 400, 200, 200]


@pytest.mark.parametrize(("name", "statuses"), [("deepseek-x", [200] * 2), ("x", [400, 200, 200])])
def test_foreign_replies_get_the_reasoning_field_that_deepseek_wants(server, name, statuses):
    server.thinking = True
    with Talk(server.model(id=name), [user("Hi"), Reply("Hello", model="other")]) as talk:
        talk.step("Go")
        talk.step("On")
    assert [seen.status for seen in server.steps] == statuses


def test_images_follow_the_whole_batch_and_results_follow_call_order(server, dialect, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    images = [Image(str(tmp_path / name), "image/png", 4, 1) for name in ("a.png", "gone.png")]
    reply = Reply(calls=[Call("a", "bash", "{}"), Call("b", "bash", "{}")])
    items = [user("Look"), reply, result("b", ""), result("a", images=images)]
    for sees in (True, False):
        with Talk(server.model(dialect, images=sees), items) as talk:
            talk.step()
        seen = server.steps[-1]
        assert [m.call_id for m in seen.messages if m.role == "tool"] == ["a", "b"]
        assert sum(m.images for m in seen.messages) == sees
        assert "gone.png" in seen.text


def test_users_images_are_sent_or_named(server, dialect, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG")
    asked = User("What is this?", 0, images=[Image(str(tmp_path / "a.png"), "image/png", 4, 1)])
    for sees in (True, False):
        with Talk(server.model(dialect, images=sees), [asked]) as talk:
            talk.step()
        seen = server.steps[-1]
        assert (any(m.images for m in seen.messages), "a.png" in seen.text) == (sees, not sees)
    assert not server.violations


def test_bad_unicode_in_history_is_still_sent(server, dialect):
    reply = Reply("\ud83d", calls=[Call("a", "bash", '{"command": "\\ud83d"}')])
    with Talk(server.model(dialect), [user("a\0\udc80"), reply, result("a", "\udfff")]) as talk:
        talk.step()
    assert server.steps[0].messages[1].text == "a\ufffd\ufffd"
    assert server.steps[0].text.count("\ufffd") == 4


def test_no_tools_means_no_tools_field(dialect):
    assert "tools" not in body(encoder(dialect), [user("Hi")], NO_TOOLS)


def test_each_host_gets_its_own_fields():
    def sent(name, url, dialect="openai-compatible", **options):
        reply = Reply(calls=[Call("a", "bash", "{}")], model="other")
        items = [checkpoint("Rule"), reply, result("a")]
        return body(encoder(dialect, name, url), items, session="s1", **options)

    local = sent("qwen", "http://127.0.0.1/v1", terse=True)
    assert set(local) == {"model", "stream", "stream_options", "max_tokens", "tools", "messages"}
    openai = sent("gpt", "https://api.openai.com/v1")
    assert (openai["max_completion_tokens"], openai["prompt_cache_key"]) == (1000, "s1")
    routed = sent("anthropic/claude", "https://openrouter.ai/api/v1")
    assert (routed["session_id"], "cache_control" in routed["messages"][-1]["content"][0]) == (
        "s1",
        True,
    )
    assert "skip_thought_signature_validator" in json.dumps(sent("gemini-3", "http://127.0.0.1"))
    terse = sent("deepseek-flash", "https://api.deepseek.com", terse=True)
    assert terse["thinking"] == {"type": "disabled"}
    gpt = sent("gpt-6.2-sol", "https://api.openai.com/v1", "openai-responses")
    marks = ["prompt_cache_breakpoint" in part for part in gpt["input"][0]["content"]]
    assert marks == [False, True, False]


def test_extra_body_and_headers_are_merged(server):
    extra = {"top_k": 5, "stream_options": {"more": 1}, "max_tokens": None}
    entry = server.model(extraBody=extra, headers={"X-Team": "a", "Authorization": "Basic b"})
    entry["config"]["baseURL"] += "/?api-version=1"
    once(entry)
    (seen,) = server.steps
    assert seen.path == "/v1/chat/completions?api-version=1"
    assert (seen.body["top_k"], seen.max_tokens) == (5, None)
    assert seen.body["stream_options"] == {"include_usage": True, "more": 1}
    assert (seen.headers["x-team"], seen.headers["authorization"]) == ("a", "Basic b")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"headers": {"X-Team": "secret\r\nX-Other: 1"}}, "X-Team"),
        ({"headers": {"X-Team": "secret团队"}}, "X-Team"),
        ({"headers": {"X\nTeam": "secret"}}, "headers"),
        ({"apiKey": "secret\nkey"}, "TEST_KEY"),
        ({"apiKey": "secret密钥"}, "TEST_KEY"),
        ({"baseURL": "localhost:8000/v1"}, "baseURL"),
        ({"baseURL": "http://localhost:port"}, "baseURL"),
    ],
)
def test_unsendable_settings_are_named_but_not_shown(server, config, named):
    with pytest.raises(UsageError, match=named) as caught:
        once(server.model(**config))
    assert "secret" not in str(caught.value)
