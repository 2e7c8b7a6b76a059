"""The gateway as a proxy: streams, faults, limits, and whom it lets in."""

import gzip
import json
import signal
import socket
import sys

import httpx2
import pytest
from gateway.kit import HTTP, KEY, RULE, Chat, Messages, Running, looks, until
from scripted import Disconnect, Fail, Raw, Stall, StreamError

from lowtide.context.engine import Engine
from lowtide.core.events import Attempt, Checkpoint, Reply
from lowtide.gateway import upstream

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TOKEN = "a-token-of-twenty-ch"


def streaming(gateway):
    agent = Chat(gateway.url, stream=True, stream_options={"include_usage": True})
    agent.history.append(agent.user(RULE))
    return agent


def after_a_fold(server, gateway, kind=Chat, **say):
    agent = kind(gateway.url)
    server.script(*looks(14, 1000, **say), "Done.")
    agent.turn(RULE)
    assert gateway.events(Checkpoint)
    server.window = 100_000
    return agent


def test_a_response_passes_byte_for_byte_whatever_it_holds(server, gateway):
    odd = b': hello\r\n\r\nevent: new\ndata: {"x":\xff}\n\n'
    server.script(Raw(odd), Fail(429, b"slow", {"retry-after": "7", "x-vendor": "v"}))
    agent = streaming(gateway)
    assert agent.post().content == odd
    refused = agent.post()
    assert (refused.status_code, refused.content) == (429, b"slow")
    assert (refused.headers["retry-after"], refused.headers["x-vendor"]) == ("7", "v")


def test_a_chunk_comes_before_the_reply_ends_and_leaving_ends_the_upstream(server, gateway):
    server.script(stall := Stall("The start of"))
    agent = streaming(gateway)
    with HTTP.stream("POST", gateway.url + agent.path, json=agent.body()) as response:
        assert any(b"The start" in chunk for chunk in response.iter_raw())
    assert stall.closed.wait(30)
    until(lambda: gateway.metric("responses", "abandoned") == 1)


def test_it_counts_what_the_client_got(server, gateway):
    server.script("Whole.", StreamError(), Disconnect())
    agent = streaming(gateway)
    agent.post(), agent.post()
    with pytest.raises(httpx2.RemoteProtocolError):
        agent.post()
    assert [gateway.metric("responses", each) for each in ("whole", "error", "broken")] == [1, 1, 1]
    (reply,) = gateway.events(Reply)
    assert reply.text == "Whole." and reply.usage and reply.first_token is not None
    assert len([attempt for attempt in gateway.events(Attempt) if attempt.error]) == 2


def test_other_paths_pass_and_a_websocket_is_turned_down(server, gateway):
    server.pages["/v1/files?a=%2F"] = {"data": ["x"]}
    assert HTTP.get(f"{gateway.url}/v1/files?a=%2F").json() == {"data": ["x"]}
    assert HTTP.post(f"{gateway.url}/v1/messages/count_tokens", json={}).status_code == 404
    socket_wanted = {"connection": "Upgrade", "upgrade": "websocket"}
    assert HTTP.get(f"{gateway.url}/v1/responses", headers=socket_wanted).status_code == 426
    assert gateway.metric("requests", "passed") == 2 and not gateway.logs


def test_a_redirect_is_not_followed_and_no_cookie_is_kept(server, gateway):
    server.script(Fail(307, b"", {"location": f"{server.url}/v1/x", "set-cookie": "a=b"}))
    agent = streaming(gateway)
    assert agent.post().status_code == 307
    HTTP.cookies.clear()
    agent.post()
    assert len(server.requests) == 2 and "cookie" not in server.requests[1].headers


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"messages": [{"role": "oracle", "content": "?"}]}, "not_understood"),
        ({"messages": [{"role": "tool", "tool_call_id": {}, "content": ""}]}, "not_understood"),
        ({"messages": "text"}, "not_understood"),
        ({"tools": [7]}, "not_understood"),
        ({"previous_response_id": "r"}, "not_understood"),
        ({"model": "nameless-9"}, "unknown_model"),
    ],
)
def test_what_is_not_understood_goes_unchanged_and_is_counted(server, gateway, change, cause):
    agent = streaming(gateway)
    agent.post(agent.body() | change), agent.post(agent.body() | change)
    assert [seen.size for seen in server.requests] == [*map(len, agent.sent)]
    assert gateway.metric("failed_open", cause) == 2 and len(gateway.notices) == 1


def test_a_fault_of_the_engine_fails_open_and_the_prefix_comes_back(server, gateway, monkeypatch):
    agent = after_a_fold(server, gateway, Messages, reasoning="Hm.")
    before = server.steps[-1]
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "prepare", lambda _: 1 / 0)
        server.script(*looks(1, 10, reasoning="Signed for the whole history."), "Done.")
        agent.turn("Go on.")
    assert "<checkpoint>" not in server.steps[-1].text and "rock0 line 1" in server.steps[-1].text
    assert gateway.metric("failed_open", "engine") == 2
    server.violations.clear()  # thinking signed for the folded history was refused, and taken out
    agent.turn("And on.")
    assert server.steps[-1].cached >= before.tokens and not server.violations


def test_a_damaged_log_fails_open_and_a_deleted_one_starts_anew(server, start):
    agent = after_a_fold(server, first := start())
    first.stop()
    (path,) = first.logs
    path.write_bytes(path.read_bytes().replace(b'"type":"user"', b'"type":7', 1))
    agent.urls = [(second := start()).url]
    agent.turn("Go on.")
    assert server.steps[-1].size == len(agent.sent[-1]) and "damaged" in second.notices[0]
    for _ in range(2):
        path.unlink()
        agent.turn("And on.")
        assert "<checkpoint>" in server.steps[-1].text


def test_a_rewrite_that_is_refused_goes_again_as_the_client_wrote_it(server, gateway):
    agent = Chat(gateway.url)
    server.script(*looks(1, 5000), Fail(400, "Something is off."), "Done.")
    agent.turn(RULE)
    assert server.steps[1].size < server.steps[2].size == len(agent.sent[-1])
    assert gateway.metric("failed_open", "rewrite_refused") == 1


def test_an_upstream_that_is_down_is_a_502_that_names_it(lowtide):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        gateway = Running(lowtide.home, f"http://{place}")
        response = streaming(gateway).post()
        gateway.stop()
    assert response.status_code == 502 and place in response.json()["error"]["message"]


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_packed_body_is_read_up_to_the_limit(server, gateway, monkeypatch, encoding, pack):
    agent, headers = Chat(gateway.url), {"content-encoding": encoding}
    server.script(*looks(1, 5000))
    agent.history.append(agent.user(RULE))
    agent.step()
    url, packed = gateway.url + agent.path, pack(json.dumps(agent.body()).encode())
    assert HTTP.post(url, content=packed, headers=agent.headers | headers).status_code == 200
    assert "omitted" in server.steps[-1].text and "content-encoding" not in server.steps[-1].headers

    monkeypatch.setattr(upstream, "MOST_BYTES", 10_000)
    for body, given in ((packed, headers), (b" " * 10_001, {}), (iter([b" " * 10_001]), {})):
        refused = HTTP.post(url, content=body, headers=given)
        assert refused.status_code == 413 and "packed or unpacked" in refused.text
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("options", "given", "told"),
    [
        ({"observe": True}, {}, None),
        ({}, {"headers": {"anthropic-beta": "a,oauth-2025-04-20"}}, "subscription"),
        ({}, {"headers": {"chatgpt-account-id": "a"}}, "subscription"),
        ({}, {"headers": {"x-api-key": "sk-ant-oat01-0123456789"}}, "subscription"),
        ({}, {"safeguards": []}, "safety check"),
    ],
)
def test_observing_changes_nothing_and_asks_nothing(server, start, options, given, told):
    agent, server.window = Messages((gateway := start(**options)).url, **given), 100_000
    server.script(*looks(4, 5000), "Done.")
    agent.turn(RULE)
    assert [seen.size for seen in server.requests] == [*map(len, agent.sent)]
    assert [told in notice for notice in gateway.notices] == ([True] if told else [])
    assert [reply.unshortened for reply in gateway.events(Reply)] == [None] * 5


def test_the_token_comes_in_a_header_or_the_path_and_goes_no_further(server, start):
    gateway = start(token=TOKEN)
    assert streaming(gateway).post().status_code == 401
    assert streaming(gateway).post(headers={"x-lowtide-token": TOKEN[:-1]}).status_code == 401
    assert HTTP.get(f"{gateway.url}/metrics").status_code == 401
    assert HTTP.get(f"{gateway.url}/healthz").json() == {"status": "ok", "store": "up"}
    assert not server.requests
    assert streaming(gateway).post(headers={"x-lowtide-token": TOKEN}).status_code == 200
    gateway.url += f"/{TOKEN}"
    assert streaming(gateway).post().status_code == 200
    assert not any(TOKEN in f"{seen.path}{seen.headers}" for seen in server.requests)


def test_without_a_token_it_answers_only_to_a_loopback_name(server, gateway):
    statuses = [
        streaming(gateway).post(headers={"host": host}).status_code
        for host in ("rebound.example:80", "127.0.0.1.example", "localhost:1", "[::1]:1")
    ]
    assert statuses == [403, 403, 200, 200]


def test_an_offer_of_http_2_loses_no_body(server, gateway):
    agent = streaming(gateway)
    assert agent.post(headers={"connection": "Upgrade", "upgrade": "h2c"}).status_code == 200
    assert server.steps[0].size == len(agent.sent[0])


def test_the_command_prints_its_url_serves_and_ends_on_a_signal(server, lowtide):
    process = lowtide.start("gateway", "--observe")  # the upstream is the listed model's
    Chat(process.stdout.readline().strip()).turn(RULE)
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate(timeout=30)
    assert (process.returncode, out) == (0, "") and server.url in err and KEY not in err
    assert server.steps[0].path == "/v1/chat/completions" and "would have saved" in err


def test_the_command_refuses_what_would_be_unsafe_or_unclear(server, lowtide):
    from click.testing import CliRunner

    from lowtide.cli.main import cli

    def refusal(*arguments):
        done = CliRunner().invoke(cli, ["gateway", *arguments])
        assert done.exit_code == 2 and not done.stdout
        return done.stderr

    assert "LOWTIDE_GATEWAY_TOKEN" in refusal("--upstream", server.url, "--host", "0.0.0.0")
    assert "postgresql://" in refusal("--upstream", server.url, "--store", "mysql://x")
    for url in ("api.example", "", f"{server.url}/a\tb"):
        assert "not a URL" in refusal("--upstream", url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    assert "itself" in refusal("--upstream", f"http://localhost:{port}/v1", "--port", port)
    for store in ("postgresql://me:hunter2/x@127.0.0.1/db", "postgresql://127.0.0.1:99999/db"):
        said = refusal("--upstream", server.url, "--store", store)
        assert "malformed" in said and "hunter2" not in said
    assert "--port 0" in refusal("--upstream", server.url, "--port", server.url.split(":")[2])
    (lowtide.home / "config.yml").unlink()
    assert "--upstream" in refusal()
