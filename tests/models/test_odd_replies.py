"""Replies that are empty or oddly formed must leave a session able to go on."""

import pytest
from models.talk import body, encoder, once, user
from scripted import Raw, Say, call
from scripted.formats import sse

from lowtide.core.events import Reply
from lowtide.core.prices import Usage

LISTING = Say(calls=[call("bash", command="ls")])


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"prompt_tokens": 10**30}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": -1}, Usage(9, 2)),
        ({"prompt_tokens": 9, "cached_tokens": 900}, Usage(909, 0, 900)),
        ({"prompt_tokens": 9, "prompt_cache_hit_tokens": None, "cached_tokens": 8}, Usage(9, 0, 8)),
    ],
)
def test_odd_usage_neither_loses_the_reply_nor_bends_the_bill(server, counts, usage):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    server.script(Raw(sse({"choices": [choice], "usage": counts})))
    assert once(server.model()).usage == usage


@pytest.mark.parametrize("fields", [{}, 7])
def test_provider_fields_of_a_strange_shape_are_not_sent_back(dialect, fields):
    layout = [{"kind": "reasoning"} if fields else {"kind": "opaque", "fields": {}}]
    extra = {"fields": fields, "items": layout, "blocks": [{"kind": "reasoning"}]}
    odd, plain = Reply("Hi", model="m", extra=extra), Reply("Hi", model="m")
    assert body(encoder(dialect), [user("A"), odd]) == body(encoder(dialect), [user("A"), plain])


def test_interruption_does_not_invent_a_reasoning_field():
    stopped = Reply("So", "", model="m", finish="interrupted")
    sent = body(encoder("openai-compatible"), [user("A"), stopped], terse=True)
    assert sent["messages"][-1] == {"role": "assistant", "content": "So"}
    assert "reasoning_effort" not in sent


def test_login_in_the_url_is_sent_as_basic_auth(server):
    entry = server.model("anthropic", baseURL=server.url.replace("//", "//me:p%40ss@"))
    server.script("Hi")
    once(entry)
    assert server.steps[0].headers["authorization"] == "Basic bWU6cEBzcw=="
