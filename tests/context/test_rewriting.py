"""Micro-compaction, the pruner and spill: the stages that call no model."""

import os
import time
from pathlib import Path

import pytest
from scripted import Say, ToolCall, call
from work import a_read, breaks, heard, prose, reads, work

from lowtide.core.events import Checkpoint, Result, Rewrite

pytestmark = pytest.mark.anyio

MICRO = {"compaction-micro": {"clearableTools": ["read"]}}
PRUNED = "[... tool result middle pruned ...]"


def results(seen):
    return [message.text for message in seen.messages if message.role == "tool"]


def bash(command):
    return Say(calls=[call("bash", command=command)])


async def test_pruner_makes_the_summary_unnecessary(lowtide, server):
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 10, 2_800)
    *old, newest = results(server.steps[-1])
    original = results(server.steps[1])[0]
    assert not server.summaries and PRUNED not in newest
    assert old[0].startswith(
        f"{original[:4096]}\n{PRUNED}\n{original[-1024:]}\n[pruned; recall(id="
    )


async def test_micro_makes_pruner_and_summary_unnecessary(lowtide, server):
    """Its own threshold lies above the compaction trigger, and it still runs first."""
    lowtide.configure(MICRO)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 9, 2_800)
    assert [rewrite.stage for rewrite in heard(agent, Rewrite)] == ["micro"]
    assert ["cleared" in text for text in results(server.steps[-1])] == [True] * 6 + [False] * 3
    assert not server.summaries
    assert b'"type":"compaction/prune"' in lowtide.log.read_bytes()


async def test_micro_fires_on_its_own_threshold(lowtide, server):
    row = {"clearableTools": ["read"], "microThresholdRatio": 0.5, "reservedTokens": 12_768}
    lowtide.configure({"compaction-micro": row | {"retainRecent": 1}})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 12)
    assert 9_000 < max(seen.tokens for seen in server.steps) <= 10_000


async def test_manual_micro_runs_only_when_asked(lowtide, server):
    lowtide.configure({"compaction-micro": {"clearableTools": ["read"], "auto": False}})
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 32)
        assert not heard(agent, Rewrite)
        assert "tokens freed" in (await agent.submit("/clear-results")).text


async def test_summary_is_asked_before_cheap_stages_break_the_cache(lowtide, server):
    async with lowtide.agent() as agent:
        server.script(*reads(lowtide, 1, 2_200), *reads(lowtide, 20, 1_000))
        await work(agent, lowtide, 1, 3_000)
    assert PRUNED not in server.summaries[0].text
    assert server.summaries[0].cached > 0.95 * server.summaries[0].tokens


async def test_hovering_at_the_threshold_does_not_break_the_cache_each_step(lowtide, server):
    """F25: most of the context is not clearable, so clearing alone would free one result a step."""
    lowtide.configure(MICRO)
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 100, 250, text=prose("thinking aloud", 500))
    assert breaks(server) <= 10
    async with lowtide.agent(resume=True) as agent:
        before = breaks(server)
        await agent.submit("Go on.")
    assert breaks(server) == before


async def test_files_needed_together_are_not_cleared_in_a_loop(lowtide, server):
    """F26."""
    lowtide.configure(MICRO)
    needed = [a_read(lowtide, 1_500) for _ in range(6)]
    others = reads(lowtide, 60)

    def step(seen):
        missing = [c for c in needed if f"{c.args['file_path']} line 50 " not in seen.text]
        return Say(calls=missing[:1]) if missing else others.pop() if others else "Done."

    server.fallback = step
    async with lowtide.agent() as agent:
        assert (await agent.submit("Compare them.")).status == "done"
    assert len(heard(agent, Rewrite)) > 2
    assert len(server.steps) <= 60 + 6 * 2 + 1


async def test_unseen_results_are_never_cleared(lowtide, server):
    """F26."""
    lowtide.configure({"compaction-micro": {"clearableTools": ["read"], "retainRecent": 0}})
    server.script(*(Say(calls=[a_read(lowtide, 900) for _ in range(5)]) for _ in range(12)))
    async with lowtide.agent() as agent:
        await agent.submit("Go.")
    assert heard(agent, Rewrite)
    assert not any("cleared" in text for seen in server.steps for text in results(seen)[-5:])


async def test_spill_path_survives_pruning(lowtide, server):
    lowtide.configure(
        {"tool-result-pruner": {"thresholdChars": 900, "headChars": 200, "tailChars": 0}}
    )
    server.script(bash("seq 100000"))
    async with lowtide.agent() as agent:
        await work(agent, lowtide, 25)
    first = results(server.steps[-1])[0]
    assert PRUNED in first and first.endswith(heard(agent, Result)[0].spill.path)


@pytest.mark.parametrize("limit", [190, 2_000, 12_500])
async def test_preview_stays_within_its_limit_and_the_file_is_whole(lowtide, server, limit):
    lowtide.configure({"spill-policy": {"maxInlineTokens": limit}}, window=1_000_000)
    server.script(bash("seq 200000"))
    async with lowtide.agent() as agent:
        await agent.submit("Count.")
    (result,) = heard(agent, Result)
    path = Path(result.spill.path)
    assert result.tokens <= limit and result.text.startswith("1\n2\n")
    assert result.text.endswith(f"200000\nFull formatted result stored at: {path}")
    assert path.read_text() == "".join(f"{n}\n" for n in range(1, 200_001))
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_empty_and_repeated_call_ids_get_their_own_files(lowtide, server):
    """F30, F22."""
    for step, name in enumerate(["", "", "same", "same"]):
        calls = [ToolCall("bash", f'{{"command": "seq {step}{n} 9000"}}', name) for n in (1, 2)]
        server.script(Say(calls=calls))
    async with lowtide.agent() as agent:
        assert (await agent.submit("Go.")).status == "done"
    starts = [Path(r.spill.path).read_text().split()[0] for r in heard(agent, Result)]
    assert starts == ["1", "2", "11", "12", "21", "22", "31", "32"] and not server.violations


async def test_swept_file_comes_back_and_a_deleted_one_is_reported(lowtide, server):
    """F30."""
    server.script(bash("seq 50000"), bash("seq 60000"))
    async with lowtide.agent() as first:
        await first.submit("Count.")
    aged, deleted = heard(first, Result)
    os.utime(aged.spill.path, (time.time() - 31 * 86_400,) * 2)
    Path(deleted.spill.path).unlink()
    async with lowtide.agent() as other:
        await other.submit("Any other session sweeps.")
    assert not Path(aged.spill.path).exists()
    wanted = [
        call("read", file_path=aged.spill.path, offset=25_000, limit=1),
        call("recall", id=deleted.seq),
    ]
    server.script(Say(calls=wanted))
    async with lowtide.agent(session=first.session.id) as agent:
        await agent.submit("Look again.")
    back, gone = results(server.steps[-1])[-2:]
    assert "25000" in back and "is gone" in gone


async def test_failed_spill_leaves_the_result_inline_or_says_so(lowtide, server):
    (lowtide.folder / "a-file").touch()
    lowtide.configure({"spill-local": {"root": str(lowtide.folder / "a-file" / "spill")}})
    server.script(bash("seq 3000"), bash("seq 100000"))
    async with lowtide.agent() as agent:
        await agent.submit("Count.")
    small, large = heard(agent, Result)
    assert small.text.split() == [str(n) for n in range(1, 3001)]
    assert "the rest was not saved" in large.text and not (small.error or large.error)


@pytest.mark.parametrize("planner", [True, False])
async def test_terminal_noise_goes_only_with_the_planner_and_can_be_recalled(
    lowtide, server, planner
):
    lowtide.configure({} if planner else {"context-planner": False})
    noise = (
        "".join(f"\r\x1b[32m{n}%\x1b[0m" for n in range(101)) + "\n" + "warning: slow disk\n" * 30
    )
    noise += "".join(f"src/app/models.py:{n}: unused\n" for n in (3, 9))
    (lowtide.workspace / "out").write_bytes(noise.encode())
    server.script(bash("cat out"))
    async with lowtide.agent() as agent:
        await agent.submit("Build.")
        (result,) = heard(agent, Result)
        assert (await agent.submit(f"/recall {result.seq}")).text == noise
    tidied = (
        "100%\nwarning: slow disk\n[the same line 29 more times]\n"
        f"src/app/models.py:\n3: unused\n9: unused\n\n[noise removed; recall(id={result.seq})]"
    )
    assert result.text == (tidied if planner else noise) and not heard(agent, Checkpoint)
