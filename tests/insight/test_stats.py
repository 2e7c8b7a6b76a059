import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Fail

from lowtide.context.composition import composition
from lowtide.context.journal import MemoryJournal
from lowtide.context.rewinding import rewind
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
            journal.append(events.Checkpoint(through=folded[-1].seq, tokens=99, reason="manual"))
        elif move == "x" and folded:
            journal.append(events.Undo(1, folded))
            folded = []
        assert stats.report().composition == pytest.approx(composition(view), abs=1)


@pytest.mark.anyio
async def test_wait_to_retry_is_its_own_time(lowtide, server):
    lowtide.configure(maxRetries=1)
    server.script(Fail(429, "Slow down", {"retry-after-ms": "300"}), "Done.")
    async with lowtide.agent() as agent:
        await agent.submit("Hello")
    report = Stats(lowtide.events()).report()
    [step], [failure] = report.steps, report.events
    assert failure.wait_seconds == 0.3 <= step.wait_seconds
    assert step.model_seconds + step.wait_seconds <= report.totals.wall_seconds + 0.01


def test_format_1_gives_no_speed_to_a_reply_that_was_retried(story):
    story.now += 1
    story.add(events.Attempt("step", error="rate limited"))
    story.now += 8
    story.add(events.Reply(usage=Usage(2_000, 200), first_token=0.1, seconds=9))
    totals = story.report.totals
    assert (totals.tokens_per_second, totals.model_seconds, totals.wait_seconds) == (None, None, 9)


def test_money_is_split_by_its_use_and_adds_up(story):
    story.steps(3, 20_000)
    story.now += 400
    story.step(hit=0)
    story.add(events.Attempt("subagent", "m", Usage(9, 9), 0.5, call=story.events[-1].call))
    story.compact()
    story.step()
    report = story.report
    assert [share.kind for share in report.money[:3]] == ["subagents", "new", "miss-idle"]
    assert sum(share.amount for share in report.money) == pytest.approx(report.totals.cost)
    assert (report.money[0].largest.step, report.money[0].largest.about) == (4, "bash make")
    assert (report.steps[3].subagent_cost, report.steps[3].calls[0].cost) == (0.5, 0.5)


def renew(story):
    story.now += 280
    usage = Usage(story.cached, 0, story.cached)
    story.add(events.Attempt("keep-warm", "m", usage, story.prices.cost(usage), 1))


def test_renewals_of_a_pause_are_one_row_take_no_time_and_explain_no_miss(story):
    story.steps(2, 20_000)
    story.step(None)
    for _ in range(3):
        renew(story)
    story.user()
    story.step(hit=0)
    report = story.report
    [mark] = report.events
    assert (mark.kind, mark.count, report.totals.renewals) == ("renewal", 3, 3)
    assert (report.totals.model_seconds, report.totals.wall_seconds) == (8, 11)
    assert report.steps[-1].miss.cause == "prefix"


def test_cache_entry_ages_from_the_start_of_its_request(story):
    story.step(20_000)
    story.step(model=200)
    story.now += 150
    story.step(hit=0)
    assert story.report.steps[-1].miss.cause == "idle"


def test_rewind_takes_back_context_but_not_cost(story):
    story.step(5_000)
    then, composition = story.journal.view.seq, dict(story.report.composition)
    story.steps(3, 5_000, "read")
    story.compact()
    cost = story.report.totals.cost
    rewind(story.journal, then)
    report = story.report
    assert report.composition == pytest.approx(composition, abs=2)
    assert (report.totals.cost, report.events[-1].kind) == (cost, "rewind")


def test_steering_begins_no_turn(story):
    story.step()
    story.add(events.User("And the lexer", 5, steers=True))
    story.step()
    assert [turn.totals.steps for turn in story.report.turns] == [2]


def test_gateways_saving_is_net_of_its_summary_its_renewal_and_the_cache_that_it_broke(story):
    def relayed(cut):
        story.step(20_000)
        reply = story.events[-2]
        reply.unshortened = reply.usage.input + cut
        return reply.unshortened

    prompts = [relayed(0) for _ in range(3)]
    assert story.report.totals.saved == 0
    before = story.journal.view.size
    story.compact()
    cut = before - story.journal.view.size
    prompts.append(relayed(cut))
    assert story.report.totals.saved < 0
    renew(story)
    renew(story)
    prompts.append(relayed(cut))
    hits = [0, *prompts[:3], 0]  # the client's own cache would not have outlived the pause
    theirs = sum(story.prices.cost(Usage(p, 50, hit)) for p, hit in zip(prompts, hits, strict=True))
    assert story.report.totals.saved == pytest.approx(theirs - story.report.totals.cost)


def test_neither_an_approval_nor_the_night_after_a_crash_is_the_tools_time():
    calls = [events.Call(name, "bash", "{}") for name in "ab"]
    log = [
        (0, events.Header(2, "id", "/work")),
        (0, events.User("Go", 1)),
        (1, events.Reply(calls=calls[:1], seconds=1)),
        (63, events.Result("a", "bash", "ok", 1, seconds=2)),
        (64, events.Reply(calls=calls[1:], seconds=1)),
        (40_000, events.Result("b", "bash", "Interrupted", 1, error=True)),
        (40_001, events.TurnEnd("interrupted", cause="crashed")),
    ]
    report = Stats(
        msgspec.structs.replace(event, seq=seq, time=1e9 + at)
        for seq, (at, event) in enumerate(log, 1)
    ).report()
    spent = {share.kind: share.amount for share in report.time}
    assert spent == {"approvals": 60, "tools": 2, "model": 2}
    assert report.totals.wall_seconds == 64
