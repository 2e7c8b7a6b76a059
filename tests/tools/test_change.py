import errno
import os
import random
import stat
import subprocess

import pytest
from scripted import call

from lowtide.context.markers import PRUNED
from lowtide.core import hunks


def edit(bench, old, new, **more):
    return bench("edit", file_path="a.txt", old_string=old, new_string=new, **more)


def test_write_makes_folders_and_says_one_word(bench):
    assert bench("write", file_path="a/b/c.txt", content="潮\n").text == "Created."
    assert (bench.workspace / "a/b/c.txt").read_text() == "潮\n"


def test_bom_line_ends_and_mode_are_kept(bench):
    path = bench.put("a.txt", "\ufeffone\r\ntwo\r\nthree\r\n")
    path.chmod(0o751)
    assert "-two\n+2\n+II" in edit(bench, "one\ntwo\n", "one\n2\nII\n").diff
    assert path.read_bytes().decode() == "\ufeffone\r\n2\r\nII\r\nthree\r\n"
    bench("write", file_path="a.txt", content="x\ny\n")
    assert path.read_bytes().decode() == "\ufeffx\r\ny\r\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o751


def test_mixed_line_ends_outside_the_edit_stay(bench):
    path = bench.put("a.txt", "a\r\nb\nc\nd\r\ne\n")
    edit(bench, "a\nb\nc", "x")
    assert path.read_bytes() == b"x\nd\r\ne\n"


def test_a_symlink_is_followed_and_stays(bench):
    target = bench.put("real.txt", "old")
    (bench.workspace / "a.txt").symlink_to("real.txt")
    edit(bench, "old", "new")
    assert target.read_text() == "new" and (bench.workspace / "a.txt").is_symlink()


def test_another_encoding_is_never_corrupted(bench):
    path = bench.put("a.txt", "# 潮汐\nx = 1\n# 丄\n".encode("gbk"))  # 丄 ends in the byte of "A"
    assert not edit(bench, "x = 1", "x = 2").error
    assert "not UTF-8" in edit(bench, "x = 2", "x = '二'").text
    assert "not UTF-8" in edit(bench, "A", "B").text
    assert bench("write", file_path="a.txt", content="# \ufffd\ufffd\n").error
    assert path.read_bytes().decode("gbk") == "# 潮汐\nx = 2\n# 丄\n"


@pytest.mark.parametrize("padding", [0, 2_000_000])
def test_a_file_that_changed_since_it_was_read_is_refused(bench, padding):
    bench.put("a.txt", "one\n" + "." * padding)
    bench("read", file_path="a.txt", limit=1)
    path = bench.put("a.txt", "one, and the user's work\n" + "." * padding)
    bench.open(resume=True)
    assert "has changed" in edit(bench, "one", "two").text
    assert "has changed" in bench("write", file_path="a.txt", content="").text
    bench("read", file_path="a.txt", limit=1)
    assert not edit(bench, "one", "two").error and not edit(bench, "two", "three").error
    assert path.read_text().startswith("three, and the user's work")


def test_edits_in_one_step_build_on_each_other(bench):
    path = bench.put("a.txt", "a b c")
    edits = (call("edit", file_path="a.txt", old_string=x, new_string=x.upper()) for x in "abc")
    bench.calls(call("read", file_path="a.txt"), *edits)
    assert path.read_text() == "A B C"


@pytest.mark.parametrize("marker", [PRUNED, "[cleared; recall(id=12)]", "[redacted key]"])
def test_a_copied_marker_is_refused(bench, marker):
    """F27: unless the file had it already."""
    path = bench.put("a.txt", "body")
    assert "marker" in bench("write", file_path="a.txt", content=f"x\n{marker}\n").text
    assert edit(bench, "body", marker).error and path.read_text() == "body"
    bench.put("a.txt", f"body {marker}")
    assert not edit(bench, "body", "text").error


def test_a_failed_match_says_where_to_look(bench):
    path = bench.put("a.txt", "def first():\n\treturn 1\n\ndef second():\n\treturn 1\n")
    assert "2 times, at lines 2, 5" in edit(bench, "return 1", "return 2").text
    assert "line 4 but for spaces" in edit(bench, "def second():\n    return 1", "x").text
    assert "line 5, where the file has: return 1" in edit(bench, "second():\n\treturn 7", "x").text
    assert edit(bench, "return 1", r"return \1", replace_all=True).text == "Edited 2 places."
    assert path.read_text().count(r"return \1") == 2


def test_a_full_disk_leaves_the_file_whole(bench, monkeypatch):
    """F31: and leaves no draft."""

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = bench.put("a.txt", "old")
    monkeypatch.setattr(os, "fchmod", full)
    assert "No space left" in edit(bench, "old", "new").text
    assert path.read_text() == "old" and [*bench.workspace.iterdir()] == [path]


def test_a_read_only_file_is_not_replaced_behind_its_mode(bench):
    bench.put("a.txt", "old").chmod(0o444)
    assert "read-only" in edit(bench, "old", "new").text


def test_each_diff_applies(tmp_path):
    rng, path = random.Random(0), tmp_path / "a.txt"
    for _ in range(25):
        old = [f"line {n % 700}\n" for n in range(rng.choice([1, 9, 60, 1500]))]
        new = [*old]
        for change in range(rng.randrange(1, 5)):
            at = rng.randrange(len(new) + 1)
            new[at : at + rng.randrange(3)] = [f"new {change}\n"] * rng.choice([1, 2, 600])
        path.write_text("".join(old))
        found = hunks.between("a.txt", "".join(old), "".join(new))
        diff = hunks.unified(found)
        subprocess.run(["git", "apply"], input=diff + "\n", text=True, cwd=tmp_path, check=True)
        assert path.read_text() == "".join(new)
        assert hunks.from_format_1(diff) == found
        for line in (line for hunk in found for line in hunks.numbered(hunk)):
            assert (old if line.sign == "-" else new)[line.number - 1] == line.text + "\n"


def test_a_huge_diff_is_cut():
    found = hunks.between("a", "a\nb\n" * 100_000, "b\nc\n" * 100_000)
    assert sum(len(hunk.lines) for hunk in found) == hunks.MOST_LINES and found[-1].cut
