"""The log on disk: odd text, torn lines, damage, a full disk, and quick resuming."""

import json
import resource
import shutil
import signal
from pathlib import Path

import pytest
from scripted import Say, call
from scripted.server import KEY
from work import breaks, reads, work

from lowtide.context.view import View
from lowtide.core.errors import StorageError
from lowtide.core.events import Result, User
from lowtide.store import log, view_cache

pytestmark = pytest.mark.anyio

ODD = "one\u2028two\u2029three\x85four\rfive 😀"


async def test_log_cut_at_any_byte_of_its_last_records_resumes(lowtide, server):
    """F35."""
    (lowtide.workspace / "odd").write_bytes(ODD.encode())
    server.script(Say(calls=[call("bash", command="cat odd")]))
    async with lowtide.agent() as agent:
        await agent.submit(ODD)
    path, whole = lowtide.log, lowtide.log.read_bytes()
    assert lowtide.events(Result)[0].text == ODD
    for end in range(whole.index(b'{"type":"result"'), len(whole), 3):
        path.write_bytes(whole[:end])
        session = lowtide.sessions.open(agent.session.id)
        session.append(User("After the cut.", 5))
        session.close()
        events = list(log.read(path))
        assert [event.seq for event in events] == list(range(1, whole[:end].count(b"\n") + 2))
        assert view_cache.load(path) == View.of(events)


def test_damage_inside_the_log_is_reported_and_its_remedy_works(lowtide):
    """F35."""
    lowtide.run("One.")
    lowtide.run("Two.", "--continue")
    lines = lowtide.log.read_bytes().split(b"\n")
    lines[8] = lines[8][:20]
    lowtide.log.write_bytes(damaged := b"\n".join(lines))
    error = lowtide.run("Three.", "--continue", status=1).stderr
    assert "damaged at line 9" in error and lowtide.log.read_bytes() == damaged
    copy = lowtide(*error.split("`")[1].split()[1:]).stdout.strip()
    lowtide.run("Three.", "--session", copy)
    assert [user.text for user in lowtide.events(User)] == ["One.", "Two.", "Three."]


def test_impossible_figure_counts_as_damage(lowtide):
    lowtide.run("One.")
    with lowtide.log.open("a") as file:
        print(json.dumps({"type": "user", "seq": 8, "text": "a", "tokens": 10**400}), file=file)
    assert "damaged at line 8" in lowtide.run("Two.", "--continue", status=1).stderr


def test_log_from_a_later_format_is_refused(lowtide):
    lowtide.run("One.")
    lowtide.log.write_bytes(lowtide.log.read_bytes().replace(b'"version":2', b'"version":99', 1))
    assert "Upgrade lowtide" in lowtide.run("Two.", "--continue", status=1).stderr


def test_log_of_format_one_opens_whole(lowtide, server):
    """The fixture is a released format. It must never be regenerated to make this pass."""
    fixture = Path(__file__).with_name("format-1.jsonl")
    records = [json.loads(line) for line in fixture.read_bytes().splitlines()]
    (folder := lowtide.home / "sessions" / "old").mkdir(parents=True)
    shutil.copy(fixture, folder / "log.jsonl")
    exported = lowtide("sessions", "export", "old", "--json").stdout.rstrip("\n").split("\n")
    assert [json.loads(line) for line in exported] == records
    lowtide.run("Go on.", "--session", "old", "--here")
    assert "Keep the tests green." in server.steps[0].messages[1].text and not server.violations


async def test_resume_reads_only_what_follows_the_last_checkpoint(lowtide, monkeypatch):
    """F34: as after a kill -9, with no view cache written on exit."""
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 150)
        parsed, parse = [], log.parse
        monkeypatch.setattr(log, "parse", lambda *line: parsed.append(1) or parse(*line))
        assert view_cache.load(lowtide.log) == agent.engine.view
    assert len(parsed) < 50 < 300 < agent.engine.view.seq
    assert lowtide.log.stat().st_size < 1.5 * 150 * 4_000


async def test_event_is_found_by_its_number_in_a_long_log(lowtide):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 80)
    events = lowtide.events()
    assert [log.find(lowtide.log, event.seq) for event in events] == events
    assert log.find(lowtide.log, len(events) + 1) is None


def test_full_disk_gives_one_line_and_loses_nothing(lowtide, server):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    server.script(*reads(lowtide, 10))
    process = lowtide.start("run", "Go.", preexec_fn=small_disk)
    error = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and error.count("\n") == 1 and "make room" in error
    lowtide.run("Again.", "--continue")
    assert breaks(server) == 0 and not server.violations


def test_home_is_private_and_holds_no_key(lowtide, server):
    """F32."""
    server.script(Say(calls=[call("bash", command=f"seq 50000; cat {lowtide.home}/config.yml")]))
    lowtide.run(f"My key is {KEY}")
    made = [p for p in lowtide.home.rglob("*") if p.name != "config.yml"]
    assert len(made) > 6 and all(path.stat().st_mode & 0o077 == 0 for path in made)
    assert not any(KEY.encode() in path.read_bytes() for path in made if path.is_file())
    assert KEY not in server.steps[-1].text


async def test_session_opened_for_reading_cannot_be_written(lowtide):
    async with lowtide.agent() as agent:
        await agent.submit("One.")
        with pytest.raises(StorageError):
            lowtide.sessions.open(agent.session.id, writable=False).append(User("No.", 1))
