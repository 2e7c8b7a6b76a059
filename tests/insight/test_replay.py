import asyncio

import pytest
from msgspec import structs

from lowtide.config.settings import Settings
from lowtide.context.compaction.summary import TOKENS_A_WORD, words_within
from lowtide.context.rewinding import rewind
from lowtide.context.settings import ContextSettings, Planner
from lowtide.core import events
from lowtide.core.prices import Usage
from lowtide.core.request import Request
from lowtide.core.tokens import message_tokens
from lowtide.insight.phrases import Phrasebook
from lowtide.insight.replay import DSH, Recording, Replay
from lowtide.insight.replay.cache import PrefixCache
from lowtide.insight.replay.player import Player
from lowtide.insight.replay.sight import Need, in_sight
from lowtide.insight.replay.standin import ReplaySetup
from lowtide.insight.replay.suggest import suggest
from lowtide.insight.stats import Stats

PROSE = "the quick brown fox jumps over the lazy dog\n" * 150


def work(story, steps, text=PROSE):
    story.steps(steps, message_tokens(text), text=text)


@pytest.fixture
def replay(story, tmp_path):
    def make(*patches, model=None):
        settings = Settings(patches=patches, home=tmp_path, environment={})
        return Replay(Recording(story.events), settings, model)

    return make


def test_cache_hits_only_on_a_stored_prefix_that_has_not_expired():
    cache, envelope = PrefixCache(60, 1, keeps_replies=False), events.Envelope("", [], 1_280, 0)
    a, b, c, d = (events.User("", 1_280, seq=seq) for seq in range(1, 5))

    def hit(now, *items):
        return cache.send(Request(envelope, items, 1), now)[1] // 1_280

    assert [hit(0, a, b), hit(1, a, b, c), hit(2, a, c), hit(3, a, d)] == [0, 3, 1, 2]
    assert hit(64, a, d) == 0


def test_same_settings_give_back_the_recorded_bill_and_the_planner_a_lower_one(story, replay):
    work(story, 260)
    recorded, dsh, ours = replay().compare().outcomes
    assert dsh.cost == pytest.approx(recorded.cost, rel=0.05)
    assert (dsh.compactions, dsh.rereads, dsh.steps) == (0, 0, 260)
    assert ours.compactions and ours.cost < dsh.cost and ours.peak_context < dsh.peak_context * 0.6


def test_recorded_pause_expires_the_cache(story, replay):
    work(story, 10)
    warm = replay().run("dsh", DSH)
    story.now += 301
    work(story, 1)
    assert replay().run("dsh", DSH).cache_read_tokens == warm.cache_read_tokens


def test_edit_of_text_that_was_folded_away_is_charged_a_reread(story, replay):
    line = "the line that a later edit must quote exactly"
    work(story, 1, f"{PROSE}{line}\n")
    work(story, 40)
    story.step(5, "edit", file_path="a", old_string=line, new_string="b")
    tight = ContextSettings(planner=Planner(max_context_tokens=20_000))
    assert (replay().run("dsh", DSH).rereads, replay().run("patched", tight).rereads) == (0, 1)


def test_spilled_result_is_replayed_at_its_whole_size(story, replay):
    story.step(message_tokens(PROSE), text=PROSE, spill=events.Spill("/gone", 200_000, 50_000))
    story.step(None)
    unspilled = replay([{"id": "spill-policy", "disabled": True}]).compare().outcomes
    assert unspilled[2].peak_context < 16_000 < 45_000 < unspilled[3].peak_context


def test_window_too_small_is_reported_and_not_hidden(story, replay):
    work(story, 3)
    model = {"id": "tiny", "config": {"contextWindow": 2_000, "baseURL": "http://localhost"}}
    comparison = replay({"models": [model]}, model="tiny").compare()
    assert "stopped at step 1" in next(comparison.notes(Phrasebook()))
    assert comparison.outcomes[0].cost is None


def test_suggested_patch_loads_and_gives_the_promised_bill(story, replay, tmp_path):
    work(story, 120)
    off = [{"id": "context-planner", "disabled": True}]
    suggestion = suggest(replay(off))
    (patch := tmp_path / "patch.yml").write_text(suggestion.text(Phrasebook("zh")), "utf-8")
    patched = replay(off, patch)
    assert patched.run("patched", patched.settings).cost == suggestion.after.cost
    assert suggestion.after.cost < suggestion.before.cost


@pytest.mark.parametrize(
    ("harness", "tool", "kept"), [("pi", "Read", 0), ("pi", "bash", 1), ("lowtide", "read", 1)]
)
def test_only_another_harnesss_reads_lose_their_line_numbers(harness, tool, kept):
    reply = events.Reply(calls=[events.Call("a", tool, '{"path": "a.py"}')])
    numbered = events.Result("a", tool, "  9→one\n 10→two\n", 9)
    recording = Recording([events.Header(1, "s", "", harness=harness), reply, numbered])
    assert recording.events[1].text == (numbered.text if kept else "one\ntwo\n")


def test_list_of_edits_counts_like_one_edit(story):
    old = 'a line that is "quoted"\n\tand the next'
    work(story, 1, old)
    story.step(5, "edit", path="a", oldText=old, newText="")
    story.step(5, "edit", path="a", edits=[{"oldText": old, "newText": ""}])
    recording = Recording(story.events)
    _, flat, nested = recording.written
    assert recording.written[flat] == recording.written[nested] and recording.needs[nested]


def test_subagents_are_in_every_column(story, replay):
    work(story, 3)
    story.add(events.Attempt("subagent", "dear", Usage(1_000_000, 9), 1.15))
    comparison = replay().compare(patched=True)
    assert [estimate.cost for estimate in comparison.outcomes] == [
        pytest.approx(1.15, abs=0.02)
    ] * 4
    assert ["of which subagents", *["$1.15"] * 4] in comparison.cells(Phrasebook())


@pytest.mark.parametrize(
    ("record", "summary", "seen"),
    [
        ("Names: load_all parse_header save_all", "", False),
        ("parse_header", "", False),
        ("def parse_header(line):", "", True),
        ("", "We call parse_header next.", True),
    ],
)
def test_bare_name_in_a_checkpoint_is_not_in_sight(story, record, summary, seen):
    story.compact()
    checkpoint = structs.replace(story.events[-1], record=f"{record}\n{summary}", summary=summary)
    recorded = ["def parse_header(line):\n    return load_all(line)"]
    assert in_sight(Need("parse_header", 0), [checkpoint], recorded, set()) == seen


def test_rewind_is_replayed(story, replay):
    work(story, 1)
    then = story.journal.view.seq
    work(story, 10)
    rewind(story.journal, then)
    work(story, 10)
    recorded, dsh, _ = replay().compare().outcomes
    assert dsh.peak_context == pytest.approx(recorded.peak_context, rel=0.05)


@pytest.mark.parametrize(("pause", "renewals", "pays"), [(1_200, 4, True), (86_400, 13, False)])
def test_pause_is_billed_with_renewals_without_them_and_not_at_all(
    story, replay, pause, renewals, pays
):
    work(story, 10)
    story.step(None)
    story.now += pause
    story.user()
    work(story, 1)
    _, dsh, ours = replay().compare().outcomes
    refill = story.report.steps[-2].context * (story.prices.miss - story.prices.hit) / 1e6
    assert (dsh.renewals, ours.renewals) == (0, renewals)
    assert dsh.cost - dsh.cost_without_pauses == pytest.approx(refill, rel=0.05)
    assert ours.cost_without_renewals > ours.cost_without_pauses
    kept = ours.cost_without_pauses if pays else ours.cost_without_renewals
    assert ours.cost == pytest.approx(kept + ours.renewal_cost)


def test_cache_is_renewed_while_a_tool_runs_and_ages_while_the_model_writes(story, replay):
    work(story, 5)
    story.step(model=200, tools=200)
    work(story, 1)
    _, dsh, ours = replay().compare().outcomes
    assert (ours.renewals, dsh.cost > dsh.cost_without_pauses) == (1, True)


def test_summary_is_billed_at_the_length_asked_for_and_holds_up_no_step(story):
    work(story, 180)
    recording = Recording(story.events)
    setup = ReplaySetup(route=recording.route, envelope=recording.envelope, recorded=True)
    asyncio.run((player := Player(recording, setup, ContextSettings())).play())
    logged = list(player.journal.events())
    began, paid, folded = (
        next(event for event in logged if isinstance(event, kind))
        for kind in (events.Summarising, events.Attempt, events.Checkpoint)
    )
    assert paid.usage.output >= words_within(100_000) * TOKENS_A_WORD
    assert paid.usage.cache_read > 0.9 * paid.usage.input
    meanwhile = logged[began.seq : folded.seq]
    assert sum(isinstance(event, events.Reply) for event in meanwhile) == 8
    assert Stats(logged).report().totals.wait_seconds is None


def test_model_outside_the_catalog_is_replayed_at_its_list_prices(story, replay):
    work(story, 2)
    comparison = replay(model="claude-opus-4-5").compare()
    assert (comparison.prices.input, comparison.prices.output) == (5, 25)
