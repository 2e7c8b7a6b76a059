"""The UI as a user meets it, in Chromium."""

import json
import re
import stat

import pytest
from playwright.sync_api import expect
from scripted import Hold, Say, call
from work import prose, reads

from lowtide.core.events import Checkpoint


def begin(page, url, prompt):
    page.goto(url)
    page.get_by_label("Prompt").fill(prompt)
    page.keyboard.press("Enter")
    page.wait_for_url("**/chat/*")


def say(page, text):
    page.wait_for_load_state()
    page.get_by_label("Prompt").fill(text)
    page.get_by_label("Prompt").press("Enter")
    expect(page.get_by_label("Prompt")).to_have_value("")


def idle(page, text):
    expect(page.locator("#transcript")).to_contain_text(text)
    expect(page.locator("#stop")).to_be_hidden()


def test_approval_survives_reload_and_two_tabs_stay_in_step(lowtide, server, serve, page):
    write = call("write", file_path="note.txt", content="slack water\n")
    server.script(Say(calls=[write], reasoning="It wants a note."), "**Written.**")
    begin(page, serve("--permission-mode", "read-only"), "Write a note")
    expect(page.locator(".ask")).to_contain_text("note.txt")
    page.get_by_label("Prompt").fill("half a thought")
    page.reload()
    expect(page.get_by_label("Prompt")).to_have_value("half a thought")
    other = page.context.new_page()
    other.goto(page.url)
    assert not (lowtide.workspace / "note.txt").exists()
    other.get_by_role("button", name="Allow once").click()
    for tab in (page, other):
        expect(tab.locator("#transcript strong")).to_have_text("Written.")
        expect(tab.locator(".diff .added")).to_have_text("+slack water")
        expect(tab.locator(".reasoning")).to_contain_text("It wants a note.")
        expect(tab.locator(".ask")).to_have_count(0)
        expect(tab.locator(".user")).to_have_count(1)
    assert (lowtide.workspace / "note.txt").read_text() == "slack water\n"

    first = page.url
    say(other, "/fork")
    for tab in (page, other):
        expect(tab.locator(".command")).to_contain_text("Forked")
    assert page.url == other.url != first


def test_spilled_and_pruned_results_open_to_their_originals(lowtide, server, serve, page):
    pruner = {"thresholdChars": 2000, "headChars": 200, "tailChars": 100}
    lowtide.configure({"tool-result-pruner": pruner})
    (lowtide.workspace / "big.txt").write_text(text := prose("big", 9_000))
    server.script(Say(calls=[call("bash", command="cat big.txt")]), "Done.")
    begin(page, serve("--permission-mode", "full-access"), "Show it")
    idle(page, "Done.")
    page.get_by_text(re.compile("^spilled")).click()
    expect(page.locator(".arguments")).to_contain_text("cat big.txt")
    pages = page.locator(".original")
    while (more := page.get_by_role("button", name="Next page")).count():
        loaded = pages.count()
        more.click()
        expect(pages).to_have_count(loaded + 1)
    assert pages.count() > 1
    assert "".join(pages.all_text_contents()).strip() == text.strip()

    server.script(*reads(lowtide, 14, 1800), "All read.")
    say(page, "Read on")
    idle(page, "All read.")
    pruned = page.locator(".call.cut").last
    pruned.get_by_text("pruned", exact=True).click()
    expect(pruned.locator(".original")).to_contain_text("line 40 ")


def test_compact_waits_for_idle_and_its_checkpoint_is_edited_and_undone(
    lowtide, server, serve, page
):
    server.script(*reads(lowtide, 9, 1500), hold := Hold("All read."))
    begin(page, serve(), "Read them")
    assert hold.reached.wait(30)
    page.get_by_label("Prompt").fill("/compact")
    page.keyboard.press("Enter")
    expect(page.locator("#composer .problem")).to_contain_text("needs an idle agent")
    expect(page.get_by_label("Prompt")).to_have_value("/compact")
    hold.release()
    idle(page, "All read.")
    assert not lowtide.events(Checkpoint)

    page.get_by_label("Prompt").fill("/comp")
    expect(page.get_by_role("option", name="/compact")).to_be_visible()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    idle(page, "Compacted: ")
    expect(page.locator("#gauge .legend")).to_contain_text("checkpoint")
    page.locator(".call.folded").first.click()
    expect(page.locator(".call .original")).to_contain_text("line 1 the tide")

    page.locator(".checkpoint summary").click()
    page.get_by_label("The summary").fill("Mind the spring tide.")
    page.get_by_role("button", name="Replace the summary").click()
    idle(page, "Edited the checkpoint")
    assert lowtide.events(Checkpoint)[-1].summary == "Mind the spring tide."
    for nth in (1, 0):
        page.locator(".checkpoint summary").nth(nth).click()
        page.get_by_role("button", name="Undo this checkpoint").click()
        expect(page.get_by_text("The checkpoint was undone.")).to_have_count(2 - nth)
        expect(page.locator(".checkpoint.undone")).to_have_count(2 - nth)
        expect(page.locator(".checkpoint.in-force")).to_have_count(nth)
    expect(page.locator(".folded")).to_have_count(0)


def test_setting_is_checked_saved_with_comments_and_keys_and_taken_up(lowtide, server, serve, page):
    file, key = lowtide.home / "config.yml", "opensesame-0123456789"
    file.write_text(
        before := f"# 我的设置\nmodels: [{json.dumps(server.model())}]\nplugins:\n"
        "  - id: tool-web-search\n    config:\n      provider: tavily  # paid for\n"
        f"      apiKey: {key}\n"
    )
    begin(page, serve(), "Hello")
    idle(page, "Done.")
    chat = page.url
    page.get_by_role("link", name="Plugins").click()
    row = page.locator("#compaction-basic")
    row.locator("summary").click()
    row.get_by_label("retainTokens").fill("900000")
    row.get_by_role("button", name="Save").click()
    expect(row.locator(".notice")).to_contain_text("must be below the trigger")
    assert file.read_text() == before

    row.get_by_label("retainTokens").fill("")
    row.get_by_label("thresholdRatio").fill("0.5")
    search, glob = page.locator("#tool-web-search"), page.locator("#tool-glob")
    search.locator("summary").click()
    search.get_by_label("maxResults").fill("3")
    glob.get_by_role("switch").uncheck()
    for form in (row, search, glob):
        form.get_by_role("button", name="Save").click()
        expect(form.locator(".saved")).to_be_visible()
    assert key not in page.content()
    for kept in ("# 我的设置", "# paid for", f"apiKey: {key}", "maxResults: 3", "disabled: true"):
        assert kept in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    page.goto(chat)
    say(page, "/context")
    expect(page.locator(".command")).to_contain_text("trigger 16,384")


def test_hostile_text_stays_text_and_loads_nothing(lowtide, server, serve, page):
    bait = f"{server.url}/pixel.png"
    markup = f'<img src="{bait}" onerror="document.title=1"><script>document.title=1</script>'
    reply = (
        f"{markup}\n\n![leak]({bait}) [run](javascript:alert(1)) [near](plugins)\n\n"
        f'```"><img src={bait}>\n{markup}\n```\n\n| a |\n|--:|\n| 1 |'
    )
    write = call("write", file_path="<img src=x>\u202etxt.sh", content=markup)
    server.script(Say(reply, [write, call("<img src=x>")], markup), "Finished.")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    begin(page, url := serve("--permission-mode", "read-only"), markup)
    expect(page.locator(".ask pre").first).to_contain_text("<img src=x>\\u202etxt.sh")
    page.get_by_role("button", name="Allow once").click()
    idle(page, "Finished.")
    page.locator(".call summary").first.click()
    expect(page.locator(".arguments")).to_contain_text(markup)
    expect(page.locator(".prose").first).to_contain_text(markup)
    assert [link.get_attribute("href") for link in page.locator(".prose a[href]").all()] == [bait]
    injected = page.locator("body script, img:not(.brand img)")
    expect(injected).to_have_count(0)
    page.get_by_role("link", name="Stats").click()
    page.locator("#steps th button").last.click()
    expect(page.get_by_role("dialog")).to_contain_text(markup)
    expect(injected).to_have_count(0)
    page.goto(url)
    expect(page.locator(".listing")).to_contain_text("<img src=")
    expect(injected).to_have_count(0)
    assert all(address.startswith(url.partition("?")[0]) for address in requested)


@pytest.mark.usefixtures("thorough")
def test_sessions_are_paged_searched_forked_and_deleted(lowtide, server, serve, page):
    steps = [Say(f"Mark {n}.", [call("glob", pattern=f"{n}*")]) for n in range(155)]
    server.script(*steps, "The neap is on Tuesday.")
    lowtide.run("Walk the shore")
    lowtide.run("Something else")
    page.goto(serve())
    page.get_by_role("searchbox").fill("neap")
    page.keyboard.press("Enter")
    expect(page.locator(".match")).to_contain_text("on Tuesday")
    expect(page.locator(".match mark")).to_have_text("neap")
    expect(page.locator(".listing li")).to_have_count(1)
    page.get_by_role("button", name="Fork").click()
    idle(page, "on Tuesday")
    page.wait_for_load_state()  # the script begins by scrolling to the end
    while (start := page.locator(".leaf").first.get_attribute("data-start")) != "0":
        page.evaluate("scroller.scrollTop = 0")
        expect(page.locator(".leaf").first).not_to_have_attribute("data-start", start)
    marks = [text.strip() for text in page.locator(".prose").all_text_contents()]
    assert marks[:-1] == [step.text for step in steps]
    page.get_by_role("link", name="Stats").click()
    page.get_by_role("button", name="Earlier").click()
    expect(page.locator("#steps th button")).to_have_text(list("123456"))
    assert len(list(lowtide.sessions.listings())) == 3
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".listing li")).to_have_count(2)

    page.get_by_role("button", name="中文").click()
    page.get_by_label("切换明暗主题").click()
    page.set_viewport_size({"width": 360, "height": 700})
    for link in ("插件", "会话", "统计", "对话"):
        page.get_by_role("link", name=link, exact=True).last.click()
        page.wait_for_load_state()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        boxes = "[...document.querySelectorAll('html, main, #stats, #scroller')]"
        assert page.evaluate(f"{boxes}.every((box) => box.scrollWidth <= box.clientWidth)"), link
