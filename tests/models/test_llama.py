"""Against a real llama.cpp server. Opt in with LOWTIDE_TEST_LLAMA=1; -s prints the figures.

The model is too small to call tools.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
from models.talk import NO_TOOLS, Talk, checkpoint, result, user
from platformdirs import user_cache_path

from lowtide.core.errors import ModelError
from lowtide.core.events import Call, Reply
from lowtide.core.live import Delta

pytestmark = pytest.mark.skipif(
    os.environ.get("LOWTIDE_TEST_LLAMA") != "1", reason="set LOWTIDE_TEST_LLAMA=1"
)
WINDOW = 6144


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    weights = user_cache_path("lowtide-tests", ensure_exists=True) / "smollm2-135m.gguf"
    if not weights.exists():
        script = Path(__file__).with_name("make_gguf.py")
        subprocess.run(["uv", "run", "--script", script, weights], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1 -tb 1 --jinja --temp 0"
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = ["llama-server", "-m", weights, *options.split()]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
            while not healthy(url):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def healthy(url):
    try:
        with urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


def entry(url, dialect, **config):
    return {"id": "smol", "provider": dialect, "config": {"baseURL": f"{url}/v1", **config}}


def test_streams_with_real_usage_and_cache(llama, dialect):
    with Talk(entry(llama, dialect), [checkpoint("Answer briefly.")], NO_TOOLS) as talk:
        assert talk.run(talk.provider.limits()) == (WINDOW, None)
        first = talk.step("What is the capital of France?", max_tokens=24)
        deltas = [delta.text for delta in talk.emitted(Delta)]
        second = talk.step("And of Italy?", max_tokens=24)
    print(f"\n{dialect}: {len(deltas)} deltas, {first.text!r}, {first.usage}, then {second.usage}")
    assert "Paris" in first.text
    assert len(deltas) > 1
    assert "".join(deltas) == first.text
    assert first.usage.input <= second.usage.cache_read < second.usage.input


def test_tool_history_is_accepted_and_the_cap_is_a_length_stop(llama, dialect):
    calling = Reply(calls=[Call("a", "bash", '{"command": "ls"}')])
    with Talk(entry(llama, dialect), [user("Look."), calling, result("a", "a.txt")]) as talk:
        reply = talk.step("Tell me a very long story about a dragon.", max_tokens=16)
    assert (reply.usage.output, reply.finish) == (16, "length")


def test_real_overflow_is_recognised(llama, dialect):
    with Talk(entry(llama, dialect)) as talk, pytest.raises(ModelError) as caught:
        talk.step("word " * WINDOW)
    print(f"\n{dialect}: {caught.value}")
    assert (caught.value.fault, caught.value.window) == ("overflow", WINDOW)
    assert caught.value.prompt_tokens > WINDOW


def test_real_compaction(llama, tmp_path):
    model = entry(llama, "openai-compatible", maxOutputTokens=200)
    compaction = {"id": "compaction-basic", "config": {"retainTokens": 50, "maxTokens": 200}}
    patch = tmp_path / "patch.yaml"
    patch.write_text(json.dumps({"models": [model], "plugins": [compaction]}))
    (tmp_path / "work").mkdir()

    def run(task, kind, *options):
        done = subprocess.run(
            [sys.executable, "-m", "lowtide", "run", "--patch", patch, "--json", *options, task],
            cwd=tmp_path / "work",
            env=os.environ | {"LOWTIDE_HOME": str(tmp_path / "home")},
            capture_output=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr.decode()
        events = [json.loads(line) for line in done.stdout.splitlines()]
        return [event for event in events if event["type"] == kind][-1], events

    run("Never use tabs. Now tell me a long story about a lighthouse.", "reply")
    for subject in ("a ship", "a whale", "a storm", "an island", "a harbour"):
        before, _ = run(f"Tell me a long story about {subject}.", "reply", "--continue")
    folded, events = run("/compact", "compaction/checkpoint", "--continue")
    after, _ = run("What is the capital of France?", "reply", "--continue")
    asked = [event["usage"] for event in events if event["type"] == "attempt" and "usage" in event]
    print(f"\n{before['usage']}, summary {asked} by {folded.get('method')}, {after['usage']}")
    assert asked[0]["cache_read"] > asked[0]["input"] / 2
    assert "Never use tabs." in json.dumps(folded["ledger"])
    assert after["usage"]["input"] < before["usage"]["input"] + before["usage"]["output"]
