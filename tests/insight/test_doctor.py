from string import Formatter

import pytest

from lowtide.core.events import Attempt, Spill
from lowtide.core.prices import Usage
from lowtide.insight.doctor import describe, diagnose
from lowtide.insight.phrases import Phrasebook, entries


def found(story):
    """The findings by kind. Each must also read in both languages."""
    findings = diagnose(story.report)
    for finding in findings:
        english, chinese = (describe(finding, Phrasebook(language)) for language in ("en", "zh"))
        assert english.evidence and english.advice != chinese.advice
    return {finding.kind: finding for finding in findings}


def test_healthy_session_gets_no_finding(story):
    story.steps(60, 1_000)
    story.compact()
    story.steps(30, 1_000)
    assert found(story) == {}


@pytest.mark.parametrize("spill", [None, Spill("/kept", 900_000, 200_000)])
def test_jump_names_the_call_and_says_whether_it_spilled(story, spill):
    story.steps(2)
    story.step(12_000, command="cat build.log", spill=spill)
    story.steps(2)
    [evidence] = found(story)["jump"].evidence
    assert (evidence.step, evidence.figures["subject"]) == (3, "cat build.log")
    assert evidence.kind == ("jump-spilled" if spill else "jump-evidence")


def test_result_that_is_small_beside_the_context_is_no_jump(story):
    story.steps(20, 3_000)
    story.step(9_000)
    assert found(story) == {}


def test_slow_climb_is_told_to_compact(story):
    story.steps(70, 2_000)
    assert "/compact" in describe(found(story)["climb"], Phrasebook()).advice


def test_climb_that_a_compaction_ended_in_time_is_passed(story):
    story.steps(65, 2_000)
    story.compact()
    story.steps(5)
    assert found(story) == {}


@pytest.mark.parametrize(
    ("prompt", "path", "expected"),
    [
        ("Write release notes about billing", "docs/billing.md", ["subject"]),
        ("给支付页面加上深色模式", "web/pay.css", ["subject"]),
        ("Write release notes about billing", "src/parser.py", []),
        ("Also mend the parser tests", "tests/cases.py", []),
        ("Can we improve the coverage more? Which lines remain untested?", "tests/cases.py", []),
        ("能不能再提高一下覆盖率", "tests/cases.py", []),
        ("go on", "docs/billing.md", []),
    ],
)
def test_new_subject_needs_new_words_and_new_files(story, prompt, path, expected):
    story.steps(20, 2_000, "read", file_path="src/parser.py")
    story.step(None)
    story.user(prompt)
    story.steps(3, 500, "read", file_path=path)
    assert list(found(story)) == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [({"model": 40}, ["slow-model"]), ({"tools": 40}, ["slow-tools"]), ({"model": 6}, [])],
)
def test_slow_replies_are_laid_on_model_or_tools(story, times, expected):
    story.steps(4, **times)
    findings = found(story)
    assert list(findings) == expected
    assert all(finding.seconds == 160 for finding in findings.values())


@pytest.mark.parametrize(("afterwards", "expected"), [("abc", ["lost"]), ("axy", [])])
def test_files_read_again_after_a_compaction_are_lost_detail(story, afterwards, expected):
    for name in "abc":
        story.step(2_000, "read", file_path=f"{name}.py")
    story.compact()
    for name in afterwards:
        story.step(2_000, "read", file_path=f"{name}.py")
    assert list(found(story)) == expected


@pytest.mark.parametrize(("misses", "expected"), [(4, ["cold"]), (1, [])])
def test_one_miss_after_a_compaction_is_normal_and_more_are_not(story, misses, expected):
    story.steps(10, 2_000)
    story.compact()
    story.steps(misses, hit=0)
    story.steps(3)
    assert list(found(story)) == expected


@pytest.mark.parametrize(("between", "expected"), [(1, ["churn"]), (20, [])])
def test_compaction_upon_compaction(story, between, expected):
    story.steps(10, 2_000)
    story.compact()
    story.steps(between)
    story.compact()
    assert list(found(story)) == expected


@pytest.mark.parametrize(("hit", "expected"), [(0, ["idle"]), (None, [])])
def test_pause_is_a_finding_only_if_it_lost_the_cache(story, hit, expected):
    story.steps(30, 2_000)
    story.now += 3_600
    story.step(hit=hit)
    assert list(found(story)) == expected


def test_larger_stake_comes_first(story):
    story.step(20_000)
    story.steps(30, 1_000, hit=0)
    findings = found(story)
    assert list(findings) == ["prefix", "jump"]
    assert findings["prefix"].cost > findings["jump"].cost > 0


def test_advice_for_another_harness_names_no_setting_of_ours(story):
    story.step(20_000)
    jump = found(story)["jump"]
    assert "maxInlineTokens" in describe(jump, Phrasebook(), "dsh").advice
    assert "maxInlineTokens" not in describe(jump, Phrasebook(), "codex").advice


def test_both_languages_use_the_same_figures():
    for key, texts in entries().items():
        english, chinese = ({part[1:3] for part in Formatter().parse(t) if part[1]} for t in texts)
        assert english == chinese, key


@pytest.mark.parametrize(("others", "seconds"), [(7, 45), (3_000, 82 * 60)])
def test_one_long_call_is_named_with_its_result(story, others, seconds):
    story.step(1, tools=seconds, command="npm test")
    result = story.events[-1]
    story.steps(others, 1)
    finding = found(story)["long-call"]
    [evidence] = finding.evidence
    assert (finding.seconds, evidence.seq) == (seconds, result.seq)
    assert evidence.figures["subject"] == "npm test"


@pytest.mark.parametrize(
    ("pause", "model", "kind"), [(0, "m", "prefix"), (400, "m", "idle"), (0, "n", "switch")]
)
def test_two_misses_that_are_much_of_the_bill_are_found(story, pause, model, kind):
    for following in (model, "m"):
        story.steps(6, 2_000)
        story.now += pause
        story.switch(following)
        story.step()
    finding = found(story)[kind]
    assert [evidence.step for evidence in finding.evidence] == [14, 7]
    assert finding.share == pytest.approx(finding.cost / story.report.totals.cost)


def test_subagent_that_is_most_of_the_bill_comes_first(story):
    story.step(20_000, "subagent", prompt="Survey the code")
    story.add(Attempt("subagent", "m", Usage(1_000_000, 9), 1.0))
    story.step(None)
    first = next(iter(found(story).values()))
    assert (first.kind, first.cost) == ("subagents", 1)
    assert "Survey the code" in describe(first, Phrasebook()).evidence[0]


def test_waits_to_retry_are_not_laid_on_the_model(story):
    for _ in range(3):
        story.add(Attempt("step", seconds=0.5, error="HTTP 429", wait=30))
        story.now += 30.5
        story.step()
    assert {kind: finding.seconds for kind, finding in found(story).items()} == {"retries": 91.5}


def test_new_subject_is_not_asked_about_if_the_old_files_come_up_again(story):
    story.steps(20, 2_000, "read", file_path="src/parser.py")
    for prompt, path in (("Write release notes about billing", "a.md"), ("go on", "parser.py")):
        story.step(None)
        story.user(prompt)
        story.steps(3, 500, "read", file_path=path)
    assert found(story) == {}
