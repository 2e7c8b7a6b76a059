import asyncio
import errno
import json
import os
import re
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from scripted import Say, Stall, call

from lowtide.core.errors import UsageError
from lowtide.core.events import Result
from lowtide.core.live import ToolOutput
from lowtide.store.spills import Spills

pytestmark = pytest.mark.usefixtures("sandbox")

both_ways = pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
MAIN = """from lowtide.__main__ import main
try: main()
finally: print(open('/proc/self/status').read())"""


@pytest.fixture
def sleep():
    """A command that can be told from every other process."""
    return f"sleep 300.{int.from_bytes(os.urandom(4))}"


def mark(sleep):
    return sleep.replace(" ", "\0")


def launch(bench, mode):
    (bench.home / "config.yml").write_text(json.dumps({"models": [bench.server.model()]}))
    return subprocess.Popen(
        [sys.executable, "-c", MAIN, "run", "Go.", "--permission-mode", mode],
        cwd=bench.workspace,
        env=os.environ | {"LOWTIDE_HOME": str(bench.home)},
        stdout=subprocess.PIPE,
        text=True,
    )


@both_ways
def test_output_is_in_order_and_ends_with_the_status(bench, mode):
    result = bench.open(permission_mode=mode).bash("echo 一; echo two >&2; cat; echo 3; exit 3")
    assert result.text == "一\ntwo\n3\n[exit status 3]" and result.error
    assert bench.bash("pwd").text == f"{bench.workspace}\n"


def test_a_preview_keeps_the_verdict(bench):
    """F28: one failure in the middle of 50,000 lines."""
    text = bench.bash("seq 25000; echo FAILED test_tide; seq 25000; exit 1").text
    assert "line 25001: FAILED test_tide" in text and "[exit status 1]" in text


def test_binary_output_is_stored_and_not_sent(bench):
    """F24: the raw bytes stay on disk."""
    data = bytes(range(256)) * 40
    bench.put("a.bin", data)
    result = bench.bash("cat a.bin")
    assert "binary" in result.text and Path(result.spill.path).read_bytes() == data


def test_80_mb_of_output_is_whole_on_disk_and_not_in_memory(bench):
    command = "yes 'a line of a very long build log' | head -c 80000000"
    bench.server.script(Say(calls=[call("bash", command=command)]), "Done.")
    output, _ = launch(bench, "workspace-write").communicate()
    assert int(re.search(r"VmHWM:\s*(\d+)", output)[1]) < 150_000
    (spill,) = bench.home.glob("spill/*/*")
    assert spill.stat().st_size == 80_000_000
    spill.unlink()


def test_an_endless_writer_is_stopped_at_the_quota(bench):
    """F31: and the result says that the copy is partial."""
    bench.open({"id": "spill-local", "config": {"maxResultBytes": 3_000_000}})
    result = bench.bash("yes")
    assert "killed" in result.text and "only the first 3,000,000 bytes" in result.text
    assert Path(result.spill.path).stat().st_size == 3_000_000


def test_a_full_disk_stops_the_writer_and_not_the_session(bench, monkeypatch):
    """F31: a result that fits stays inline."""

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Spills, "create", full)
    assert "not saved: No space left" in bench.bash("yes").text
    result = bench.bash("seq 9000")
    assert not result.error and "\n4500\n" in result.text


def test_no_key_reaches_a_command_or_a_spill(bench, monkeypatch):
    """F32: whatever the variable is called."""
    monkeypatch.setenv("ANY_NAME", bench.key)
    bench.open(permission_mode="full-access").put(".env", bench.key)
    assert bench.bash("printenv ANY_NAME").error
    spill = Path(bench.bash("seq 50000; cat .env; seq 50000").spill.path)
    assert bench.key not in spill.read_text() and "[redacted key]" in spill.read_text()
    assert stat.S_IMODE(spill.stat().st_mode) == 0o600


@both_ways
def test_a_timeout_kills_the_group_and_keeps_the_output(bench, mode, sleep):
    bench.open(permission_mode=mode)
    result = bench.bash(f"echo begun; {sleep} & trap '' TERM; {sleep}", timeoutMs=200)
    assert result.text.startswith("begun\n[timed out") and not bench.alive(mark(sleep))


@both_ways
def test_children_end_with_their_command(bench, mode, sleep):
    assert bench.open(permission_mode=mode).bash(f"nohup {sleep} & echo ok").text == "ok\n"
    assert not bench.alive(mark(sleep))


def test_a_daemon_that_holds_the_pipe_does_not_hang_us(bench):
    bench.open(permission_mode="full-access")
    daemon = "setsid sh -c 'touch up; while echo; do sleep 0.05; done' &"
    assert "ok" in bench.bash(f"{daemon} until [ -e up ]; do :; done; echo ok").text


@both_ways
def test_an_interrupt_kills_the_command(bench, mode, sleep):
    bench.open(permission_mode=mode)
    bench.server.script(Say(calls=[call("bash", command=f"{sleep} & touch up; wait")]))

    async def interrupt():
        turn = asyncio.create_task(bench.agent.submit("Go."))
        while not (bench.workspace / "up").exists():
            await asyncio.sleep(0.01)
        await bench.agent.interrupt()
        await turn

    bench.run(interrupt())
    assert not bench.alive(mark(sleep))
    assert bench.bash("echo again").text == "again\n"


def test_output_is_shown_as_it_comes_and_kept_if_the_command_is_stopped(bench, sleep):
    bench.open().put("key", bench.key)
    halves = "head -c 9 key; sleep 0.15; tail -c +10 key"
    bench.server.script(Say(calls=[call("bash", command=f"echo 开始; {halves}; echo; {sleep}")]))

    def shown():
        return "".join(event.text for event in bench.events if isinstance(event, ToolOutput))

    async def interrupt():
        turn = asyncio.create_task(bench.agent.submit("Go."))
        async with asyncio.timeout(20):
            while shown().count("\n") < 2:
                await asyncio.sleep(0.01)
        await bench.agent.interrupt()
        await turn

    bench.run(interrupt())
    (result,) = (event for event in bench.events if isinstance(event, Result))
    assert shown() == "开始\n[redacted key]\n" and result.text.startswith(shown())


def start(bench, command):
    return int(re.search(r"\d+", bench.bash(command, run_in_background=True).text)[0])


def test_a_job_is_read_in_parts_and_its_end_is_told(bench):
    job = start(bench, "echo one; until [ -e go ]; do sleep 0.01; done; echo two; exit 4")
    assert bench("job", id=job, waitMs=300).text == "one\n[running]"
    bench.bash("touch go; sleep 0.3")
    assert f"Job {job} has ended: [exit status 4]" in bench.server.steps[-1].text
    assert bench("job", id=job).text == "two\n[exit status 4]"
    assert "no job 999" in bench("job", id=999).text


def test_a_job_survives_a_checkpoint_until_it_is_stopped(bench, sleep):
    job = start(bench, sleep)
    bench.compact()
    assert f"job {job}: {sleep}" in "".join(bench.agent.session.view.checkpoint.parts)
    assert bench("job", id=job, stop=True).text == "[stopped]"
    assert not bench.alive(mark(sleep)) and not bench.agent.session.view.notes


def test_the_user_lists_and_stops_jobs(bench, sleep):
    assert bench.say("/jobs").text == "There is no background job."
    job = start(bench, sleep)
    assert re.fullmatch(rf"{job}  \[running for \S+\]  {sleep}", bench.say("/jobs").text)
    with pytest.raises(UsageError, match="No job 0"):
        bench.say("/jobs stop 0")
    bench.say(f"/jobs stop {job}")
    assert not bench.alive(mark(sleep))
    bench.say("Go on.", "Done.")
    assert f"Job {job} has ended: [stopped by the user]" in bench.server.steps[-1].text


def test_jobs_end_with_the_agent_and_a_resume_says_so(bench, sleep):
    start(bench, sleep)
    bench.open(resume=True)
    assert not bench.alive(mark(sleep))
    bench.say("Go on.", "Done.")
    assert "None is running" in bench.server.steps[-1].text
    assert not bench.agent.session.view.notes


@both_ways
def test_no_job_outlives_kill_9(bench, mode, sleep):
    job = call("bash", command=f"{sleep} & touch up; wait", run_in_background=True)
    bench.server.script(Say(calls=[job]), stall := Stall())
    with launch(bench, mode) as process:
        try:
            assert stall.reached.wait(20)
            while not (bench.workspace / "up").exists():
                time.sleep(0.01)
        finally:
            process.kill()
    assert not bench.alive(mark(sleep))


def test_job_honours_a_timeout_that_its_call_gives(bench):
    bench.open(permission_mode="full-access")
    started = bench.bash("sleep 30", run_in_background=True, timeoutMs=50).text
    number = int(re.search(r"\d+", started)[0])
    assert "50 ms" in started and "timed out" in bench("job", id=number, waitMs=5000).text
