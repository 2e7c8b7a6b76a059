"""Errors: what they mean, which are tried again, and how they read."""

import socket
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from threading import Thread

import pytest
from models.talk import Talk, once
from scripted import OVERFLOWS, Disconnect, Fail, HangUp, Raw, Say, Server, Stall, StreamError
from scripted.formats import as_json, sse
from scripted.handler import Handler

from lowtide.core.errors import ModelError
from lowtide.core.events import Image, User
from lowtide.core.live import Retrying
from lowtide.models.faults import refusal

MOST = "This model's maximum context length is"
MANY_IMAGES = (
    "messages.41.content.0.image.source.base64.data: At least one of the image dimensions exceed"
    " max allowed size for many-image requests: 2000 pixels"
)


def failure(entry, text="Hello", **options):
    with pytest.raises(ModelError) as caught:
        once(entry, text, **options)
    assert "\n" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("text", "window", "prompt"),
    [
        (
            f"{MOST} 900 tokens. However, you requested 990 tokens (890 in the messages, 100",
            900,
            890,
        ),
        (
            f"{MOST} 128,000 tokens. However, your messages resulted in 130512 tokens.",
            128000,
            130512,
        ),
        (f"{MOST} 900 tokens. However, your prompt contains at least 901 input tokens", 900, None),
        (
            f"{MOST} 900 tokens. You requested 99 output tokens and your prompt contains 850",
            900,
            850,
        ),
        (
            "Input tokens exceed the configured limit of 90 tokens. Your messages resulted in 99",
            90,
            99,
        ),
        ("Your input exceeds the context window of this model.", None, None),
        ("prompt is too long: 208310 tokens > 200000 maximum", 200000, 208310),
        ("input length and `max_tokens` exceed context limit: 188 + 21 > 200", 200, 188),
        ("Input length (99 tokens) exceeds the maximum allowed length (90 tokens).", 90, 99),
        ("The input (99 tokens) is longer than the model's context length (90 tokens).", 90, 99),
        ("request (3031 tokens) exceeds the available context size (2048 tokens)", 2048, 3031),
        ("the prompt is longer than the context length currently available", None, None),
        ("prompt too long; exceeded max context length by 812 tokens", None, None),
        (f"{MOST} 200 tokens (230 of text input, 4 of tool input, 16 in the output).", 200, 234),
        ("The input token count exceeds the maximum number of tokens allowed 1048.", 1048, None),
        ("The input token count (99) exceeds the maximum number of tokens allowed (90).", 90, 99),
        ("Range of input length should be [1, 1048576]", 1048576, None),
        ("请求的 token 数超过了模型的最大上下文长度 65536", 65536, None),
        ("Prompt 超长", None, None),
    ],
)
def test_overflow_is_recognised_with_its_figures(text, window, prompt):
    shapes = [{"error": {"message": text}}, [{"error": {"message": text}}], {"message": text}]
    for body in (*map(as_json, shapes), as_json({"error": text}), text.encode()):
        error = refusal(400, body, {})
        assert (error.fault, error.window, error.prompt_tokens) == ("overflow", window, prompt)


@pytest.mark.parametrize(
    ("status", "text", "fault"),
    [
        (429, "", "rate_limit"),
        (429, "Too many tokens: reduce the length of the prompt", "rate_limit"),
        (429, "Rate limit reached on tokens per min. See https://x.test/billing", "rate_limit"),
        (429, "Quota exceeded for input tokens per minute", "rate_limit"),
        (400, "Input tokens exceed the rate limit", "rate_limit"),
        (400, "请求过于频繁", "rate_limit"),
        (429, "You exceeded your current quota, check your plan and billing details", "quota"),
        (400, "Input tokens exceed your daily token quota", "quota"),
        (400, "Your credit balance is too low to access the Anthropic API.", "quota"),
        (403, "用户额度不足", "quota"),
        (402, "Insufficient Balance", "quota"),
        (401, "", "auth"),
        (400, "API key not valid. Please pass a valid API key.", "auth"),
        (413, "", "too_large"),
        (413, "<html><h1>413 Request Entity Too Large</h1></html>", "too_large"),
        (413, "prompt is too long", "overflow"),
        (500, "upstream: context_length_exceeded", "overflow"),
        (500, "context deadline exceeded", "server"),
        (529, "Overloaded", "server"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 9]", "invalid"),
        (400, "Invalid 'tools[0].function.name': string too long", "invalid"),
        (400, "messages.5.content.1: `tool_use` ids must be unique", "invalid"),
        (400, "Duplicate value for 'tool_call_id' of call_0 in message[7]", "invalid"),
        (400, MANY_IMAGES, "invalid"),
        (400, "Unsupported parameter: 'top_k'", "invalid"),
        (400, "Input data may contain inappropriate content.", "invalid"),
        (400, "输入包含敏感内容", "invalid"),
        (404, "", "invalid"),
        (400, "", "bad_request"),
        (400, "invalid_request_error: upstream refused the request", "bad_request"),
    ],
)
def test_other_errors_are_told_apart(status, text, fault):
    assert refusal(status, text.encode(), {}).fault == fault


@pytest.mark.parametrize("wording", [None, *OVERFLOWS])
def test_overflow_is_not_retried(server, dialect, wording):
    server.overflow = wording
    error = failure(server.model(dialect), "long " * 30000)
    assert (error.fault, len(server.requests)) == ("overflow", 1)
    assert error.window in (None, server.window)
    assert error.prompt_tokens in (None, server.requests[0].tokens)


def test_body_over_the_cap_is_too_large(server):
    server.max_body = 1000
    assert failure(server.model(), "x" * 2000).fault == "too_large"


def test_refusal_of_many_images_asks_for_fewer_only_if_there_are_some(server, tmp_path):
    server.fallback = Fail(400, MANY_IMAGES)
    assert failure(server.model()).fault == "invalid"
    shown = User("Look", 0, images=[Image(str(tmp_path / "a.png"), "image/png", 4, 1)])
    with Talk(server.model(), [shown]) as talk, pytest.raises(ModelError) as caught:
        talk.step()
    assert caught.value.fault == "too_large"


def test_answer_whose_usage_exceeds_the_window_is_kept(server, dialect):
    server.script(Say("Fine.", usage={"input": 99999}))
    assert once(server.model(dialect)).usage.input == 99999


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (Fail(429), "rate_limit"),
        (Fail(503, "Busy"), "server"),
        (Disconnect(), "network"),
        (Disconnect(cleanly=True), "network"),
        (StreamError(), "server"),
        (Raw(b"data: {nonsense\n\n"), "server"),
        (Raw(b'data: {"cut'), "network"),
        (Say(" "), "empty"),
    ],
)
def test_passing_faults_are_retried_a_bounded_number_of_times(server, dialect, step, fault):
    server.script(step, step, "At last.", step, step, step)
    with Talk(server.model(dialect, maxRetries=2)) as talk:
        assert talk.step("Hi").text == "At last."
    assert len(talk.emitted(Retrying)) == 2
    assert failure(server.model(dialect, maxRetries=2)).fault == fault


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (Fail(402, "Insufficient Balance"), "quota"),
        (Fail(400, "No such parameter"), "bad_request"),
        (Fail(429, "", {"Retry-After": "7200"}), "rate_limit"),
        (StreamError("prompt is too long", "invalid_request_error"), "overflow"),
        (Raw(b'{"error": {"message": "daily limit reached"}}'), "quota"),
        (Raw(b"<!doctype html>", "text/html"), "invalid"),
    ],
)
def test_lasting_faults_are_not_retried(server, dialect, step, fault):
    server.script(step)
    assert failure(server.model(dialect)).fault == fault


def test_deepseek_out_of_resources_is_a_failure(server):
    server.script(Say("Half", finish="insufficient_system_resource"))
    assert once(server.model()).text == "Done."


def test_finished_reply_survives_a_lost_connection(server):
    last = sse({"choices": [{"delta": {"content": "Whole."}, "finish_reason": "stop"}]})
    server.script(Fail(200, last, {"content-length": len(last) + 9, "connection": "close"}))
    assert once(server.model()).text == "Whole."


def test_kept_connection_that_the_server_has_closed_is_replaced_quietly(server):
    server.script("One.", HangUp(), "Two.", HangUp(), HangUp())
    with Talk(server.model(maxRetries=0)) as talk:
        assert [talk.step("Go").text, talk.step("On").text] == ["One.", "Two."]
        with pytest.raises(ModelError, match="lost its connection"):
            talk.step("Again")
    assert not talk.emitted(Retrying)


def test_retry_after_is_obeyed(server):
    server.script(Fail(429, "", {"Retry-After": "0.05"}), Fail(429, "", {"retry-after-ms": "20"}))
    with Talk(server.model()) as talk:
        talk.step("Hi")
    assert [signal.seconds for signal in talk.emitted(Retrying)] == [0.05, 0.02]
    assert server.steps[1].time - server.steps[0].time >= 0.05
    date = formatdate(time.time() + 100, usegmt=True)
    assert 90 < refusal(429, b"", {"retry-after": date}).retry_after <= 100


def test_summary_is_retried_once_and_never_after_a_stall(server):
    server.summary = Fail(500)
    assert failure(server.model(), purpose="compaction").fault == "server"
    assert len(server.summaries) == 2
    server.summary = [Stall(), "A summary that a retry would get."]
    assert failure(server.model(idleTimeoutSeconds=0.1), purpose="compaction").fault == "stalled"


def test_stalled_step_is_retried(server):
    server.script(Stall("Once"))
    assert once(server.model(idleTimeoutSeconds=0.2)).text == "Done."


def test_wrong_or_missing_key_names_where_to_mend_it(server, dialect):
    server.key = "sk-right-0123456789"
    wrong = str(failure(server.model(dialect, apiKey="sk-wrong-0123456789")))
    assert "Check the key in TEST_KEY" in wrong
    assert "sk-wrong" not in wrong
    missing = failure(server.model(dialect, apiKey=None))
    assert str(missing) == "scripted needs a key. Set it in TEST_KEY."
    assert len(server.requests) == 2


@pytest.fixture
def no_names(monkeypatch):
    """No name resolves, and no look-up leaves this process."""

    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


def test_unreachable_server_fails_at_once(server, no_names):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        for url, why in ((refused, "connection refused"), ("http://model.invalid", "not known")):
            with Talk(server.model(baseURL=url)) as talk:
                assert talk.run(talk.provider.limits()) is None
                with pytest.raises(ModelError, match=f"Cannot reach scripted at {url} .*{why}"):
                    talk.step("Hi")
            assert not talk.signals


def test_server_that_restarts_is_waited_for():
    with Server() as server:
        talk = Talk(server.model(maxRetries=2))
        talk.step("Hi")
    with talk, pytest.raises(ModelError, match="Cannot reach"):
        talk.step("Again")
    assert len(talk.emitted(Retrying)) == 2


def test_proxy_is_used_unless_the_host_is_exempt(server, no_names, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.replace("//", "//me:p%40ss@"))
    entry = server.model(baseURL="http://model.invalid/v1")
    once(entry)
    once(server.model())
    assert [seen.path for seen in server.steps] == [
        "http://model.invalid/v1/chat/completions",
        "/v1/chat/completions",
    ]
    assert server.steps[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="
    monkeypatch.setenv("NO_PROXY", ".invalid")
    assert "not known" in str(failure(entry))


@contextmanager
def socks_proxy(greeting, server):
    """A proxy for one connection, which it hands to `server` whatever host is asked for."""

    def serve():
        connection, address = listener.accept()
        with connection, suppress(OSError):
            connection.recv(512)
            connection.sendall(greeting)
            if connection.recv(512):
                connection.sendall(b"\5\0\0\1" + bytes(6))
                Handler(connection, address, server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        yield f"socks://127.0.0.1:{listener.getsockname()[1]}"


def test_socks_proxy_is_used_and_a_false_one_is_named(server, no_names, monkeypatch):
    entry = server.model(baseURL="http://model.invalid/v1")
    with socks_proxy(b"\5\0", server) as url:
        monkeypatch.setenv("ALL_PROXY", url)
        assert once(entry).text == "Done."
    with socks_proxy(b"HTTP/1.1 400 Bad Request\r\n\r\n", server) as url:
        monkeypatch.setenv("ALL_PROXY", url)
        assert "through the proxy" in str(failure(entry))


@pytest.mark.parametrize(("status", "verdict", "sent"), [(500, "false", 1), (400, "true", 2)])
def test_servers_own_verdict_on_retrying_is_obeyed(server, status, verdict, sent):
    server.fallback = Fail(status, "No", {"x-should-retry": verdict})
    failure(server.model(maxRetries=1))
    assert len(server.requests) == sent


@pytest.mark.parametrize(
    ("code", "fault"),
    [("image_too_large", "too_large"), ("unsupported_image_media_type", "invalid")],
)
def test_image_refused_inside_a_stream_is_not_sent_again(server, code, fault):
    server.script(StreamError("No", code))
    assert failure(server.model("openai-responses")).fault == fault


def test_event_named_error_is_one_whatever_its_data(server, dialect):
    server.script(Raw(b"event: error\ndata: prompt is too long\n\n"))
    assert failure(server.model(dialect)).fault == "overflow"


def test_cancelled_response_is_no_reply(server):
    output = [{"type": "message", "content": [{"text": "Half"}]}]
    server.script(Raw(as_json({"status": "cancelled", "output": output})))
    assert "cancelled" in str(failure(server.model("openai-responses", maxRetries=0)))


def test_figures_that_cannot_be_true_are_ignored():
    body = f"{MOST} {'9' * 400} tokens".encode()
    error = refusal(400, body, {"retry-after": "Wed, 21 Oct 99999999999 07:28:00 GMT"})
    assert (error.fault, error.window, error.retry_after) == ("overflow", None, None)


def test_error_hides_the_keys_that_it_echoes_and_no_other_header(server):
    headers = {"x-title": "production", "x-auth": "Bearer h3ader-value"}
    entry = server.model(headers=headers, extraBody={"api_key": "b0dy-value"})
    server.script(Fail(400, "production refuses h3ader-value and b0dy-value"))
    assert "production refuses [redacted key] and [redacted key]" in str(failure(entry))
