"""What a call does, whichever agent's tool it names."""

import json

import pytest

from lowtide.context.rereads import Rereads
from lowtide.core.effects import Change, Effect, effect_of
from lowtide.core.events import Call, Declared

PATCH = """*** Begin Patch
*** Update File: /w/src/a.py
@@ def f():
 keep
-old
+new
*** Add File: b.py
+one
+two
*** Delete File: c.py
*** End Patch"""
PATCHED = (
    Change("src/a.py", old="keep\nold", new="keep\nnew"),
    Change("b.py", new="one\ntwo"),
    Change("c.py"),
)


def effect(name, given, declared=None):
    text = given if isinstance(given, str) else json.dumps(given)
    return effect_of(Call("1", name, text), "/w", declared)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Edit", {"file_path": "/w/src/a.py", "old_string": "x", "new_string": "y"}),
        ("edit", {"filePath": "./src/a.py", "oldString": "x", "newString": "y"}),
        ("edit", {"path": "lib/../src/a.py", "edits": [{"oldText": "x", "newText": "y"}]}),
    ],
)
def test_each_agents_edit_is_the_same_change(name, given):
    assert effect(name, given) == Effect("edit", changes=(Change("src/a.py", old="x", new="y"),))


@pytest.mark.parametrize("given", [PATCH, {"patchText": PATCH}, {"input": PATCH}])
def test_patch_gives_its_hunks(given):
    assert effect("apply_patch", given) == Effect("edit", changes=PATCHED)


def test_patch_inside_a_script_gives_its_paths():
    found = effect("exec", f"await tools.apply_patch({json.dumps(PATCH)})")
    assert (found.kind, found.changed) == ("run", ("src/a.py", "b.py", "c.py"))


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("sed -n '1,80p' src/a.py", ("src/a.py",)),
        ("nl -ba /w/a.go | sed -n 5,9p && cat '需求.md'", ("a.go", "需求.md")),
        ("cat /etc/os.conf", ("/etc/os.conf",)),
        ("cat > a.py", ()),
        ("cd web && cat a.py", ()),
        ("sed -i s/a/b/ a.py", ()),
    ],
)
def test_command_is_a_run_that_may_print_files(command, read):
    assert effect("exec_command", {"cmd": command}) == Effect("run", read=read, command=command)


def test_declaration_beats_the_table_and_odd_arguments_give_no_path():
    assert effect("read", {"to": "a"}, Declared("edit", "to")).changed == ("a",)
    assert effect("deploy", {"path": "a"}) == Effect("unknown")
    assert effect("grep", {"pattern": "x", "path": "a"}) == Effect("read")
    assert effect("read", "{broken") == effect("read", {"file_path": 3}) == Effect("read")


def test_only_the_first_read_of_a_folded_file_is_a_reread():
    rereads, read = Rereads(), Effect("read", read=("a",))
    assert not rereads.call(read, 1) and not rereads.call(read, 2)
    rereads.fold(through=2)
    assert [rereads.call(read, 4), rereads.call(read, 5)] == [True, False]
    assert not rereads.call(Effect("read", read=("new",)), 6) and rereads.since_fold == ["a"]
