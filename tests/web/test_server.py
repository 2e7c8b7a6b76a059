"""The server without a browser: its guard, its life, and its refusals."""

import gzip
import json
import signal
import socket
import time
from urllib.parse import urlsplit

import httpx2
import pytest
from scripted import Hold, Say, Stall, call
from work import prose

from lowtide.core.events import TurnEnd, User


def enter(url):
    """A client whose paths start under the token."""
    root = url.partition("/?")[0] + httpx2.get(url).headers["location"].partition("chat/")[0]
    return httpx2.Client(base_url=root, timeout=30)


def test_only_the_token_from_our_own_origin_gets_in(lowtide, serve):
    url = serve()
    origin, web = url.partition("/?")[0], enter(url)
    for path in ("/", "/plugins", "/static/shell.js", "/?token=wrong", "/?token=潮", "/wrong/"):
        assert httpx2.get(origin + path).status_code == 403
    for header in ({"Host": "rebound.example"}, {"Origin": "http://127.0.0.1:1"}):
        assert web.get("plugins", headers=header).status_code == 403
        assert web.post("new", json={"text": "Hello"}, headers=header).status_code == 403
    assert not list(lowtide.sessions.listings())
    answer = web.get("plugins", headers={"Origin": origin})
    assert answer.status_code == 200
    assert "set-cookie" not in answer.headers
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "unsafe" not in answer.headers["content-security-policy"]

    port = urlsplit(url).port
    assert "Try --port 0" in lowtide("web", "--no-open", "--port", port, status=2).stderr


def test_browser_is_given_a_ticket_that_works_once(lowtide, tmp_path):
    opener, opened = tmp_path / "browser", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n')
    opener.chmod(0o700)
    url = lowtide.start("web", env={"BROWSER": str(opener)}).stdout.readline().strip()
    deadline = time.monotonic() + 30
    while not opened.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    ticket = opened.read_text().strip()
    assert ticket != url
    assert [httpx2.get(ticket).status_code for _ in range(2)] == [303, 403]


def test_viewing_needs_no_key_and_bad_requests_are_explained(lowtide, serve, tmp_path):
    lowtide.run("Sound the channel")
    session = lowtide.sessions.latest()
    (lowtide.home / "config.yml").unlink()
    foreign = tmp_path / "对话.json"
    said = [{"role": "user", "content": "Ahoy"}, {"role": "assistant", "content": "Aye"}]
    foreign.write_text(json.dumps(said))
    web = enter(serve())
    assert "No API key" in web.get("").text
    assert "Sound the channel" in web.get(f"chat/{session}").text
    assert "Ahoy" in web.get("stats", params={"of": str(foreign)}).text
    refused = {
        "No API key": web.post(f"chat/{session}/say", json={"text": "Go on"}),
        "malformed": web.post(f"chat/{session}/say", content=b"{"),
        "No session matches": web.get("chat/nothing"),
        "No message or result": web.get(f"chat/{session}/original/999"),
        "address is wrong": web.get(f"chat/{session}/earlier?offset=-1"),
        "no event 999": web.get("stats/step", params={"of": session, "seq": 999}),
        "no known format": web.get("stats", params={"of": __file__}),
        "server's address": web.post("setup/names", json={"key": "sk-for-my-own-gateway"}),
        "no setting": web.post("plugins/save", json={"fields": {"spill-policy/x": "1"}}),
        "write a whole number": web.post(
            "plugins/save",
            json={"fields": {"skills/": "on", "spill-policy/maxInlineTokens": "lots"}},
        ),
    }
    for cause, answer in refused.items():
        assert (answer.status_code, cause in answer.json()["error"]) == (400, True), answer.text
    assert not (lowtide.home / "config.yml").exists()


def test_profile_is_saved_through_its_link_and_a_winning_patch_is_named(lowtide, serve, tmp_path):
    real, patch = tmp_path / "dotfiles.yml", tmp_path / "patch.yml"
    search = {"provider": "tavily", "apiKey": "${SEARCH_KEY}"}
    real.write_text(json.dumps([{"id": "tool-web-search", "config": search}]))
    patch.write_text("- {id: context-planner, config: {patience: 3}}")
    (lowtide.home / "profiles").mkdir()
    (lowtide.home / "profiles/work.yml").symlink_to(real)
    home = (lowtide.home / "config.yml").read_text()
    web = enter(serve("--profile", "work", "--patch", patch, env={"SEARCH_KEY": "a1b2c3d4e5f6"}))
    assert "a1b2c3d4e5f6" not in web.get("plugins").text
    assert web.post("plugins/save", json={"fields": {"tool-web-search/maxResults": "2"}}).is_success
    assert "${SEARCH_KEY}" in real.read_text()
    assert "maxResults" in real.read_text()
    lost = web.post("plugins/save", json={"fields": {"context-planner/patience": "2"}})
    assert "patch.yml, which wins" in lost.json()["error"]
    assert "patience" not in real.read_text()
    assert (lowtide.home / "config.yml").read_text() == home


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_signal_ends_the_turn_cleanly_with_a_tab_open(lowtide, server, serve, ending):
    server.script(stall := Stall("So far"))
    web = enter(url := serve())
    chat = web.post("new", json={"text": "Go"}).json()["go"]
    assert stall.reached.wait(30)
    assert web.post(f"{chat}/delete", json={}).status_code == 409
    with web.stream("GET", f"{chat}/stream?offset=0&asides=0&chat=true") as stream:
        lines = stream.iter_lines()
        assert any("So far" in line for line in lines)
        serve.process.send_signal(ending)
        list(lines)
    assert serve.process.communicate(timeout=30)[1] == ""
    assert [end.outcome for end in lowtide.events(TurnEnd)] == ["interrupted"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_a_plugins_settings_get_a_form_whatever_their_types(lowtide, serve):
    project = '[project]\nname = "odd"\nversion = "1"\n[project.entry-points."lowtide.plugins"]\n'
    (lowtide.workspace / "pyproject.toml").write_text(f'{project}odd = "odd"\nodder = "odder"\n')
    for name, fields in {
        "odd": 'pair: tuple[str, int] = ("a", 1); words: tuple[str, ...] = ("ebb", "flow")',
        "odder": 'folder: pathlib.Path = pathlib.Path(".")',
    }.items():
        (lowtide.workspace / f"{name}.py").write_text(
            "import pathlib\nfrom lowtide.plugins import Section\n"
            f"class Settings(Section): {fields}\ndef setup(host, settings): pass\n"
        )
    lowtide("plugin", "add", "link:.")
    web = enter(serve())
    page = web.get("plugins").text
    assert "ebb\nflow" in page and "`odder` is broken" in page
    assert web.post("plugins/save", json={"fields": {"odd/pair": '["潮", 2]'}}).is_success
    assert "潮" in (lowtide.home / "config.yml").read_text()


def test_released_session_can_be_resumed_elsewhere(lowtide, serve):
    lowtide.run("One")
    session, web = lowtide.sessions.latest(), enter(serve())
    chat = f"chat/{session}"
    assert "/compact" in web.post("complete", json={"session": session, "before": "/"}).text
    assert "open in another" in lowtide.run("Two", "--continue", status=1).stderr
    assert web.post(f"{chat}/release", json={}).is_success
    lowtide.run("Two", "--continue")


def test_neither_restart_release_nor_fork_loosens_the_mode(lowtide, server, serve):
    lowtide.run("One", "--permission-mode", "workspace-write")
    lowtide.run("Two", "--continue", "--permission-mode", "read-only")
    chat, second = f"chat/{lowtide.sessions.latest()}", lowtide.events(User)[1].seq

    def asks_before_writing(chat):
        server.script(Say(calls=[call("write", file_path="note.txt", content="ebb")]))
        assert web.post(f"{chat}/say", json={"text": "Write"}).is_success
        with web.stream("GET", f"{chat}/stream?offset=0&asides=0") as stream:
            states = (json.loads(line[5:]).get("state", {}) for line in stream.iter_lines() if line)
            asked = next(s for s in states if s.get("asking") or s.get("busy") is False)
        web.post(f"{chat}/stop", json={})
        return asked.get("asking")

    web = enter(serve("--permission-mode", "full-access"))
    assert asks_before_writing(chat)
    assert web.post(f"{chat}/release", json={}).is_success
    assert asks_before_writing(chat)
    for cut in ({}, {"before": lowtide.events(User)[0].seq}, {"before": second}):
        assert asks_before_writing(web.post(f"{chat}/fork", json=cut).json()["go"])
    assert not (lowtide.workspace / "note.txt").exists()


def test_search_changes_nothing(lowtide, server, serve, tmp_path):
    lowtide.configure({"spill-local": {"root": "spills"}})
    (lowtide.workspace / "big.txt").write_text(
        prose("big", 9_000).replace("line 200 ", "albatross ")
    )
    server.script(Say(calls=[call("bash", command="cat big.txt")]))
    lowtide.run("Show it")
    (stored,) = (lowtide.workspace / "spills").glob("*/*")
    archive = lowtide.log.with_name("spill")
    archive.mkdir(exist_ok=True)
    (archive / f"{stored.name}.gz").write_bytes(gzip.compress(stored.read_bytes()))
    stored.unlink()
    lowtide.workspace = tmp_path / "another"
    lowtide.workspace.mkdir()
    web = enter(serve())
    before = sorted(tmp_path.rglob("*"))
    found = web.get("", params={"q": "albatross"}).text
    assert sorted(tmp_path.rglob("*")) == before
    assert "<mark>albatross</mark>" in found


def test_named_session_works_in_its_own_folder_unless_told_here(lowtide, server, serve, tmp_path):
    lowtide.run("One")
    own, session = lowtide.workspace, lowtide.sessions.latest()
    (other := tmp_path / "other").mkdir()
    lowtide.workspace = other
    for folder, flags in ((own, []), (other, ["--here"])):
        server.script(Say(calls=[call("write", file_path="mark", content="x")]), hold := Hold())
        web = enter(serve("--session", session, *flags))
        assert f'title="{folder}"' in web.get(f"chat/{session}").text
        assert web.post(f"chat/{session}/say", json={"text": "Mark it"}).is_success
        assert hold.reached.wait(30)
        assert (folder / "mark").exists() and (other / "mark").exists() == bool(flags)
        serve.process.kill()
        serve.process.wait()
