"""Every example on the ecosystem's pages, taken from the page and run."""

import re
from pathlib import Path

import pytest
from scripted import Say, call

from lowtide.core.events import Result

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / f"{page}.md").read_text())


@pytest.mark.parametrize("code", examples("api", "python"), ids=lambda code: str(len(code)))
def test_an_api_example_calls_a_tool_and_prints_the_answer(
    lowtide, server, monkeypatch, capsys, code
):
    monkeypatch.chdir(lowtide.workspace)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-examples")
    own = "def low_water" in code
    asked = call("low_water", port="Brest") if own else call("recall", query="?")
    server.script(Say(calls=[asked]), "At twelve past six.")
    exec(code, {"__name__": "__main__"})
    assert "At twelve past six." in capsys.readouterr().out
    assert server.steps[1].messages[-1].text.startswith("06:12" if own else "id=")
    assert not server.violations


def test_the_plugin_example_installs_and_answers(lowtide, server):
    names = {"python": "lowtide_glossary.py", "toml": "pyproject.toml", "yaml": "patch.yml"}
    for language, name in names.items():
        (text,) = examples("plugins", language)
        (lowtide.workspace / name).write_text(text)
    lowtide("plugin", "add", "link:.")
    server.script(Say(calls=[call("define", term="neap")]))
    lowtide.run("What is a neap?", "--patch", "patch.yml")
    assert lowtide.events(Result)[0].text == "A tide with the least range"


@pytest.mark.parametrize("home", ["stats", "fold"], ids=["now", "first-release"])
def test_the_stats_example_prints_a_cost(monkeypatch, tmp_path, capsys, home):
    (code,) = examples("stats", "python")
    monkeypatch.chdir(tmp_path)
    Path("session.jsonl").symlink_to(DOCS.parent / "tests/session/format-1.jsonl")
    exec(code.replace("insight.stats", f"insight.{home}"), {})
    assert float(capsys.readouterr().out.split()[0]) > 0


def test_the_mcp_settings_load_and_keep_their_key_hidden(lowtide):
    (text,) = examples("integrations", "yaml")
    (lowtide.workspace / "patch.yml").write_text(text)
    key = {"TRACKER_TOKEN": "not-for-showing"}
    shown = lowtide("config", "show", "--patch", "patch.yml", env=key).stdout
    assert "mcp-server-git" in shown and "not-for-showing" not in shown
    assert not examples("integrations", "python")
