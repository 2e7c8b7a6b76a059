"""A spill path in the context works, whatever becomes of other sessions and of the setting."""

import gzip
import json
import re
from pathlib import Path

import PIL.Image
import pytest
from scripted import Say, call

from lowtide.config.sections import SpillLocal
from lowtide.context import recall
from lowtide.store.sessions import Sessions

pytestmark = pytest.mark.usefixtures("sandbox")


def rooted(root):
    return {"id": "spill-local", "config": {"root": str(root)}}


def assert_works(bench, result):
    path = Path(result.spill.path)
    for tool, arguments in (
        ("read", {"file_path": str(path), "offset": 17777, "limit": 1}),
        ("grep", {"pattern": "^17777$", "path": str(path)}),
        ("grep", {"pattern": "^17777$", "path": str(path.parent)}),
        ("bash", {"command": f"sed -n 17777p '{path}'"}),
        ("bash", {"command": f"cd '{path.parent}' && sed -n 17777p *.txt"}),
        ("recall", {"query": "17776", "id": result.seq}),
    ):
        assert "17777" in bench(tool, **arguments).text, (tool, arguments)


def sweep(spills, path):
    spills.archive.mkdir(exist_ok=True)
    (spills.archive / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    path.unlink()


@pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
def test_a_fork_outlives_its_original_and_its_root(bench, mode):
    bench.open(rooted(bench.outside / "old root"), permission_mode=mode)
    result, original = bench.bash("seq 20000"), bench.agent.session.id
    bench.say("/fork")
    assert_works(bench, result)
    bench.agent.sessions.delete(original)
    bench.open(rooted(bench.outside / "new"), resume=True, permission_mode=mode)
    assert_works(bench, result)
    fork, sessions = bench.agent.session.id, bench.agent.sessions
    bench.close()
    sessions.delete(fork)
    assert not [*bench.outside.glob("*/*")]


def test_a_pointer_follows_a_root_that_was_moved(bench):
    result = bench.open(rooted(bench.outside / "old")).bash("seq 20000")
    (bench.outside / "old").rename(bench.outside / "new")
    assert_works(bench.open(rooted(bench.outside / "new"), resume=True), result)


def test_a_search_from_elsewhere_changes_nothing(bench):
    result = bench.open(rooted("spills")).bash("seq 20000")
    session = bench.agent.session
    sweep(session.spills, Path(result.spill.path))
    before = sorted(bench.root.rglob("*"))
    elsewhere = Sessions(bench.home, bench.outside, SpillLocal(root="spills"))
    assert recall.search(elsewhere.open(session.id, writable=False), "17777")
    assert sorted(bench.root.rglob("*")) == before
    elsewhere.fork(session.id)
    assert not [*bench.outside.iterdir()]
    assert_works(bench, result)


def test_an_image_is_still_sent_by_a_fork_of_a_deleted_session(bench):
    PIL.Image.new("L", (9, 9)).save(bench.workspace / "a.png")
    (image,) = bench.open(model={"images": True})("read", file_path="a.png").images
    original = bench.agent.session
    sweep(original.spills, Path(image.path))
    bench.say("/fork")
    bench.agent.sessions.delete(original.id)
    bench.open(model={"images": True}, resume=True).say("Look again.", "Done.")
    assert "data:image/png;base64," in json.dumps(bench.server.steps[-1].body)


def test_another_sessions_output_stays_closed(bench):
    path = bench.bash("seq 20000").spill.path
    bench.say("/new")
    assert "Refused" in bench("read", file_path=path).text
    assert bench.bash(f"cat {path}").error


def test_a_pointer_can_be_handed_to_a_subagent_and_back(bench):
    handed = bench.bash("seq 20000").spill.path
    steps = [
        call("subagent", prompt=f"Look at {handed}."),
        call("bash", command=f"sed s/^/line/ {handed}"),
    ]

    def report(seen):
        return seen.messages[-1].text.rpartition("stored at: ")[2]

    bench.say("Go.", *(Say(calls=[step]) for step in steps), report, "Done.")
    returned = re.search(r"/\S+\.txt", bench.server.steps[-1].messages[-1].text)[0]
    assert bench("read", file_path=returned, offset=777, limit=1).text.startswith("line777\n")
