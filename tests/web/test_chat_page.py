"""A turn as the chat page shows it, and what a user can do meanwhile."""

import io
import json
import re

from PIL import Image
from playwright.sync_api import expect
from scripted import Hold, Say, Stall, call
from work import reads

from lowtide.core.events import User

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
    expect(tab("#recent [aria-current]")).to_contain_text(tab.say("waiting"))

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

    tab.send("!echo started; sleep 60")
    expect(tab("#draft .output")).to_have_text("started")
    tab.box.press("Escape")
    expect(tab("#stop")).to_be_hidden()

    tab.page.route("**/say", lambda route: route.abort())
    tab("#mode").select_option("read-only")
    expect(tab("#toast")).to_have_text(tab.say("offline"))
    expect(tab("#mode")).to_have_value("workspace-write")
