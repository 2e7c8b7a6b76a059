"""An edit of a settings file changes what was asked, and keeps every comment."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.config import document, edit

FILE = """\
models:  # c1
  - id: a  # c2
    config: {baseURL: "http://h/#no"}  # c3
  # c4
  - id: b  # c5
    provider: anthropic  # c6
plugins:
  - id: compaction-micro  # c7
    config:
      retainRecent: 2  # c8
      clearableTools:  # c9
        - read  # c10
        - grep  # c11
      auto: true  # c12
  - id: skills
    config:
      folders: [x, 'y']  # c13
"""
COMMENTS = sorted(re.findall(r"# c\d+", FILE))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (made := tmp_path_factory.mktemp("edit") / "config.yml").write_text(FILE)
    return made


def test_comment_stays_beside_its_line_or_where_the_line_was(path):
    config = {"clearableTools": ["glob", "grep"], "auto": True}
    text = edit.with_row(path, "compaction-micro", config)[1]
    assert "        - grep  # c11\n" in text
    assert "\n      # c8\n" in text
    assert re.search(r"folders: \[x, 'y', z\] +# c13", with_folders(path, "x", "y", "z"))


def test_comments_of_a_gbk_file_can_still_be_read(tmp_path):
    (path := tmp_path / "config.yml").write_bytes(
        "- id: skills  # 这是我的技能目录\n".encode("gbk")
    )
    assert "# 这是我的技能目录" in with_folders(path, "x")


def with_folders(path, *folders):
    return edit.with_row(path, "skills", {"folders": list(folders)})[1]


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "retainRecent": st.integers(0, 9),
            "clearableTools": st.lists(st.sampled_from(["read", "grep", "a #b"]), max_size=3),
            "auto": st.booleans(),
        },
    )
)
def test_any_edit_of_a_row_keeps_each_comment_once(path, config):
    data, text = edit.with_row(path, "compaction-micro", config)
    assert data["plugins"][0]["config"] == config
    assert sorted(re.findall(r"# c\d+", text)) == COMMENTS


def test_models_are_added_replaced_moved_and_removed(path):
    for (data, text), ids in (
        (edit.with_model(path, "c", config={"apiKey": "${K}"}), "abc"),
        (edit.with_model(path, "c", default=True), "cab"),
        (edit.with_model(path, "b", config={"images": True}, default=True), "ba"),
        (edit.without_model(path, "a"), "b"),
    ):
        assert [model["id"] for model in data["models"]] == [*ids]
        assert sorted(re.findall(r"# c\d+", text)) == COMMENTS


@pytest.mark.parametrize("content", [None, "", "# mine\n- id: skills  # too\n", "models: []"])
def test_model_can_be_added_to_any_file(tmp_path, content):
    path = tmp_path / "config.yml"
    if content is not None:
        path.write_text(content)
    path.write_text(text := edit.with_model(path, "ollama/m", default=True)[1])
    saved = document.read(path)
    assert [model.id for model in saved.models] == ["ollama/m"]
    assert text.count("#") == (content or "").count("#") == 2 * len(saved.plugins or ())
