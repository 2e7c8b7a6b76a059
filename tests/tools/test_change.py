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
    bench("read", file_path="a.txt")
    bench("write", file_path="a.txt", content="x\ny\n")
    assert path.read_bytes().decode() == "\ufeffx\r\ny\r\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o751


def test_mixed_line_ends_outside_the_edit_stay(bench):
    path = bench.put("a.txt", "a\r\nb\nc\nd\r\ne\n")
    edit(bench, "a\nb\nc", "x")
    assert path.read_bytes() == b"x\nd\r\ne\n"


def test_an_approval_shows_the_change_and_a_doomed_edit_asks_nobody(bench):
    path = bench.open(answer="deny", permission_mode="read-only").put("a.txt", "one\ntwo\n")
    edit(bench, "two", "2")
    bench("write", file_path="b.txt", content="new\n")
    assert "not in the file" in edit(bench, "three", "3").text
    shown = [[line for hunk in asked.hunks for line in hunk.lines] for asked in bench.asked]
    assert shown == [[(" ", "one"), ("-", "two"), ("+", "2")], [("+", "new")]]
    assert [*bench.workspace.iterdir()] == [path] and path.read_text() == "one\ntwo\n"


def test_a_symlink_is_followed_and_stays(bench):
    target = bench.put("real.txt", "old")
    (bench.workspace / "a.txt").symlink_to("real.txt")
    edit(bench, "old", "new")
    assert target.read_text() == "new" and (bench.workspace / "a.txt").is_symlink()


def test_line_ends_among_mixed_ones_are_kept(bench):
    start = "one\ntwo\nthree\nfour\n"
    path = bench.put("a.txt", f"{start}keel\r\nmast\r\nend\n")
    edit(bench, "keel\nmast", "keel\nsail")
    assert path.read_bytes().decode() == f"{start}keel\r\nsail\r\nend\n"
    edit(bench, "sail", "sail\nboom")
    assert path.read_bytes().decode() == f"{start}keel\r\nsail\r\nboom\r\nend\n"
    bench("write", file_path="a.txt", content=bench("read", file_path="a.txt").text + "more\n")
    assert path.read_bytes().decode() == f"{start}keel\r\nsail\r\nboom\r\nend\nmore\n"


def test_a_file_with_cr_alone_is_read_and_edited_by_line(bench):
    path = bench.put("a.txt", "one\rtwo\rthree\r")
    assert bench("read", file_path="a.txt", offset=2).text == "two\nthree\n"
    edit(bench, "one\ntwo", "1\n2\nII")
    assert path.read_bytes() == b"1\r2\rII\rthree\r"


def test_write_refuses_to_destroy_what_was_not_read(bench):
    path = bench.put("a.txt", "1\n2\n3\n4\n")

    def refusal():
        result = bench("write", file_path="a.txt", content="new")
        assert result.error and path.read_text().endswith("3\n4\n")
        return result.text

    assert "you have not read it." in refusal()
    edit(bench, "1", "one")
    bench("read", file_path="a.txt", offset=4)
    assert "you have not read it." in refusal()
    bench("read", file_path="a.txt", limit=2)
    bench.open(resume=True)
    assert "from offset=3 on" in refusal()
    bench("read", file_path="a.txt", offset=3)
    bench("read", file_path="a.txt", limit=1)
    for content in ("new", "newer"):
        assert bench("write", file_path="a.txt", content=content).text == "Replaced."
    bench.put("empty", "")
    assert not bench("write", file_path="empty", content="new").error


@pytest.mark.parametrize(
    ("on_disk", "typed"),
    [
        ("Note 9.15\u202fAM.txt", "Note 9.15 AM.txt"),
        ("cafe\u0301/Ann’s.txt", "café/Ann's.txt"),
        ("票价（1）.txt", "票价(1).txt"),
    ],
)
def test_a_name_that_looks_the_same_is_the_same_file(bench, on_disk, typed):
    path = bench.put(on_disk, "old\n")
    assert bench("read", file_path=typed).text == f"old\n[its exact name is {path.name!a}]"
    bench("write", file_path=typed, content="new\n")
    assert path.read_text() == "new\n"
    assert [*bench.workspace.rglob("*.txt")] == [path]


def test_two_names_that_look_the_same_are_both_named(bench):
    bench.put("a\u202fb", "")
    bench.put("a\xa0b", "")
    assert r"'a\xa0b' and 'a\u202fb'" in bench("write", file_path="a b", content="x").text
    assert len([*bench.workspace.iterdir()]) == 2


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
    bench("read", file_path="a.txt")
    assert "marker" in bench("write", file_path="a.txt", content=f"x\n{marker}\n").text
    assert edit(bench, "body", marker).error and path.read_text() == "body"
    bench.put("a.txt", f"body {marker}")
    bench("read", file_path="a.txt")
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


def test_a_failed_match_in_a_credential_file_tells_nothing_before_approval(bench):
    path = bench.put("../user/.aws/credentials", "aws_secret_access_key = hidden-value\n")
    bench.open(answer="deny")
    result = bench(
        "edit", file_path=str(path), old_string="aws_secret_access_key = ?", new_string=""
    )
    assert "hidden-value" not in result.text and len(bench.asked) == 1
    assert not [*bench.home.glob("snapshots/*/objects/*/*")]
