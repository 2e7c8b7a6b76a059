"""Installing plugins, and each thing that one can add."""

import json
import zipfile
from pathlib import Path
from typing import get_args

import pytest
from scripted import Fail, Say, call
from work import heard, work

from lowtide.context.extension import Fold, Replace
from lowtide.core.errors import ModelError
from lowtide.core.events import Call, Checkpoint, Reply, Result, User
from lowtide.core.live import Notice
from lowtide.plugins import Output, ToolCall
from lowtide.plugins.hooks import Hook

EXAMPLE = Path(__file__).parents[2] / "examples" / "lowtide-syntax"
HELLO = """
from lowtide.plugins import Command
{}
def setup(host, settings):
    async def hello(_):
        return WORD
    host.add_command(Command("hello", "Say hello", hello))
"""


def project(folder, code, name="hello"):
    folder.mkdir(exist_ok=True)
    table = f'[project.entry-points."lowtide.plugins"]\n{name} = "hello_plugin"\n'
    (folder / "pyproject.toml").write_text(table, encoding="utf-8-sig")
    (folder / "hello_plugin.py").write_text(code)
    return f"link:{folder}"


def wheel(folder, name, files, requires=(), entry=""):
    info, path = f"{name}-1.0.dist-info", folder / f"{name}-1.0-py3-none-any.whl"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0"]
    files = files | {
        f"{info}/METADATA": "\n".join(lines + [f"Requires-Dist: {each}" for each in requires]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{info}/entry_points.txt": f"[lowtide.plugins]\n{entry}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def test_the_example_installs_and_catches_a_broken_edit(lowtide, server):
    assert "your rights" in lowtide("plugin", "add", f"link:{EXAMPLE}").stderr
    writes = [("a.py", "def (:"), ("tsconfig.json", "// fine"), ("a.py", "x = 1")]
    server.script(*(Say(calls=[call("write", file_path=p, content=c)]) for p, c in writes))
    lowtide.run("Write.")
    told = ["no longer parses" in result.text for result in lowtide.events(Result)]
    assert told == [True, False, False]
    assert "JSON with comments" in lowtide("config", "schema").stdout
    lowtide("plugin", "remove", "syntax")
    assert "no command /syntax" in lowtide.run("/syntax", status=2).stderr
    assert not [*(lowtide.home / "plugins").iterdir()] and (EXAMPLE / "pyproject.toml").exists()


@pytest.mark.parametrize("form", ["wheel", "requirement"])
def test_a_package_brings_its_dependencies_but_never_lowtide(lowtide, tmp_path, form):
    wheel(tmp_path, "greeting", {"greeting.py": "WORD = '你好'"}, ["lowtide"])
    files = {"hello_plugin.py": HELLO.format("from greeting import WORD"), "click.py": "1 / 0"}
    path = wheel(
        tmp_path, "hello_plugin", files, ["lowtide>=0.1", "greeting"], "hello = hello_plugin"
    )
    offline = {"UV_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    offline |= dict.fromkeys(("UV_FIND_LINKS", "PIP_FIND_LINKS"), str(tmp_path))
    lowtide("plugin", "add", path if form == "wheel" else "hello-plugin>=1", env=offline)
    assert lowtide.run("/hello").stdout == "你好\n"
    assert not [*lowtide.home.glob("plugins/*/packages/lowtide*")]


def test_a_plugin_is_imported_only_by_a_profile_that_names_it(lowtide, tmp_path):
    code = HELLO.format("WORD = 'hi'; open('imported', 'w')")
    lowtide("plugin", "--profile", "work", "add", project(tmp_path / "plugin", code))
    (lowtide.workspace / "imported").unlink()
    lowtide.run("/hello", status=2)
    assert not (lowtide.workspace / "imported").exists()
    lowtide("plugin", "add", "hello")
    assert "stays installed" in lowtide("plugin", "remove", "hello").stdout
    assert lowtide.run("/hello", "--profile", "work").stdout == "hi\n"


def test_a_broken_plugin_is_named_and_can_be_removed(lowtide, tmp_path):
    before = (lowtide.home / "config.yml").read_text()
    refused = lowtide("plugin", "add", project(tmp_path / "plugin", "def (:"), status=1)
    assert "`hello` is broken" in refused.stderr
    assert (lowtide.home / "config.yml").read_text() == before
    lowtide("plugin", "add", project(tmp_path / "plugin", HELLO.format("")))
    project(tmp_path / "plugin", "raise SystemExit(9)")
    done = lowtide.run("Go.")
    assert done.stdout == "Done.\n" and "`hello` is broken" in done.stderr
    assert json.loads(lowtide("plugin", "list", "--json").stdout)[0]["state"].startswith("broken")
    lowtide("plugin", "remove", "hello")
    assert "hello" not in (lowtide.home / "config.yml").read_text()


def test_a_plugin_with_a_required_setting_does_not_spoil_the_settings(lowtide, tmp_path):
    code = HELLO.format(
        "from lowtide.plugins import Section\nclass Settings(Section):\n  port: str"
    )
    assert "`port` is missing" in lowtide("plugin", "add", project(tmp_path / "p", code)).stdout
    lowtide("config", "check")


@pytest.mark.parametrize("source", ["link:nowhere", "./nothing.whl"])
def test_a_missing_source_is_refused(lowtide, source):
    assert str(lowtide.workspace.resolve()) in lowtide("plugin", "add", source, status=2).stderr


PARROT = """
import json
from lowtide.core.events import Call, Reply, Result
from lowtide.plugins import Tool

class Parrot:
    async def complete(self, request, emit):
        if isinstance(last := request.items[-1], Result):
            return Reply(last.text)
        return Reply(calls=[Call("1", "shout", json.dumps({"text": last.text}))])

    async def aclose(self):
        pass

async def shout(given, call):
    return given["text"].upper()

def setup(host, settings):
    host.providers["parrot"] = lambda model: Parrot()
    host.add_tool(Tool("shout", "Shout.", {"type": "object"}, shout))
"""


def test_a_plugin_adds_a_provider_and_a_tool(lowtide, tmp_path):
    lowtide.configure(
        models=[{"id": "p", "provider": "parrot", "config": {"contextWindow": 32768}}]
    )
    lowtide("plugin", "add", project(tmp_path / "plugin", PARROT))
    assert lowtide.run("ahoy").stdout == "AHOY\n"


@pytest.mark.anyio
async def test_a_plugin_adds_a_policy_and_a_summariser_and_hears_every_hook(lowtide, server):
    fired = {}

    def policy(view, budget):
        first = next((item for item in view.items if isinstance(item, Result)), None)
        return Replace({first.seq: "Nothing of note."}) if first and not first.cut else None

    async def summarize(items, focus):
        return f"The plugin folded {len(items)} items, and was asked to mind {focus} most of all."

    def setup(host):
        host.policies.append(policy)
        host.summarizers["mine"] = summarize
        for hook in get_args(Hook):
            host.on(hook, lambda *given, hook=hook: fired.setdefault(hook, given))
        host.on("before_step", lambda: 1 / 0)

    lowtide.configure({"compaction-basic": {"summarizer": "mine"}})
    async with lowtide.agent(plugins=[setup]) as agent:
        await work(agent, lowtide, 8)
        assert "Nothing of note." in server.steps[-1].text
        await agent.submit("/compact tides")
        server.script(Fail(401, "Invalid API key"))
        await agent.submit("More.")
    assert "mind tides" in heard(agent, Checkpoint)[0].summary and not server.summaries
    expected = {
        "start": (),
        "before_turn": (User,),
        "before_step": (),
        "before_tool": (ToolCall,),
        "after_tool": (Call, Output),
        "after_turn": (Reply,),
        "turn_end": (),
        "before_compaction": (Fold,),
        "after_compaction": (Checkpoint,),
        "request_error": (ModelError,),
        "close": (),
    }
    assert [*fired] == [*expected]
    for hook, kinds in expected.items():
        assert all(isinstance(*pair) for pair in zip(fired[hook], kinds, strict=True))
    assert sum("ZeroDivisionError" in notice.text for notice in heard(agent, Notice)) == 1
