"""The tour really sets off what it says that it does."""

import asyncio
import re

import httpx2

from lowtide.core.events import Checkpoint, Reply, Result, Rewrite
from lowtide.demo.project import BURIED, RULE
from lowtide.demo.tour import tour
from lowtide.store import log
from lowtide.store.sessions import Sessions


def test_the_log_shows_that_each_mechanism_fired(tmp_path):
    options = asyncio.run(tour(tmp_path))
    events = list(log.read(Sessions(options.home, options.workspace).log_of(options.session)))
    results, rewrites, folds, replies = (
        [event for event in events if isinstance(event, kind)]
        for kind in (Result, Rewrite, Checkpoint, Reply)
    )
    assert not [result for result in results if result.error]
    assert results[0].spill and BURIED not in results[0].text
    assert [rewrite.stage for rewrite in rewrites][:2] == ["micro", "prune"]
    assert [fold.reason for fold in folds] == ["pressure", "planned"]
    assert folds[1].waited is None  # it says that the work goes on meanwhile
    for fold in folds:
        assert "scripted model" in fold.summary and RULE not in fold.summary
        assert RULE in "".join(fold.parts)
    assert any(RULE in reply.text and reply.seq > folds[0].seq for reply in replies)
    assert results[-1].tool == "recall" and BURIED in results[-1].text
    assert options.permission_mode == "workspace-write"


def test_the_demo_leaves_the_users_home_alone(lowtide):
    (lowtide.home / "config.yml").write_text("not: [valid")
    (scratch := lowtide.folder / "tmp").mkdir()
    said = lowtide("demo", env={"TMPDIR": str(scratch)}).stdout
    assert "scripted" in said and "simulated" in said and "Cache misses" in said
    assert "\x1b" not in said
    assert [path.name for path in lowtide.home.iterdir()] == ["config.yml"]
    assert not [*scratch.glob("lowtide-demo-*"), *lowtide.workspace.iterdir()]


def test_the_demo_can_end_in_the_web_ui(lowtide):
    (scratch := lowtide.folder / "tmp").mkdir()
    process = lowtide.start("demo", "--web", "--no-open", env={"TMPDIR": str(scratch)})
    url = next(found[0] for line in process.stdout if (found := re.search(r"http://127\S+", line)))
    with httpx2.Client(follow_redirects=True, trust_env=False) as client:
        assert "Kinsale" in client.get(url).text
    process.terminate()
    process.wait(20)
    assert not list(scratch.glob("lowtide-demo-*"))
