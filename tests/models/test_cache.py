"""Asking for the cache, renewing it, sparing it, and noticing when it is not hit."""

import asyncio
import json

import pytest
from models.talk import ENVELOPE, Talk, body, checkpoint, encoder, user
from scripted import Fail, Hold, Say, call

from lowtide.core.errors import ModelError
from lowtide.core.events import Note
from lowtide.core.live import Delta, Notice
from lowtide.core.request import Request

CHAT = "openai-compatible"
WORK = Say("Looking.", [call("bash", command="ls")], reasoning="Think first")
LONG = "word " * 4000
marking = pytest.mark.parametrize("dialect", [CHAT, "anthropic"])


def begin_summary(talk, items, held):
    """A task that goes on whenever the conversation does, once the server has its request."""

    async def begin():
        request = Request(ENVELOPE, [*items, Note("Summarise.", 0)], 100, "compaction")
        task = asyncio.create_task(talk.provider.complete(request, lambda _: None))
        await asyncio.to_thread(held.reached.wait, 10)
        return task

    return talk.run(begin())


def test_claude_is_cached_through_any_gateway(server, dialect):
    server.script(WORK, Say(calls=[call("bash", command=str(n)) for n in range(30)]))
    entry = server.model(dialect, "anthropic/claude-sonnet-5-6")
    with Talk(entry, [checkpoint("Rule")]) as talk:
        replies = [talk.step("Go"), talk.step(), talk.step(), talk.step("On")]
    assert [reply.usage.cache_read for reply in replies[1:]] == [
        seen.tokens for seen in server.steps[:3]
    ]
    assert not server.violations


@pytest.mark.parametrize(
    ("name", "config", "marked"),
    [
        ("qwen3.8-max", {}, True),
        ("kimi-k3", {}, False),
        ("smart", {"cacheMarks": True}, True),
        ("claude-opus-5-6", {"cacheMarks": False}, False),
    ],
)
def test_marks_follow_the_model_or_the_setting(name, config, marked):
    assert ("cache_control" in str(body(encoder(CHAT, name, **config), [user("Hi")]))) == marked


def test_refused_marks_are_dropped_for_good(server, dialect):
    refusal = Fail(400, "messages.0.content.0.cache_control: Extra inputs are not permitted")
    server.fallback = lambda seen: refusal if "cache_control" in str(seen.body) else "Fine."
    with Talk(server.model(dialect, "claude-x")) as talk:
        assert [talk.step("Go").text, talk.step("On").text] == ["Fine."] * 2
    assert [seen.status for seen in server.steps] == [400, 200, 200]
    assert len(talk.emitted(Notice)) == 1


def test_marks_survive_one_refusal_that_names_nothing_but_not_two(server):
    server.fallback = lambda seen: Fail(400) if "cache_control" in str(seen.body) else "Fine."
    with Talk(server.model(CHAT, "claude-x")) as talk:
        for _ in range(3):
            talk.step("Go")
    assert [seen.status for seen in server.steps] == [400, 200, 400, 200, 200]


def test_marks_that_have_passed_are_never_guessed_to_be_the_cause(server):
    server.script(WORK, "Fine.", Fail(400))
    with Talk(server.model(CHAT, "claude-x")) as talk:
        talk.step("Go")
        talk.step()
        with pytest.raises(ModelError):
            talk.step("On")


def test_marks_that_are_refused_only_on_results_are_dropped_too(server):
    def strict(seen):
        parts = isinstance(seen.body["messages"][-1]["content"], list)
        return Fail(400, "The content of role tool must be a string") if parts else "Fine."

    server.script(WORK)
    server.fallback = strict
    with Talk(server.model(CHAT, "qwen3.8-max")) as talk:
        talk.step("Go")
        assert talk.step().text == "Fine."


def test_summary_that_ends_late_does_not_undo_what_a_step_learnt(server):
    server.summary = held = Hold("A summary.")
    server.script(Fail(400, "Unknown field cache_control"))
    with Talk(server.model(CHAT, "claude-x")) as talk:
        writing = begin_summary(talk, [user("Go")], held)
        talk.step("Go")
        held.release()
        talk.run(asyncio.wait_for(writing, 10))
        talk.step("On")
    assert "cache_control" not in str(server.steps[-1].body)


def test_marks_stay_if_the_request_is_refused_without_them_too(server):
    server.script(*[Fail(400)] * 4)
    with Talk(server.model(CHAT, "claude-x")) as talk:
        for _ in range(2):
            with pytest.raises(ModelError):
                talk.step("Go")
        talk.step("Go")
    assert "cache_control" in str(server.steps[-1].body)


@pytest.mark.parametrize(("cold", "told"), [(True, 1), (False, 0)])
def test_cache_that_is_never_hit_is_reported_once(server, cold, told):
    with Talk(server.model(CHAT, "claude-x"), [user(LONG)]) as talk:
        for _ in range(8):
            talk.step("On")
            if cold:
                server.cache.clear()
    notices = talk.emitted(Notice)
    assert len(notices) == told
    assert all("provider to anthropic" in notice.text for notice in notices)


def test_misses_that_follow_rewrites_are_not_reported(server):
    with Talk(server.model()) as talk:
        for number in range(8):
            talk.ask([user(f"{number} {LONG}")])
    assert not talk.emitted(Notice)


def test_renewal_repeats_the_step_and_outlives_the_ttl(server, dialect):
    now = 0
    server.cache_ttl, server.clock = 300, lambda: now
    server.script(WORK)
    with Talk(server.model(dialect, reasoningEffort="high"), [checkpoint("Rule")]) as talk:
        talk.step("Go")
        sent = list(talk.items)
        talk.step()
        talk.signals.clear()
        now = 280
        renewed = talk.ask(sent, purpose="keep-warm")
        assert not talk.emitted(Delta)
        now = 560
        assert talk.step("Back").usage.cache_read == server.steps[1].tokens
        now = 900
        assert talk.step("Late").usage.cache_read == 0
    (renewal,), step = server.renewals, server.steps[1]
    assert renewed.usage.cache_read == step.tokens
    assert renewal.max_tokens == (16 if dialect == "openai-responses" else 1)
    differing = [name for name in step.body if step.body[name] != renewal.body[name]]
    assert differing in (["max_tokens"], ["max_output_tokens"])


def test_renewal_generates_nothing_where_the_vendor_allows():
    claude = encoder("anthropic", "claude-sonnet-5-6", "https://api.anthropic.com")
    sent = body(claude, [user("Hi")], purpose="keep-warm")
    assert (sent["max_tokens"], sent["stream"]) == (0, False)
    gpt = encoder("openai-responses", "gpt-6.2-sol", "https://api.openai.com/v1")
    assert body(gpt, [user("Hi")], purpose="keep-warm")["prompt_cache_options"] == {"prewarm": True}
    uncached = body(gpt, [checkpoint("Rule")], cache=False)
    assert uncached["prompt_cache_options"] == {"mode": "explicit"}
    assert "prompt_cache_breakpoint" not in json.dumps(uncached)


def test_renewal_asks_for_more_output_if_it_must(server):
    too_little = Fail(400, "max_tokens must be at least 16")
    server.renewal = lambda seen: too_little if seen.max_tokens < 16 else Say()
    with Talk(server.model()) as talk:
        assert talk.ask([user("Hi")], purpose="keep-warm").usage


@pytest.mark.parametrize(("step", "sent"), [(Fail(503), 2), (Fail(429, "", {"retry-after": 9}), 1)])
def test_renewal_is_not_tried_for_long(server, step, sent):
    server.renewal = step
    with Talk(server.model()) as talk, pytest.raises(ModelError):
        talk.ask([user("Hi")], purpose="keep-warm")
    assert len(server.renewals) == sent


@marking
@pytest.mark.parametrize("option", [{"terse": True}, {"cache": False}])
def test_request_that_nothing_will_extend_writes_no_entry(server, dialect, option):
    with Talk(server.model(dialect, "claude-x"), [checkpoint("Rule")]) as talk:
        talk.step("Go")
        talk.ask([*talk.items, Note("Summarise.", 0)], purpose="compaction", **option)
    assert "cache_control" not in str(server.summaries[0].body)


@marking
def test_summary_beside_steps_only_reads_and_leaves_them_their_cache(server, dialect):
    server.script(WORK, WORK, WORK)
    server.summary = held = Hold("A summary.")
    with Talk(server.model(dialect, "claude-x"), [checkpoint("Rule")]) as talk:
        talk.step("Go")
        sent = list(talk.items)
        talk.step()
        writing = begin_summary(talk, sent, held)
        meanwhile = [talk.step(), talk.step()]
        held.release()
        assert talk.run(asyncio.wait_for(writing, 10)).text == "A summary."
        meanwhile.append(talk.step("On"))
    (summary,) = server.summaries
    assert (summary.cached, summary.written) == (server.steps[1].tokens, 0)
    assert [reply.usage.cache_read for reply in meanwhile] == [
        seen.tokens for seen in server.steps[1:4]
    ]
    assert not server.violations
