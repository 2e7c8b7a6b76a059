"""Editing a settings file, hiding its keys, paging a log, and the two languages."""

import json
from string import Formatter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.config import document, edit
from lowtide.config.rows import Row, RowType
from lowtide.config.settings import Settings
from lowtide.core.errors import UsageError
from lowtide.core.events import Call, Reply, Result
from lowtide.plugins import Section
from lowtide.web import forms, markup, phrasebook, transcript

COMMENTED = """\
# 顶部
plugins:
  - name: "@deepseek-ai/dsh-compaction-basic"
    config:
      thresholdRatio: 0.7  # tried 0.8
      retainTokens: 9000
      # about the prompt
      summaryPrompt: |
        # Goal
        Be brief.
  # about spills
  - id: spill-policy
"""


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_comments_outlive_the_keys_that_they_follow(tmp_path, dress):
    (path := tmp_path / "config.yml").write_bytes(dress(COMMENTED).encode())
    data, text = edit.with_row(path, "compaction-basic", {"thresholdRatio": 0.6})
    assert data["plugins"][0]["config"] == {"thresholdRatio": 0.6}
    assert len(data["plugins"]) == 2
    for comment in ("# 顶部", "# tried 0.8", "# about the prompt", "# about spills"):
        assert text.count(comment) == 1
    assert "Goal" not in text
    assert text.count("\r\n") == (0 if dress is str else text.count("\n"))
    assert "# about spills" in edit.without_row(path, "compaction-basic")[1]


@pytest.mark.parametrize(
    "content",
    [
        "",
        "# only a comment\n",
        "[]  # none yet\n",
        "plugins: []\n",
        "plugins:\n",
        '{"plugins": [{"id": "skills", "config": null}]}',
        "models:\n- id: m\n  config: {headers: {version: 2023-06-01}}\n",
        "mcpServers:\n  git: {command: x}\n",
    ],
)
@pytest.mark.parametrize("row", ["skills", "mcp"])
def test_text_to_save_is_the_data_that_was_checked(tmp_path, content, row):
    (path := tmp_path / "config.yml").write_text(content)
    data, text = edit.with_row(path, row, disabled=True)
    path.write_text(text)
    saved = document.read(path)
    assert saved == document.parse(data, "data")
    assert [entry.disabled for entry in saved.plugins if entry.id == row] == [True]
    assert ("#" in text, "git" in text) == ("#" in content, "git" in content)
    assert row != "mcp" or saved.mcp_servers is None


def test_changing_an_anchored_row_leaves_its_alias_alone(tmp_path):
    (path := tmp_path / "c.yml").write_text("- {id: a, config: &c {n: 1}}\n- {id: b, config: *c}\n")
    for changed, expected in (("a", [2, 1]), ("b", [1, 2])):
        assert [row["config"]["n"] for row in edit.with_row(path, changed, {"n": 2})[0]] == expected


class Servers(Section):
    servers: dict[str, dict] = {}


def test_nested_keys_are_hidden_and_follow_their_masks(tmp_path):
    server = {"args": ["--api-key", "first-secret-1"], "env": {"GIT_TOKEN": "second-secret-2"}}
    settings = Settings(home=tmp_path, environment={})
    settings.rows["x"] = Row(
        "x", RowType(Servers, ""), Servers(), written={"servers": {"a": server}}
    )
    (field,) = forms.form(settings, "x").fields
    assert "secret" not in field.text

    def submit(text):
        return forms.changes(settings, forms.Submitted({"x/servers": text}))["x"].config

    moved = json.loads(field.text)["a"]
    moved["args"].insert(0, "serve")
    expected = server | {"args": ["serve", *server["args"]]}
    assert submit(json.dumps({"b": moved})) == {"servers": {"b": expected}}
    with pytest.raises(UsageError, match="hidden value"):
        submit(field.text.replace("***1", "***1x"))


@given(st.lists(st.sampled_from([0, 1, 63, 64, 500]), max_size=25), st.booleans())
def test_pages_in_either_direction_hold_each_event_once(tmp_path_factory, sizes, torn):
    events = []
    for number, size in enumerate(sizes):
        events.append(Reply(calls=[Call("c", f"tool{number}", "{}")]))
        events += [Result("c", f"tool{number}", "潮" * size, 1)] * (number % 3)
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    path.write_bytes(b"".join(msgspec.json.encode(e) + b"\n" for e in events) + b'{"ty' * 40 * torn)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transcript, "_BLOCK", 64)
        patch.setattr(transcript, "_PAGE", 4)
        backwards, forwards, start = [], [], 0
        end = last = transcript.end_of(path)
        while end:
            end, rows = transcript.page_before(path, end, [])
            backwards[:0] = rows
        while start < last:
            start, rows = transcript.page_after(path, start, [])
            forwards += rows
    for rows in (backwards, forwards):
        assert [row.event for row in rows] == events
        assert all(r.call.name == r.event.tool for r in rows if isinstance(r.event, Result))


def test_both_languages_use_the_same_figures():
    for key, pair in phrasebook.entries().items():
        english, chinese = ({part[1:3] for part in Formatter().parse(t) if part[1]} for t in pair)
        assert english == chinese, key


@pytest.mark.parametrize(
    ("written", "drawn"),
    [
        ("测试**全部通过。**请查看", "测试<strong>全部通过。</strong>请查看"),
        ("他说**“好”**了，见*（注）*一", "他说<strong>“好”</strong>了，见<em>（注）</em>一"),
        ("运行**`pytest`**即可", "运行<strong><code>pytest</code></strong>即可"),
        ("**注意：**API 已变", "<strong>注意：</strong>API 已变"),
        ("长 * 宽 * 高，变量_甲_乙", "长 * 宽 * 高，变量_甲_乙"),
        ("先~~删除。~~再说", "先<s>删除。</s>再说"),
        ("a**b.**c", "a**b.**c"),
    ],
)
def test_emphasis_works_beside_chinese_punctuation(written, drawn):
    assert markup.markdown(written) == f"<p>{drawn}</p>\n"


def test_code_is_coloured_and_stays_text():
    code = 'def tide(): return "<img src=x>"'
    drawn = markup.markdown(f"```python\n{code}\n```\n\n```<b>\n<i>\n```")
    assert '<span class="k">def</span>' in drawn
    assert drawn.striptags() == f"{code} <i>"
    assert not any(tag in drawn for tag in ("<img", "<b>", "<i>"))
