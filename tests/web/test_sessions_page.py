"""Starting, finding, following and leaving sessions, with nothing typed lost on the way."""

import pytest
from playwright.sync_api import expect
from scripted import Say, Stall, call

from lowtide.core.events import User
from lowtide.web import search


def saved(tab):
    """Wait until the server has the draft."""
    tab.page.wait_for_function("() => !sessionStorage.length")


@pytest.mark.usefixtures("thorough")
def test_session_starts_in_its_folder_and_asks_when_that_is_gone(
    lowtide, server, serve, tab, tmp_path
):
    (project := tmp_path / "项目").mkdir()
    tab.page.goto(url := serve("--permission-mode", "full-access"))
    tab("[name=folder]").fill("../nowhere")
    tab.type("Where are we?")
    expect(tab("#composer .problem")).to_contain_text(tab.either("There is no folder", "不存在"))
    tab.page.reload()
    expect(tab.box).to_have_value("Where are we?")
    server.script(Say(calls=[call("bash", command="touch first")]), "Here.")
    tab("[name=folder]").fill("../项目")
    tab.box.press("Enter")
    tab.idle("Here.")
    assert (project / "first").exists()

    chat = tab.page.url
    tab.box.fill("half a thought")
    tab.button("release").click()
    expect(tab(".command pre")).to_have_text(f"cd '{project}' && lowtide --session {chat[-22:]}")
    expect(tab.box).to_have_value("half a thought")
    project.rename(renamed := tmp_path / "renamed")
    server.script(Say(calls=[call("bash", command="touch second")]), "There.")
    tab.box.press("Enter")
    expect(tab("#composer .problem")).to_contain_text(tab.either("is gone", "已不存在"))
    tab("#new-folder").fill(str(renamed))
    with tab.page.expect_navigation():
        tab.button("move-here").click()
    expect(tab.box).to_have_value("half a thought")
    tab.send("half a thought")
    tab.idle("There.")
    assert (renamed / "second").exists()

    tab(".user").first.hover()
    with tab.page.expect_navigation():
        tab.button("fork-here").first.click()
    expect(tab.box).to_have_value("Where are we?")
    server.script(Say(calls=[call("bash", command="touch third")]), "Home.")
    tab.begin(url, "And now?")
    tab.idle("Home.")
    assert (lowtide.workspace / "third").exists()


@pytest.mark.usefixtures("thorough")
def test_terminal_is_followed_and_a_kill_loses_neither_draft_nor_pins(lowtide, server, serve, tab):
    lowtide.run("Sound the channel")
    lowtide.run("/pin Always use metres", "--continue")
    server.script(stall := Stall("So far"), "Sounded.")
    terminal = lowtide.start("run", "--continue", "Go deeper")
    assert stall.reached.wait(30)
    tab.page.goto(serve("--continue"))
    expect(tab("#status")).to_have_text(tab.say("working-elsewhere"))
    expect(tab("#obstacle")).to_have_text(tab.say("held-elsewhere"))
    tab.type("and the bar")
    expect(tab("#composer .problem")).to_contain_text(tab.either("another lowtide", "另一个"))
    saved(tab)

    for process in (terminal, serve.process):
        process.kill()
        process.wait()
    tab.page.goto(serve("--continue"))
    expect(tab.box).to_have_value("and the bar")
    expect(tab("#pins summary")).to_contain_text("Always use metres")
    expect(tab("#status")).to_contain_text(tab.say("cause-crashed"))
    expect(tab("#obstacle")).to_be_empty()
    tab.button("go-on").click()
    tab.idle("Sounded.")
    expect(tab(".ending")).to_contain_text(tab.say("cause-crashed"))

    sounding = tab.page.url
    tab.type("/new add a login page")
    expect(tab(".user > p")).to_have_text(["add a login page"])
    expect(tab.box).to_have_value("")
    assert [user.text for user in lowtide.events(User)] == ["add a login page"]

    login = tab.page.url
    tab.page.goto(sounding)
    tab.send("/pins")  # so the server holds both
    tab.type(f"/resume {login.rpartition('/')[2]}")
    expect(tab.page).to_have_url(login, timeout=10_000)


def test_search_that_runs_out_of_time_goes_on_from_there(lowtide, monkeypatch):
    monkeypatch.setattr(search, "_PATIENCE", 0)
    for number in range(4):
        session = lowtide.sessions.create()
        session.append(User(f"Task {number}", 1))
        session.append(User("the neap tide" if number % 2 else "other words", 1))
        session.close()
    pieces = [search.find(lowtide.sessions, search.SessionQuery("neap"))]
    while pieces[-1].rest:
        pieces.append(search.find(lowtide.sessions, pieces[-1].rest))
    assert len(pieces) == 4
    assert {m.listing.title for piece in pieces for m in piece.matches} == {"Task 1", "Task 3"}
