"""What a start would trip over is refused beforehand, at its field and in words."""

import asyncio
import json

import pytest

from lowtide.agent.checking import check_settings
from lowtide.config.errors import SettingsError
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError

PLUGIN = """\
def setup(host, settings):
    host.summarizers["brief"] = lambda *_: ""
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "a-file").touch()
    (folder := tmp_path / "plugins" / "briefer").mkdir(parents=True)
    record = {"target": "briefer_plugin", "version": "1", "source": "", "linked": str(folder)}
    (folder / "plugin.json").write_text(json.dumps(record))
    (folder / "briefer_plugin.py").write_text(PLUGIN)

    def checked(row, config):
        content = {"plugins": [{"id": "briefer"}, {"id": row, "config": config}]}
        if row == "m":
            content = {"models": [{"id": "m", "config": {"baseURL": "http://127.0.0.1", **config}}]}
        now = Settings(home=tmp_path, environment={"DEEPSEEK_API_KEY": "k"})
        trial = now.with_unsaved(tmp_path / "config.yml", content)
        return asyncio.run(check_settings(trial, tmp_path))

    return checked


@pytest.mark.parametrize(
    ("row", "config", "code", "said"),
    [
        ("spill-local", {"root": "~nosuchuser/x"}, "no-such-home", "`~nosuchuser` is no user's"),
        ("spill-local", {"root": "a-file/x"}, "not-a-folder", "a-file is not a folder"),
        ("skills", {"folders": ["~nosuchuser"]}, "no-such-home", "Write `~/`"),
        ("compaction-basic", {"summarizer": "modle"}, "unknown-name", "Did you mean `model`"),
        ("compaction-micro", {"clearableTools": ["read, grep"]}, "not-read-only", "of its own"),
        ("tool-subagent", {"model": "nobody"}, "no-model", "No model has the id"),
        (
            "spill-policy",
            {"maxInlineTokens": "8,000"},
            "expected",
            "whole number above 0, in plain",
        ),
        ("compaction-basic", {"thresholdRatio": 80}, "expected", "above 0 and at most 1"),
        ("compaction-basic", {"auto": "maybe"}, "expected", "true or false"),
        ("compaction-micro", {"clearableTools": "read"}, "expected", "a list"),
        ("m", {"contextWindow": "128k"}, "expected", "whole number"),
        ("m", {"headers": {"X-Team": "团队"}}, "bad-header", "outside ASCII"),
        ("m", {"apiKey": "sk-a\nb"}, "bad-key", "line break"),
    ],
)
def test_fault_is_named_at_its_field(check, tmp_path, row, config, code, said):
    with pytest.raises(SettingsError, match=said) as caught:
        check(row, config)
    place = caught.value.place
    assert (place.row or place.model, [place.key], caught.value.code) == (row, [*config], code)
    assert place.file == str(tmp_path / "config.yml")


def test_plugins_own_name_passes_and_nothing_is_left(check, tmp_path):
    before = set(tmp_path.iterdir())
    assert check("compaction-basic", {"summarizer": "brief"}) == []
    assert check("spill-local", {"root": "new/folder"}) == []
    assert set(tmp_path.iterdir()) == before


def test_command_and_start_agree(lowtide):
    (lowtide.folder / "a-file").touch()
    lowtide.configure({"spill-local": {"root": str(lowtide.folder / "a-file")}})
    assert "a-file is not a folder" in lowtide("config", "check", status=2).stderr
    assert "a-file is not a folder" in lowtide.run("Hi").stderr


def bomb(first, level):
    levels = (f"l{n}: &l{n} {level.replace('*', f'*l{n - 1}')}" for n in range(1, 12))
    return "\n".join([f"l0: &l0 {first}", *levels])


@pytest.mark.parametrize(
    "text",
    [
        bomb("{a: 1}", "{<<: [*, *, *, *, *, *, *, *]}"),
        bomb("[1]", "[*, *, *, *, *, *, *, *]"),
        bomb("[1]", "[*, *, *, *, *, *, *, *]") + "\n? *l11\n: 1",
        f"mcpServers: {{a: {{command: &long {'x' * 9000}, args: [{'*long,' * 300}]}}}}",
    ],
    ids=["merge", "list", "key", "text"],
)
def test_aliases_that_multiply_are_refused_at_once(tmp_path, text):
    (tmp_path / "config.yml").write_text(text)
    with pytest.raises(UsageError, match="alias that repeats"):
        Settings(home=tmp_path)


def test_ordinary_merge_key_works(tmp_path):
    (tmp_path / "config.yml").write_text(
        "models:\n- {id: a, config: &c {baseURL: 'http://h'}}\n- {id: b, config: {<<: *c}}"
    )
    assert Settings(home=tmp_path).model("b").base_url == "http://h"
