"""Claude through the real LiteLLM proxy, with the scripted server as Anthropic.

Opt in with LOWTIDE_TEST_LITELLM=1. It needs `uv`, which installs the proxy on the first run.
"""

import json
import os
import subprocess

import pytest
from models.servers import CACHE, free_port, serving
from models.talk import Talk, checkpoint
from scripted import Say, Server, call

from lowtide.core.events import Note, Route
from lowtide.core.live import Retrying

pytestmark = pytest.mark.skipif(
    os.environ.get("LOWTIDE_TEST_LITELLM") != "1", reason="set LOWTIDE_TEST_LITELLM=1"
)
CLAUDE = "claude-sonnet-5-5"
KEY = f"sk-{os.urandom(32).hex()}"
# What the proxy would download at its start, unless told to use its own copy.
FETCHED = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"


@pytest.fixture(scope="module")
def server():
    with Server(window=200_000) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    venv, folder, port = CACHE / "litellm", tmp_path_factory.mktemp("litellm"), free_port()
    if not (venv / "bin" / "litellm").exists():
        subprocess.run(["uv", "venv", "--clear", venv], check=True)
        subprocess.run(["uv", "pip", "install", "--python", venv, "litellm[proxy]"], check=True)
    upstream = {"model": f"anthropic/{CLAUDE}", "api_base": server.url, "api_key": "sk-upstream"}
    models = [{"model_name": name, "litellm_params": upstream} for name in (CLAUDE, "smart")]
    (config := folder / "config.yml").write_text(json.dumps({"model_list": models}))
    command = [venv / "bin" / "litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    command += ["--telemetry", "False"]
    local = {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED.split()}
    local["LITELLM_MASTER_KEY"] = KEY
    url = f"http://127.0.0.1:{port}"
    with serving(command, f"{url}/health/liveliness", folder, local):
        yield f"{url}/v1"


def entry(proxy, name=CLAUDE, provider="openai-compatible", **config):
    return {"id": name, "provider": provider, "config": {"baseURL": proxy, "apiKey": KEY, **config}}


@pytest.mark.parametrize("provider", ["openai-compatible", "anthropic"])
def test_every_step_hits_the_cache_and_keeps_its_thinking(proxy, server, provider):
    server.requests.clear()
    thoughts = [f"Thought {n} is long enough to come in several fragments." for n in range(12)]
    server.script(*(Say("On.", [call("bash", command="ls")], reasoning=each) for each in thoughts))
    route = entry(proxy, provider=provider, reasoningEffort="high")
    with Talk(route, [checkpoint(f"A rule for {provider}.")]) as talk:
        replies = [talk.step("Go", max_tokens=8000)]
        replies += [talk.step(max_tokens=8000) for _ in thoughts]
        sent = talk.items[:-1]
        summary = talk.ask([*sent, Note("Summarise.", 0)], 8000, purpose="compaction")
        renewal = talk.ask(sent, purpose="keep-warm")
    assert not server.violations and not talk.emitted(Retrying)
    sizes = [seen.tokens for seen in server.requests[:13]]
    assert [reply.usage.input for reply in replies] == sizes
    assert [reply.usage.cache_read for reply in replies[1:]] == sizes[:-1]
    assert replies[1].usage.cache_write == sizes[1] - sizes[0]
    assert [m.reasoning for m in server.requests[12].messages if m.signature] == thoughts
    assert summary.usage.cache_read == renewal.usage.cache_read == sizes[-1]


def test_alias_gets_its_window_and_prices_from_the_proxy(proxy, lowtide):
    lowtide.configure(models=[entry(proxy, "smart")])
    lowtide.run("Hi")
    (route,) = lowtide.events(Route)
    assert route.window >= 200_000 and route.prices.hit < route.prices.input
