import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.context.journal import MemoryJournal
from lowtide.core import events
from lowtide.core.prices import Usage
from lowtide.insight.stats import Stats


def test_each_miss_has_its_cause(story):
    story.steps(3, 5_000)
    story.step(hit=0)
    story.now += 301
    story.step(hit=0)
    story.compact()
    story.steps(2)
    story.switch("other")
    story.step()
    causes = [step.miss and step.miss.cause for step in story.report.steps]
    assert causes == [None, None, None, "prefix", "idle", "rewrite", None, "switch"]
    third, fourth = story.report.steps[2:4]
    assert fourth.miss.cost == pytest.approx(third.context * 0.98 / 1e6)


def test_summary_is_paid_for_but_is_not_a_step(story):
    story.steps(2, 5_000)
    story.compact()
    report, expected = story.report, story.journal.view.totals
    assert (report.totals.steps, report.totals.output_tokens) == (2, 1_100)
    assert (report.totals.input_tokens, report.totals.cost) == (expected.input, expected.cost)
    [mark] = report.events
    assert (mark.kind, mark.summary_tokens, mark.seconds) == ("compaction", 3_000, 5)
    assert mark.freed == story.events[3].tokens + 10_100 - 3_000


def test_wall_clock_leaves_out_the_wait_for_a_prompt_and_counts_parallel_calls_once(story):
    story.step(None, model=4)
    story.now += 1_000
    story.user()
    story.add(events.Reply(calls=[events.Call(c, "bash", "{}") for c in "ab"], seconds=0))
    story.now += 10
    for call in "ab":
        story.add(events.Result(call, "bash", "", 5, seconds=10))
    totals = story.report.totals
    assert (totals.wall_seconds, totals.model_seconds, totals.tool_seconds) == (14, 4, 20)
    assert totals.tokens_per_second == pytest.approx(50 / 3)


def test_unknown_is_null_and_never_zero():
    report = Stats([events.User("hi", 5, seq=1), events.Reply("hello", tokens=5, seq=2)]).report()
    totals = msgspec.to_builtins(report)["totals"]
    unknown = ("inputTokens", "cacheReadTokens", "outputTokens", "cost", "hitRate", "wallSeconds")
    assert [totals[key] for key in unknown] == [None] * 6
    assert (totals["steps"], totals["unmeteredSteps"]) == (1, 1)


@given(st.lists(st.tuples(st.sampled_from("ustpcx"), st.integers(10, 9_000)), max_size=40))
def test_running_composition_equals_the_views_at_every_moment(moves):
    journal, stats = MemoryJournal(lambda: 1e9), Stats()
    journal.listeners.append(stats.add)
    view, folded = journal.view, []
    journal.append(events.Envelope("", [], 300, 700))
    for move, size in moves:
        results = [item for item in view.items if isinstance(item, events.Result)]
        if move == "u":
            journal.append(events.User("hi", size))
        elif move == "s":
            call, usage = events.Call("c", "bash", "{}"), Usage(view.size + size, 9)
            journal.append(events.Reply("a b c", "d e", [call], usage=usage, tokens=size))
        elif move == "t":
            journal.append(events.Result("c", f"tool{size % 3}", "", size))
        elif move == "p" and results:
            journal.append(events.Rewrite("prune", [events.Edit(results[0].seq, "", 5)], 0))
        elif move == "c" and view.items:
            folded = view.items[: 1 + size % len(view.items)]
            parts = ("", events.Ledger(), "", "", "")
            journal.append(events.Checkpoint(len(folded), folded[-1].seq, *parts, 99, "manual"))
        elif move == "x" and folded:
            journal.append(events.Undo(1, folded))
            folded = []
        assert stats.report().composition == pytest.approx(view.composition(), abs=1)
