"""granite-4.0-350m on a real llama.cpp server. Opt in with LOWTIDE_TEST_LLAMA=1.

`-s` prints the figures. The model is weak, so a test asserts what the harness must do for it.
"""

import os
import subprocess
from pathlib import Path

import pytest
from models.servers import CACHE, free_port, serving
from models.talk import NO_TOOLS, Talk, checkpoint

from lowtide.core.errors import ModelError
from lowtide.core.events import Attempt, Checkpoint, Reply, Result
from lowtide.core.live import Delta

pytestmark = pytest.mark.skipif(
    os.environ.get("LOWTIDE_TEST_LLAMA") != "1", reason="set LOWTIDE_TEST_LLAMA=1"
)
WINDOW = 8192


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    weights, port = CACHE / "granite-4.0-350m.gguf", free_port()
    if not weights.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("make_gguf.py")
        subprocess.run(["uv", "run", "--script", script, weights], check=True)
    options = f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1 -tb 1 --jinja --temp 0"
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", weights, *options.split()]
    with serving(command, f"{url}/health", tmp_path_factory.mktemp("llama")):
        yield url


def entry(url, dialect="openai-compatible", **config):
    return {"id": "granite", "provider": dialect, "config": {"baseURL": f"{url}/v1", **config}}


async def turn(agent, prompt):
    outcome = await agent.submit(prompt)
    print(f"\n> {prompt}\n{outcome.status}: {outcome.text!r}")
    assert outcome.status == "done", outcome.text
    return outcome.text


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


def test_cap_is_a_length_stop(llama, dialect):
    with Talk(entry(llama, dialect), envelope=NO_TOOLS) as talk:
        reply = talk.step("Tell me a very long story about a dragon.", max_tokens=16)
    assert (reply.usage.output, reply.finish) == (16, "length")


def test_real_overflow_is_recognised(llama, dialect):
    with Talk(entry(llama, dialect)) as talk, pytest.raises(ModelError) as caught:
        talk.step("word " * WINDOW)
    print(f"\n{dialect}: {caught.value}")
    assert (caught.value.fault, caught.value.window) == ("overflow", WINDOW)
    assert caught.value.prompt_tokens > WINDOW


@pytest.mark.anyio
async def test_tool_loop_answers_from_a_file(llama, lowtide, dialect):
    lowtide.configure(models=[entry(llama, dialect, maxOutputTokens=300)])
    (lowtide.workspace / "notes.txt").write_text("The harbour master is called Ingrid.\n")
    async with lowtide.agent(max_steps=6) as agent:
        answer = await turn(agent, "Read notes.txt. What is the harbour master called?")
    first, second = (reply.usage for reply in lowtide.events(Reply)[:2])
    print(dialect, first, second)
    assert "Ingrid" in answer
    assert second.cache_read >= first.input - 16


@pytest.mark.anyio
async def test_spilled_output_is_answered_from_its_end(llama, lowtide):
    lowtide.configure(models=[entry(llama, maxOutputTokens=300)])
    lines = [f"step {number} of the build went well" for number in range(3000)]
    (lowtide.workspace / "build.log").write_text("\n".join([*lines, "FAILED: disk is full\n"]))
    async with lowtide.agent(max_steps=6) as agent:
        answer = await turn(agent, "Run `cat build.log` with bash. Why did the build fail?")
    assert lowtide.events(Result)[0].spill
    assert "disk" in answer.lower()


def test_check_model_passes(llama, lowtide):
    lowtide.configure(models=[entry(llama, maxOutputTokens=200)])
    with lowtide.start("check-model") as process:
        printed, _ = process.communicate()
    print(f"\n{printed}")
    assert process.returncode == 0


HARBOURS = {"dover": "Ingrid", "calais": "Pascal", "ostend": "Marit", "harwich": "Tobias"}


@pytest.mark.anyio
async def test_background_fold_with_its_own_summary_then_recall(llama, lowtide):
    compaction = {"thresholdRatio": 0.4, "retainTokens": 100}
    lowtide.configure({"compaction-basic": compaction}, models=[entry(llama, maxOutputTokens=700)])
    days = "".join(f"On day {day} the boats went out on time.\n" for day in range(35))
    for harbour, master in HARBOURS.items():
        text = f"The harbour master is {master}.\n{days}The gate code is {len(harbour) * 1111}.\n"
        (lowtide.workspace / f"{harbour}.txt").write_text(text.replace("boats", f"{harbour} boats"))
    async with lowtide.agent(in_step=False, max_steps=6) as agent:
        for harbour in HARBOURS:
            await turn(agent, f"Read {harbour}.txt. Who is the harbour master?")
        await agent.engine.compactor.settle(600)
        await turn(agent, "Use the recall tool to search for 'gate code'. List the codes.")
    folded = lowtide.events(Checkpoint)[0]
    asked = [attempt for attempt in lowtide.events(Attempt) if attempt.purpose == "summary"]
    print(asked, *folded.parts, sep="\n")
    # It sometimes answers the cached request with a call, and then writes from the transcript.
    assert folded.method in ("cached", "transcript") and folded.waited is None
    assert asked[0].usage.cache_read > asked[0].usage.input * 0.8
    assert any(
        result.tool == "recall" and "5555" in result.text for result in lowtide.events(Result)
    )
