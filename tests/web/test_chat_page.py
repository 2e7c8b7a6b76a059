"""A turn as the chat page shows it, and what a user can do meanwhile."""

import io
import json
import re

import pytest
from PIL import Image
from playwright.sync_api import expect
from scripted import Fail, Hold, Say, Stall, StreamError, call
from work import reads

from lowtide.core.events import Checkpoint, User

NOTIFICATIONS = """
window.notified = [];
window.Notification = class {
    static permission = "granted";
    constructor(text) { notified.push(text); }
};
Document.prototype.hasFocus = () => false;
"""
GIVE_IMAGE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "shot.png", { type: "image/png" }));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    document.querySelector("#composer textarea")
        .dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def test_approval_calls_the_user_shows_the_diff_and_takes_a_reason(lowtide, server, serve, tab):
    long = call("write", file_path="long.txt", content="".join(f"mark {n}\n" for n in range(500)))
    todos = [{"content": "Sound it", "status": "completed"}, {"content": "Chart it"}]
    write = call("write", file_path="note.txt", content="slack water\n")
    hold = Hold(Say(calls=[write]))
    server.script(hold, Say(calls=[long, call("todo_write", todos=todos)]), "Charted.")
    tab.page.add_init_script(NOTIFICATIONS)
    tab.begin(serve("--permission-mode", "read-only"), "Write a note")
    expect(tab("#recent .sign.working")).to_be_visible()
    hold.release()
    expect(tab(".ask .diff .added")).to_have_text("+slack water")
    expect(tab(".ask")).to_contain_text(tab.either("the mode is read-only", "当前是只读模式"))
    expect(tab.page).to_have_title(re.compile(tab.say("needs-you")))
    expect(tab("#recent [aria-current]")).to_contain_text(tab.say("awaits-you"))

    tab(".ask [name=reason]").press_sequentially("you don't need that\n")
    expect(tab(".call").first).to_contain_text(tab.say("call-declined"))
    expect(tab(".ask")).to_contain_text("+mark 499")
    assert not (lowtide.workspace / "note.txt").exists()
    assert "you don't need that" in server.steps[-1].messages[-1].text
    tab.page.wait_for_function("() => notified.length")
    tab.button("answer-once").click()
    tab.idle("Charted.")
    expect(tab.page).not_to_have_title(re.compile(tab.say("needs-you")))
    expect(tab(".todos li")).to_have_text(["Sound it", "Chart it"])
    assert "status" not in tab.transcript.inner_text()
    expect(tab.transcript).not_to_contain_text("mark 499")
    tab.button("diff-whole", n=500).click()
    expect(tab(".change .added")).to_have_count(500)


@pytest.mark.usefixtures("thorough")
def test_prompts_steer_or_queue_and_each_is_taken_back_alone(lowtide, server, serve, tab):
    server.script(hold := Hold(reads(lowtide, 1)[0]), Stall("The water is"), "Second answer.")
    tab.begin(serve(), "First")
    assert hold.reached.wait(30)
    tab.send("Call it TimeDelta")
    for text in ("Never mind", "Nor this", "Second"):
        tab.send(text, "Alt+Enter")
    tab.button("discard", tab("#queue li", has_text="Nor this")).click()
    tab.button("withdraw", tab("#queue li", has_text="Never mind")).click()
    expect(tab.box).to_have_value("Never mind")
    expect(tab("#queue .badge")).to_have_text([tab.say("steering"), tab.say("queued")])
    hold.release()
    expect(tab("#draft")).to_contain_text("The water is")
    assert "Call it TimeDelta" in server.steps[1].messages[-1].text

    tab.page.reload()
    expect(tab("#status time").first).to_have_text(re.compile(r"0:\d\d"))
    tab.page.evaluate("window.stop()")  # drops the stream
    tab("#scroller").press("Escape")
    tab.idle("Second answer.")
    expect(tab.transcript).to_contain_text(re.compile(rf"water is\s+{tab.say('interrupted')}"))
    assert [user.text for user in lowtide.events(User)] == ["First", "Call it TimeDelta", "Second"]
    expect(tab.box).to_have_value("Never mind")


@pytest.mark.usefixtures("thorough")
def test_images_paths_shell_lines_and_menus(lowtide, server, serve, tab):
    lowtide.configure(models=[server.model(), server.model(id="seeing", images=True)])
    (lowtide.workspace / "docs").mkdir()
    (lowtide.workspace / "docs/tide table.md").write_text("High at noon.\n")
    Image.new("RGB", (40, 30), "teal").save(png := io.BytesIO(), "PNG")
    tab.begin(serve(), "!echo low $((6 * 7))")
    tab.idle("low 42")

    for kind in ("paste", "drop"):
        tab.page.evaluate(GIVE_IMAGE, [kind, list(png.getvalue())])
    file = {"name": "a.png", "mimeType": "image/png", "buffer": png.getvalue()}
    tab("[type=file]").set_input_files(file)
    tab.button("remove-image").first.click()
    expect(tab("#attached")).not_to_have_attribute("aria-busy", "true")
    tab.page.reload()
    expect(tab("#attached li")).to_have_count(2)
    tab.box.fill("看看@tid")
    expect(tab("#palette li")).to_have_text(['"docs/tide table.md"'])
    tab.box.press("Enter")
    tab.box.press("Enter")
    expect(tab("#composer .problem")).to_contain_text(tab.either("takes no images", "不接受图片"))
    expect(tab.box).to_have_value('看看@"docs/tide table.md" ')

    tab("#model").select_option("seeing")
    expect(tab("#model")).to_have_value("seeing")
    tab.box.press("Enter")
    tab.idle("Done.")
    assert json.dumps(server.steps[-1].body).count("data:image/png") == 2
    assert "low 42" in json.dumps(server.steps[-1].body)
    expect(tab("#attached li")).to_have_count(0)
    expect(tab(".user img").last).to_have_js_property("naturalWidth", 40)

    tab.page.reload(wait_until="load")
    tab.box.press("ArrowUp")
    expect(tab.box).to_have_value('看看@"docs/tide table.md" ')
    tab("[type=file]").set_input_files(file)
    tab.send("/pins")
    tab.send("!echo started; sleep 60")
    expect(tab("#attached li")).to_have_count(1)
    tab.button("remove-image").click()  # neither had a use for it
    expect(tab("#draft .output")).to_have_text("started")
    tab.box.press("Escape")
    expect(tab("#stop")).to_be_hidden()

    tab.page.route("**/say", lambda route: route.abort())
    tab("#mode").select_option("read-only")
    expect(tab("#toast")).to_have_text(tab.say("offline"))
    expect(tab("#mode")).to_have_value("workspace-write")


@pytest.mark.usefixtures("thorough")
def test_plan_is_edited_and_accepted_and_a_goal_and_a_subagent_show(lowtide, server, serve, tab):
    write = call("write", file_path="datum.txt", content="LAT\n")
    server.script("<plan>\n1. Move the **datum**\n</plan>")
    tab.begin(serve("--permission-mode", "full-access"), "/plan Move the datum")
    expect(tab("#transcript .prose")).to_have_text("Move the datum")
    expect(tab("#mode")).to_have_value("plan")
    expect(tab(".question h2")).to_have_text(
        tab.either("Start on this plan?", "按这个计划开始吗？")
    )
    tab(".question [value=edit]").click()
    tab(".question textarea").fill("1. Move the datum\n2. Keep the old API")
    tab.button("use-text").click()
    delegate = Say(calls=[call("subagent", prompt="Write the datum")])
    server.script(delegate, Say(calls=[write]), hold := Hold("It is written."), "Moved.")
    tab(".question [value=accept]").click()
    expect(tab(".delegated .added")).to_have_text("+LAT")
    expect(tab("#draft .subagent")).to_contain_text(tab.say("subagent-steps", n=1))
    hold.release()
    tab.idle("Moved.")
    expect(tab("#plan .prose li")).to_have_text(["Move the datum", "Keep the old API"])
    expect(tab("#mode")).to_have_value("full-access")

    tab.send("/goal --until false --max-steps 1 Pass the checks")
    expect(tab("#goal summary")).to_contain_text(tab.say("goal-paused"))
    expect(tab(".ending")).to_contain_text(tab.either("not met after 1 steps", "已达到步数上限"))
    tab("#goal summary").click()
    tab.button("goal-clear").click()
    expect(tab("#goal")).to_have_count(0)

    tab.send("/recall Moved")
    tab.button("recall-send").click()
    expect(tab(".command")).to_have_count(2)
    tab("#effort").select_option("high")
    expect(tab("#effort")).to_have_value("high")
    tab.send("Go on")
    expect(tab("#transcript > * > .user")).to_have_count(4)
    tab.idle("Done.")
    assert server.steps[-1].body["reasoning_effort"] == "high"
    assert "reply: Moved." in json.dumps(server.steps[-1].body)

    tab(".call[data-seq] summary").click()
    tab.page.get_by_role("link", name=tab.say("subagent-session")).click()
    expect(tab.transcript).to_contain_text("It is written.")
    expect(tab.box).to_be_hidden()


def test_each_dialect_retries_fails_and_thinks_after_a_fold(lowtide, server, serve, tab):
    dialects = ("openai-compatible", "anthropic", "openai-responses")
    config = {"maxRetries": 3, "reasoningEffort": "high"}
    lowtide.configure(models=[server.model(each, id=each, **config) for each in dialects])
    url = serve()
    tab.page.clock.install()
    for dialect in dialects:
        throttled = Fail(429, "Slow down", {"retry-after": "0"})
        work = reads(lowtide, 6, 1500, reasoning="Before the fold.")
        server.script(throttled, StreamError(), *work, Fail(401, "Wrong key"), "All read.")
        tab.page.goto(url)
        tab("#model").select_option(dialect)
        tab.type("Read them")
        expect(tab(".ending")).to_contain_text(tab.either("refused the key", "拒绝了密钥"))
        expect(tab(".ending")).to_contain_text("Wrong key")
        expect(tab.transcript).to_contain_text(tab.either("is rate limited", "限流"))
        expect(tab.transcript).not_to_contain_text("The start of")
        tab.button("retry", tab(".ending")).click()
        tab.idle("All read.")

        tab.send("/compact")
        expect(tab(".checkpoint.in-force")).to_contain_text(tab.either("Compacted", "手动压缩"))
        expect(tab("#stop")).to_be_hidden()
        after = reads(lowtide, 1, 10, reasoning="After the fold.")
        server.script(*after, stall := Stall("Half a"), Say("Whole.", reasoning="Once more."))
        tab.send("Go on")
        expect(tab("#draft")).to_contain_text("Half a")
        tab.page.clock.fast_forward(30_000)
        tab.button("retry", tab(".silence")).click()
        tab.idle("Whole.")
        assert stall.closed.wait(30)
        expect(tab(".reasoning:not(.folded) > p").last).to_have_text("Once more.")
        assert "After the fold." in [message.reasoning for message in server.steps[-1].messages]
        assert lowtide.events(Checkpoint)[-1].method != "ledger"
    assert not server.violations
    assert {seen.provider for seen in server.summaries} == set(dialects)


@pytest.mark.usefixtures("thorough")
def test_host_and_port_are_asked_for_and_a_job_is_stopped(lowtide, server, serve, tab, sandbox):
    fetch = call("web_fetch", url="http://tides.test/")
    job = call("bash", command="sleep 60", run_in_background=True, port=18765)
    waiting = call("bash", command="echo ebbing; sleep 60")
    server.script(Say(calls=[fetch]), Say(calls=[job]), Say(calls=[waiting]))
    tab.begin(serve(env={"HTTP_PROXY": server.url, "NO_PROXY": "127.0.0.1"}), "Serve it")
    for cause, subject in {"host": "tides.test", "port": 18765}.items():
        expect(tab(".ask h2")).to_have_text(tab.say(f"ask-{cause}", subject=subject))
        expect(tab(".ask > p")).to_contain_text(tab.either("this project", "本项目"))
        expect(tab.button("answer-always")).to_be_visible()
        tab.button("answer-deny").click()
    expect(tab("#draft .output")).to_have_text("ebbing")
    tab("#jobs summary").click()
    tab.button("stop", tab("#jobs")).click()
    expect(tab("#jobs")).to_have_count(0)
    tab("#stop").click()
    expect(tab(".call").last).to_contain_text(tab.say("call-stopped"))
    tab(".call summary").last.click()
    expect(tab(".original")).to_contain_text("ebbing")


@pytest.mark.usefixtures("thorough")
def test_a_turns_changes_are_shown_undone_and_redone(lowtide, server, serve, tab):
    (file := lowtide.workspace / "tides.txt").write_text("ebb\n")
    server.script(Say(calls=[call("bash", command="echo flow >> tides.txt; seq 99 > new.txt")]))
    tab.begin(serve("--permission-mode", "full-access"), "Add the flow")
    expect(tab(".changed-files b")).to_have_text(tab.say("files-changed", n=2))
    tab.button("show-changes").click()
    tab.button("diff-whole", n=101).click()
    expect(tab(".change .added").last).to_have_text("+flow")
    assert "@@" not in tab.transcript.inner_text()

    tab.button("undo-turn").click()
    expect(tab(".user.rewound")).to_have_count(1)
    expect(tab(".command").last).to_contain_text(tab.either("Restored 1 file", "恢复了 1 个文件"))
    tab.button("redo").click()
    expect(tab(".user.rewound")).to_have_count(0)
    expect(tab(".command").last).to_contain_text("/redo")
    assert file.read_text() == "ebb\nflow\n"

    tab.send("/rewind")
    tab(".question .choices button").click()
    tab(".question [value=both]").click()
    expect(tab.box).to_have_value("Add the flow")
    assert file.read_text() == "ebb\n"
    tab.send("Another way")
    expect(tab(".user:not(.rewound) > p")).to_have_text(["Another way"])
    expect(tab("#stop")).to_be_hidden()
    tab(".user").last.hover()
    tab.button("rewind-here").last.click()
    expect(tab.box).to_have_value("Another way")
