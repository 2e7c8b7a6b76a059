"""The first run, the models page and the plugins page."""

import json
import re
import stat

import pytest
from playwright.sync_api import expect
from scripted import Server

KEY = "sk-first-run-0123456789"


@pytest.mark.usefixtures("thorough")
def test_first_run_tries_a_model_and_the_models_page_edits_it(lowtide, serve, tab):
    (file := lowtide.home / "config.yml").write_text("# 我的设置\n")
    with Server(key=KEY) as server:
        tab.page.goto(serve())
        expect(tab.box).to_be_hidden()
        tab("#key").fill("meant-for-another-host")
        tab("#host").select_option("")
        expect(tab("#key")).to_have_value("")
        tab("#base_url").fill(f"{server.url}/v1")
        tab("#key").fill("wrong-key-0123456789")
        tab("#name").fill("scripted")
        tab.button("try-model").click()
        expect(tab("#setup .problem")).to_contain_text(tab.either("refused the key", "拒绝了密钥"))
        assert "models" not in file.read_text()
        tab("#key").fill(KEY)
        tab("#name").fill("")
        tab.button("list-names").click()
        expect(tab("#name")).to_have_value("scripted")
        server.advertise = False
        tab.button("try-model").click()
        tab("#window").fill("32768")
        tab.button("try-model").click()
        expect(tab.box).to_be_visible()
        tab.type("Hello")
        tab.idle("Done.")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    tab.page.get_by_role("link", name=tab.say("models")).click()
    form = tab("#model-scripted")
    form.locator("summary").click()
    form.get_by_label("prices.input", exact=True).fill("0.5")
    tab.button("save", form).click()
    expect(form.locator(".field .problem")).to_contain_text(tab.either("is missing", "还缺少"))
    form.get_by_label("prices.output", exact=True).fill("2")
    tab.button("save", form).click()
    expect(form.locator(".facts")).to_contain_text(tab.say("prices-of", input=0.5, output=2))
    assert KEY not in tab.page.content()
    assert KEY in file.read_text() and "# 我的设置" in file.read_text()
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.button("remove").click()
    expect(form).to_have_count(0)
    assert KEY not in file.read_text()


@pytest.mark.usefixtures("thorough")
def test_what_a_start_would_refuse_is_said_at_its_field(lowtide, server, serve, tab):
    (lowtide.workspace / "pyproject.toml").write_text(
        '[project]\nname = "odd"\nversion = "1"\n'
        '[project.entry-points."lowtide.plugins"]\nodd = "odd"\n'
    )
    (lowtide.workspace / "odd.py").write_text(
        "from lowtide.plugins import Section\n"
        "class Settings(Section): depth: int = 1\ndef setup(host, settings): pass\n"
    )
    token = "Zk3x9QpL27vB8mN4tR6wY1cH"
    mcp = {"mcpServers": {"tides": {"url": f"{server.url}/mcp/{token}/sse"}}}
    (file := lowtide.home / "config.yml").write_text(
        f"models: [{json.dumps(server.model())}]\nplugins:\n"
        "  - id: compaction-micro\n    config:\n      retainRecent: 2  # tried 3\n"
        f"  - {json.dumps({'id': 'mcp', 'config': mcp})}\n"
    )
    lowtide("plugin", "add", "link:.")
    before = file.read_text()
    tab.page.goto(serve())
    tab.page.get_by_role("link", name=tab.say("plugins")).click()
    tab.page.wait_for_load_state()
    assert token not in tab.page.content()
    tab.page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    for name, text, english, chinese in [
        ("spill-policy/maxInlineTokens", "8,000", "whole number", "整数"),
        ("spill-local/root", "~nosuchuser/x", "nosuchuser", "主目录"),
        ("spill-local/root", str(file), "is not a folder", "不是目录"),
        ("compaction-basic/summarizer", "modle", "Did you mean `model`", "想写“model”"),
        ("compaction-micro/clearableTools", "read, grep", "read-only tool", "只读工具"),
        ("permissions/writable", "build", "whole path", "不可用"),
        ("permissions/passEnv", "A_KEY, B_KEY", "one name", "不可用"),
    ]:
        control = tab(f'[name="{name}"]')
        control.fill(text)
        tab.button("save", tab("form", has=control)).click()
        expect(tab(f'[name="{name}"] + .problem')).to_contain_text(tab.either(english, chinese))
        tab.button("discard", tab("form", has=control)).click()
    assert file.read_text() == before

    tab('[name="compaction-micro/retainRecent"]').fill("")
    tab("#odd [role=switch]").uncheck()
    for row in ("#compaction-micro", "#odd"):
        tab.button("save", tab(row)).click()
        expect(tab(f"{row} .saved")).to_be_visible()
    expect(tab("#odd")).not_to_contain_text(re.compile("null|undefined"))
    assert "# tried 3" in file.read_text() and "retainRecent" not in file.read_text()
    tab("#odd [role=switch]").check()
    tab.button("save", tab("#odd")).click()
    expect(tab('[name="odd/depth"]')).to_have_count(1)
