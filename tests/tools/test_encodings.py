"""Text that is not UTF-8, and notebooks."""

import json
import os
import random

import pytest

from lowtide.tools.document import TextFile, replacements

CODE = "import os\n" * 300
SAMPLES = [
    ("gbk", "# 计算成人票价\n", "票价", "价格"),
    ("big5", "# 票價說明：成人一百元\n", "票價", "價格"),
    ("cp932", "# 料金を計算する\n", "料金", "運賃"),
    ("cp1252", "# café crème\n", "crème", "très"),
    ("utf-16", "# 计算成人票价\n", "票价", "价格"),
]


@pytest.mark.parametrize(("encoding", "line", "word", "other"), SAMPLES)
def test_a_file_is_read_searched_and_changed_in_its_encoding(bench, encoding, line, word, other):
    path = bench.put("src/a.py", (CODE + line).encode(encoding))
    bench.put("b.py", f"{word}\n")
    assert bench("read", file_path="src/a.py").text.startswith(CODE + line)
    found = f"src/a.py\n301:{line.strip()}"
    assert bench("grep", pattern=word).text == f"b.py\n1:{word}\n{found}"
    assert bench("grep", pattern="^#").text == bench("grep", pattern="^#.*$").text == found
    bench("edit", file_path="src/a.py", old_string=word, new_string=other)
    assert path.read_bytes() == (CODE + line.replace(word, other)).encode(encoding)
    bench("write", file_path="src/a.py", content=line)
    assert path.read_bytes() == line.encode(encoding)


def test_half_a_character_never_matches(bench):
    path = bench.put("a.txt", "# 潮汐的高度 丄\n".encode("gbk"))  # 丄 ends in the byte of "A"
    assert bench("grep", pattern="A").text == "No match."
    assert bench("edit", file_path="a.txt", old_string="A", new_string="B").error
    assert path.read_bytes().decode("gbk") == "# 潮汐的高度 丄\n"


def test_what_an_encoding_cannot_hold_is_refused(bench):
    path = bench.put("a.txt", "café crème\n".encode("cp1252"))
    refusal = bench("edit", file_path="a.txt", old_string="café", new_string="咖啡").text
    assert "cp1252 text, which cannot hold '咖'" in refusal
    assert path.read_bytes() == "café crème\n".encode("cp1252")


def test_a_long_line_is_shown_around_its_match(bench):
    bench.put("a.log", ("成人" * 500 + "票价" + "。" * 500).encode("gbk"))
    assert "成人票价。" in bench("grep", pattern="票价").text


def test_a_stray_byte_leaves_utf8_readable(bench):
    path = bench.put("a.log", "成人票价\n".encode() + b"\xff\nend\n")
    assert bench("read", file_path="a.log").text.startswith("成人票价\n\ufffd\n")
    bench("edit", file_path="a.log", old_string="end", new_string="结束")
    assert path.read_bytes() == "成人票价\n".encode() + b"\xff\n" + "结束\n".encode()


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "cp932", "utf-16-be"])
def test_bytes_outside_a_change_never_change(encoding):
    rng = random.Random(encoding)
    words = [word.encode(encoding) for word in ("料金を計算する", "x = 1", "\n", "\r\n", " ")]
    if encoding == "cp932":
        words.append(b"\x87\x90")  # one of two codes for ≒, and not the one that Python writes
    for _ in range(20):
        head, tail = (b"".join(rng.choices(words, k=30)) for _ in range(2))
        head = ("\ufeff".encode(encoding) if "utf" in encoding else b"") + head
        file = TextFile("a", head + "OLD".encode(encoding) + tail, encoding)
        at = file.text.index("OLD")
        data, _ = file.saved(replacements(file.text, [(at, at + 3)], "NEWER"))
        assert data == head + "NEWER".encode(encoding) + tail


def notebook(*cells):
    content = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def code(source, *outputs):
    cell = {"cell_type": "code", "metadata": {}, "source": source.splitlines(keepends=True)}
    return cell | {"outputs": outputs, "execution_count": 1 if outputs else None}


TITLE = {"cell_type": "markdown", "metadata": {}, "source": ["# 潮汐"]}
PLOT = code("plot()", {"data": {"image/png": "QUJD" * 9000, "text/plain": ["<Figure>"]}})


def test_a_notebook_is_read_and_edited_by_cell(bench):
    path = bench.put("a.ipynb", notebook(TITLE, code('x = "a"\nprint(x)', {"text": "a\n"}), PLOT))
    assert bench("read", file_path="a.ipynb").text.startswith(
        '# %% cell 1: markdown\n# 潮汐\n# %% cell 2: code\nx = "a"\nprint(x)\n# %% output\na\n'
        "# %% cell 3: code\nplot()\n# %% output\n<Figure>\n[image/png, not shown]\n"
    )

    def edit(old, new):
        return bench("edit", file_path="a.ipynb", old_string=old, new_string=new)

    edit('"a"\nprint(x)', '"b"\n# %% cell: code\nprint(x)')
    assert path.read_text() == notebook(TITLE, code('x = "b"'), code("print(x)"), PLOT)
    edit("# %% cell 1: markdown\n# 潮汐\n", "")
    assert path.read_text() == notebook(code('x = "b"'), code("print(x)"), PLOT)
    assert "when its cell is run" in edit("<Figure>", "x").text


def test_a_notebook_can_be_written_by_cell_or_mended_as_json(bench):
    bench("write", file_path="new.ipynb", content="# %% cell: code\nx = 1\n")
    (cell,) = json.loads((bench.workspace / "new.ipynb").read_text())["cells"]
    assert cell["source"] == ["x = 1"] and cell["id"]
    path = bench.put("torn.ipynb", notebook(TITLE).replace("]", "]]", 1))
    bench("edit", file_path="torn.ipynb", old_string="]]", new_string="]")
    assert path.read_text() == notebook(TITLE)


def test_a_file_whose_name_is_not_utf8_can_be_read_and_changed(bench):
    path = bench.put(os.fsdecode("说明.txt".encode("gbk")), "old\n")
    shown = bench("glob", pattern="*.txt").text
    assert bench("read", file_path=shown).text.startswith("old\n")
    assert bench("write", file_path=shown, content="new\n").text == "Replaced."
    assert [*bench.workspace.iterdir()] == [path] and path.read_text() == "new\n"
    assert "+new" in bench.say("/diff").text
