"""A checkpoint shows no file text that has changed since the model saw it."""

import re

import pytest
from scripted import Say, call
from work import work

from lowtide.context.compaction.commit import commit
from lowtide.context.compaction.deeds import Deed
from lowtide.context.compaction.excerpts import known
from lowtide.context.compaction.freshness import Freshness
from lowtide.context.compaction.plan import prepare
from lowtide.context.extension import Fold
from lowtide.core.effects import Change, Effect
from lowtide.core.events import Call, Excerpt, Result

pytestmark = pytest.mark.anyio

OLD, NEW = "def load_orders(page_size):", "def fetch_orders(page_size):"
CHANGES = {
    "sed": call("bash", command="sed -i s/load_orders/fetch_orders/ app.py"),
    "glob": call("bash", command="sed -i s/load_orders/fetch_orders/ *.py"),
    "redirect": call("bash", command="echo pass > app.py"),
    "git": call("bash", command="git init -q && git add other.py && git stash -uq; git clean -fq"),
    "spelling": call("edit", file_path="./x/../app.py", old_string=OLD, new_string=NEW),
    "removal": call("bash", command="rm app.py"),
}


async def records(lowtide, server, *calls):
    """The record of a fold after these calls: with the disk, and as a host without one has it."""
    (lowtide.workspace / "x").mkdir()
    written = [
        call("write", file_path="app.py", content=f"{OLD}\n    return []\n"),
        call("write", file_path="other.py", content="def untouched_helper(page_size):\n    pass\n"),
    ]
    server.script(*(Say(calls=[each]) for each in (*written, *calls)), "Done.")
    async with lowtide.agent() as agent:
        await agent.submit("Write it.")
        await work(agent, lowtide, 12)
        view, budget = agent.engine.view, agent.engine.budget
        plan = prepare(view, Fold(keep=500, why=""), budget, cached=True)
        blind = commit(view, plan.summary("", "ledger", of=plan.span), budget, None)
        await agent.submit("/compact")
        return view.checkpoint.record, blind.record


@pytest.mark.parametrize("how", CHANGES)
async def test_changed_text_is_not_shown(lowtide, server, how):
    for record in await records(lowtide, server, CHANGES[how]):
        assert OLD not in record
        assert how in ("git", "glob") or "def untouched_helper(page_size):" in record
        assert how != "spelling" or NEW in record


async def test_definition_that_was_read_is_shown_with_its_place(lowtide, server):
    (lowtide.workspace / "lib.py").write_text(
        "import os\n\n\ndef parse_total(raw_text):\n    pass\n"
    )
    checked, _ = await records(lowtide, server, call("read", file_path="lib.py"))
    assert "### lib.py\n4: def parse_total(raw_text):" in checked


async def test_last_message_is_shown_only_if_the_folded_part_ends_with_it(lowtide, server):
    async with lowtide.agent() as agent:
        server.script("Shall I use Postgres?")
        await agent.submit("Plan it.")
        await work(agent, lowtide, 12, prompt="Yes.")
        await agent.submit("/compact")
        assert "Postgres" not in agent.engine.view.checkpoint.record


async def test_files_changed_are_those_that_differ_on_disk(lowtide, server):
    server.script(Say(calls=[call("write", file_path="reverted.py", content="x")]), "Done.")
    server.script(Say(calls=[call("bash", command="rm reverted.py; touch made.py")]), "Done.")
    async with lowtide.agent() as agent:
        await agent.submit("Write it.")
        await agent.submit("No, make the other.")
        await work(agent, lowtide, 12)
        await agent.submit("/compact")
        files = agent.engine.view.checkpoint.ledger.files
    assert {path for path, use in files.items() if use.changed} == {"made.py"}


LIMITS = "import os\nMAX_RETRIES = 3\nretry_delay = os.cpu_count()\n"


@pytest.mark.parametrize(
    "change",
    [
        call("bash", command="sed -i 's/= 3/= 30/' lib/limits.py"),
        call("bash", command="sed -i 's/^MAX/# MAX/' $(grep -rl RETRIES lib)"),
        call("bash", command="rm -r lib"),
    ],
    ids=["longer", "commented", "folder"],
)
async def test_line_that_is_now_part_of_a_longer_one_is_not_shown(lowtide, server, change):
    (lowtide.workspace / "lib").mkdir()
    (lowtide.workspace / "lib/limits.py").write_text(LIMITS.replace("= 3", "= 2"))
    read = call("read", file_path="lib/limits.py")
    edit = call(
        "edit",
        file_path="lib/limits.py",
        old_string="MAX_RETRIES = 2",
        new_string="MAX_RETRIES = 3",
    )
    for record in await records(lowtide, server, read, edit, change):
        assert not re.search(r"(?m)^(\d+: )?MAX_RETRIES = [23]$", record)


def test_edit_in_the_tail_is_not_applied_again_at_the_next_fold():
    change = Change("app.py", "import os", "import os\nimport sys")
    edit = Deed(
        8, Call("a", "edit", ""), Effect("edit", changes=(change,)), Result("a", "", "", 1, seq=9)
    )
    first = known([Excerpt(3, "app.py", "import os\nos.sync()", "edited")], [edit], through=5)
    second = known(first, [edit], through=20)
    assert second[-1].text == "import os\nimport sys\nos.sync()"


@pytest.mark.parametrize(
    ("command", "may_change"),
    [
        ("git commit -m '* Mend refs/* in app.py\n\nBy: A <a@b.example>\nReviewed'", False),
        ("grep -n total src/*.py > /tmp/found", False),
        ("git checkout -b feature && git merge-base HEAD main && git stash list", False),
        ("sed -i 's/a/b/' docs/*.md", False),
        ("git checkout -b feature origin/main", True),
        ("cat head.txt >'src/app.py'", True),
        ('for f in src/*.py; do echo > "$f"; done', True),
        ("cd src && sed -i 's/a/b/' a*", True),
        ("rm -r s*", True),
        ("python3 -c \"for p in Path().rglob('*.py'): fix(p)\"", True),
    ],
)
def test_without_a_disk_only_what_a_command_can_reach_is_doubted(command, may_change):
    result = Result("c", "bash", "", 1, seq=3)
    ran = Deed(2, Call("c", "bash", ""), Effect("run", command=command), result)
    doubted = Freshness([ran], None).current(Excerpt(1, "src/app.py", OLD, "read")) is None
    assert doubted == may_change
