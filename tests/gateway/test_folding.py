"""A long conversation through the gateway: what the model is sent, in each wire format."""

import json
import re

import pytest
from gateway.kit import AGENTS, KEY, RECALL, RULE, Chat, Messages, breaks, looks, until
from scripted import SUMMARY, Hold, Say, call
from work import prose

from lowtide.config.settings import Settings
from lowtide.core.events import Attempt, Checkpoint, Reply, Rewind, Summary
from lowtide.insight.savings import savings_of


def recalls(**arguments):
    return Say(calls=[call(RECALL, **arguments)])


@pytest.mark.parametrize("kind", AGENTS)
def test_a_long_conversation_fits_keeps_its_prefix_and_loses_nothing(server, gateway, kind):
    agent = kind(gateway.url)
    server.script(*looks(24, 1000, reasoning="Next one."), "Done.")
    server.script(recalls(query="rock0 line 7 "), "Found.")
    agent.turn(RULE)
    agent.turn("What was on the first rock?")

    last, folds = server.steps[-1], gateway.events(Checkpoint)
    assert not server.violations and not server.overflows and not gateway.notices
    assert 1 < len(folds) == breaks(server) and len(server.summaries) - len(folds) in (0, 1)
    assert all(summary.cached > summary.tokens / 2 for summary in server.summaries)
    assert RULE in last.text and SUMMARY in last.text and f"`{RECALL}`" in last.text
    assert "rock0 line 7 " in last.messages[-1].text
    assert len(gateway.events(Reply)) == len(server.steps) and not gateway.events(Rewind)
    assert all(reply.usage and reply.cost for reply in gateway.events(Reply))


def test_a_request_that_needs_no_change_goes_as_the_same_bytes(server, gateway):
    agent = Chat(gateway.url, vendor={"unknown": [1.0, "é"]})
    server.script(*looks(2, 100), "Done.")
    agent.turn(RULE)
    assert [seen.size for seen in server.steps] == [len(body) for body in agent.sent]
    assert gateway.metric("requests", "unchanged") == 3


def test_unknown_fields_and_blocks_outlive_a_rewrite(server, gateway):
    agent = Messages(gateway.url, vendor={"unknown": True})
    server.script(*looks(1, 9000), "Done.")
    agent.history.append(agent.user(RULE))
    agent.step()
    odd = {"type": "hologram", "depth": 3}
    result = agent.history[-1]["content"][0]
    result |= {"vendor": 1, "content": [{"type": "text", "text": result["content"]}, odd]}
    agent.step()
    body = server.steps[-1].body
    sent = body["messages"][-1]["content"][0]
    assert body["vendor"] == {"unknown": True} and sent["vendor"] == 1 and "cache_control" in sent
    assert "omitted" in sent["content"][0]["text"] and sent["content"][1] == odd


def test_half_an_emoji_does_not_stop_a_conversation_being_shortened(server, gateway):
    agent = Chat(gateway.url)
    server.script(*looks(1, 9000), "Done.")
    agent.turn("Cut \ud83d, whole \U0001f30a, spelled \\ud83d, cut \udf0a")
    assert server.steps[0].size == len(agent.sent[0]) and "omitted" in server.steps[1].text
    assert "Cut \ufffd, whole \U0001f30a, spelled \\ud83d, cut \ufffd" in server.steps[1].text


def test_a_spilled_result_comes_back_whole_by_its_id_after_a_restart(server, start):
    agent = Chat((first := start()).url)
    server.script(*looks(3, 100), *looks(1, 3000, "big"), "Done.")
    agent.turn(RULE)
    number = re.search(rf"{RECALL}\(id=(\d+)\)", server.steps[-1].text)[1]
    first.stop()
    agent.urls = [start().url]
    server.script(recalls(id=int(number)), recalls(id=int(number), offset=5000), "Found.")
    agent.turn("Show it.")
    whole, pages = prose("big0", 3000), [m.text for m in server.steps[-1].messages[-3::2]]
    assert pages[0].startswith(whole[:5000]) and whole[5000:10_000] in pages[1]
    assert breaks(server) == 0


def test_a_restart_after_a_fold_breaks_no_prefix_and_pays_no_summary(server, start):
    agent = Messages((first := start()).url)
    server.script(*looks(16, 1000, reasoning="Hm."), "Done.", "Again.", "Yes.")
    agent.turn(RULE)
    until(lambda: len(first.events(Summary)) == len(server.summaries))
    agent.turn("Once more.")
    first.stop()
    before = breaks(server), len(server.summaries)
    agent.urls = [start().url]
    agent.turn("And now?")
    assert before == (breaks(server), len(server.summaries)) and before[0]
    assert server.steps[-1].cached == server.steps[-2].tokens and not server.violations


def test_no_marker_names_recall_to_a_client_that_lacks_it(server, gateway):
    agent = Chat(gateway.url, recall=False)
    server.script(*looks(1, 30_000, "huge"), *looks(16, 1000), *looks(1, 3000, "big"), "Done.")
    agent.turn(RULE)
    assert gateway.events(Checkpoint) and prose("big0", 3000) in server.steps[-1].text
    assert not any(re.search(r"(?i)recall|stored|\(id=", seen.text) for seen in server.requests)


def test_steps_go_on_while_the_summary_is_written(server, gateway):
    agent, server.summary = Chat(gateway.url), (held := Hold(SUMMARY))
    server.script(*looks(60, 300))
    agent.history.append(agent.user(RULE))
    while not server.summaries:
        agent.step()
    agent.step()
    assert SUMMARY not in server.steps[-1].text
    held.release()
    until(lambda: gateway.events(Summary))
    while SUMMARY not in server.steps[-1].text:
        agent.step()
    assert len(server.summaries) == 1 and gateway.events(Checkpoint)[0].waited is None


def test_planned_folds_wait_while_many_summaries_are_under_way(server, lowtide, start, monkeypatch):
    monkeypatch.setattr("lowtide.gateway.gateway._MOST_SUMMARIES", 1)
    eager = {"patience": 0.01, "minContextTokens": 0}
    lowtide.configure({"context-planner": eager}, window=1_000_000)
    gateway, server.summary = start(), (held := Hold(SUMMARY))
    for name in "ab":
        server.script(*looks(14, 4000, name), "Done.")
        (agent := Chat(gateway.url, headers={"x-session-id": name})).turn(RULE)
    assert len(server.summaries) == 1
    held.release()
    until(lambda: gateway.events(Summary))
    agent.turn("Go on.")
    until(lambda: len(server.summaries) == 2)


def test_an_overflow_is_mended_before_the_client_sees_it(server, lowtide, start):
    lowtide.configure(contextWindow=100_000, maxOutputTokens=1024)
    agent = Chat(start().url)
    server.script(*looks(16), "Done.")
    agent.turn(RULE)
    assert len(server.overflows) == 1 and RULE in server.steps[-1].text


def test_deepseek_gets_its_signed_thinking_back_after_a_fold(server, lowtide, start):
    lowtide.configure(models=[server.model(id="deepseek-flash")])
    agent = Messages(start().url, model="deepseek-flash")
    agent.history.append(agent.user(RULE))
    for number in range(14):
        thinking = {"type": "thinking", "thinking": f"Thought {number}.", "signature": "signed"}
        use = {"type": "tool_use", "id": f"c{number}", "name": "look", "input": {}}
        agent.history.append({"role": "assistant", "content": [thinking, use]})
        agent.history += agent.results([(f"c{number}", prose(number, 1200))])
    agent.post()
    sent = server.steps[0].text
    assert "<checkpoint>" in sent and "Thought 13." in sent


def test_the_saving_is_net_and_shows_in_stats(server, lowtide, start):
    lowtide.configure(window=1_000_000, prices={"input": 2, "cacheRead": 0.2, "output": 10})
    agent, plain = Chat((gateway := start()).url), Chat(server.url, model="direct")
    for each in (plain, agent):
        server.script(*looks(50, 3000), "Done.")
        each.turn(RULE)
    gateway.stop()

    def bill(model):
        sent = [seen for seen in server.requests if seen.model == model]
        return sum(seen.tokens * 2 - seen.cached * 1.8 for seen in sent) / 1e6

    (path,) = gateway.logs
    written = sum(attempt.usage.output for attempt in gateway.events(Attempt)) * 10 / 1e6
    truth = bill("direct") - bill("scripted") - written
    savings = savings_of(path, Settings(home=lowtide.home))
    assert not savings.estimated and savings.saved == pytest.approx(truth, rel=0.1)
    report = json.loads(lowtide("stats", path.parent.name[:11], "--json").stdout)
    assert report["harness"] == "gateway/other" and KEY not in path.read_text()
