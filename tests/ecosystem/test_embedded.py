"""The engine alone, in a host's loop on the vendors' own SDKs."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import SUMMARY, Say, call
from work import breaks, prose

import lowtide as api
from lowtide.context.view import View
from lowtide.core.events import Checkpoint
from lowtide.mirror.vendors import OpenAI

RULE = "Never touch the harbour wall."
PURPOSE = {"X-Request-Purpose": "compaction"}
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "size": {"type": "integer"}}}


def looks(steps, size=1500, **say):
    return [Say(calls=[call("look", name=f"rock{n}", size=size)], **say) for n in range(steps)]


class Host:
    """Keeps the SDK's own objects in its history, as most loops do."""

    def __init__(self, server, style, window=None, summaries=True):
        self.style, self.history, self.usage, self.events = style, [], None, []
        options = {"summarize": self.summarize if summaries else None}
        if style == "openai":
            self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="k", max_retries=0)
            self.history.append({"role": "system", "content": "You survey shores."})
            function = {"name": "look", "parameters": SCHEMA}
            options["tools"] = [{"type": "function", "function": function}]
        else:
            self.client = anthropic.Anthropic(base_url=server.url, api_key="k", max_retries=0)
            options |= {
                "system": "You survey.",
                "tools": [{"name": "look", "input_schema": SCHEMA}],
            }
        self.context = api.Context(
            window or server.window, 2048, style=style, on_event=self.events.append, **options
        )

    def send(self, messages, tools, system, max_tokens, **more):
        more |= {"model": "m", "messages": messages, "max_tokens": max_tokens}
        more |= {key: value for key, value in (("tools", tools), ("system", system)) if value}
        chat = self.client.chat.completions if self.style == "openai" else self.client.messages
        return chat.create(**more)

    def summarize(self, asked):
        reply = self.send(
            asked.messages, asked.tools, asked.system, asked.max_tokens, extra_headers=PURPOSE
        )
        text = reply.choices[0].message.content if self.style == "openai" else reply.content[0].text
        return text, reply.usage

    def turn(self, prompt):
        context, history = self.context, self.history
        history.append({"role": "user", "content": prompt})
        while True:
            before = copy.deepcopy(history)
            self.sent = context.fit(history, self.usage)
            assert history == before
            try:
                reply = self.send(self.sent, context.tools, context.system, context.max_tokens)
            except (openai.APIError, anthropic.APIError) as error:
                if context.recover(error):
                    continue
                raise
            self.usage = reply.usage
            if not self.answer(reply):
                return

    def answer(self, reply):
        if self.style == "openai":
            self.history.append(message := reply.choices[0].message)
            for each in message.tool_calls or ():
                text = self.run(each.function.name, json.loads(each.function.arguments))
                self.history.append({"role": "tool", "tool_call_id": each.id, "content": text})
            return message.tool_calls
        self.history.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": self.run(use.name, use.input)}
            for use in reply.content
            if use.type == "tool_use"
        ]
        self.history += [{"role": "user", "content": results}] if results else []
        return results

    def run(self, name, given):
        return self.context.recall(given) if name == "recall" else prose(*given.values())

    @property
    def folds(self):
        return [event for event in self.events if isinstance(event, Checkpoint)]


@pytest.mark.parametrize("style", ["openai", "anthropic"])
def test_a_long_session_fits_keeps_its_prefix_and_loses_nothing(server, style):
    server.window = 16384
    host, search = Host(server, style), Say(calls=[call("recall", query="rock0 line 7 ")])
    server.script(*looks(20, reasoning="Next one."), "Done.", search, "Found.")
    host.turn(RULE)
    host.turn("What was on the first rock?")
    assert not server.violations and not server.overflows
    assert {fold.method for fold in host.folds} == {"cached"}
    assert 1 < len(host.folds) == len(server.summaries) < 8
    assert RULE in server.steps[-1].text and SUMMARY in server.steps[-1].text
    assert "rock0 line 7 " in server.steps[-1].messages[-1].text
    assert breaks(server) == len(host.folds)
    assert host.sent[-1] is host.history[-2]


@pytest.mark.parametrize("style", ["openai", "anthropic"])
def test_an_overflow_teaches_the_real_window_and_needs_no_summariser(server, style):
    server.window = 12000
    host = Host(server, style, window=100_000, summaries=False)
    server.script(*looks(16), "Done.")
    host.turn(RULE)
    assert len(server.overflows) == 1 and not server.violations and not server.summaries
    assert RULE in server.steps[-1].text
    assert not host.context.recover(ConnectionError("reset")) and not host.context.recover(
        "invalid"
    )


def step(number, text):
    asked = {"id": "same", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": f"Step {number}.", "tool_calls": [asked], "vendor": [1]},
        {"role": "tool", "tool_call_id": "same", "content": text, "name": "look"},
    ]


def steps(count, start=0):
    return [m for n in range(start, start + count) for m in step(n, prose(f"rock{n}", 900))]


def test_a_spill_points_only_to_recall_which_returns_it_whole():
    context, whole = api.Context(16384), prose("潮", 20_000)
    history = [{"role": "user", "content": "Look."}, *step(0, whole)]
    *same, result = context.fit(history)
    assert all(ours is theirs for ours, theirs in zip(same, history, strict=False))
    assert result["name"] == "look" and not re.search("grep|file|memory", result["content"])
    asked, pages = {"id": int(re.search(r"recall\(id=(\d+)", result["content"])[1])}, []
    while more := re.search(r"\n\[.* offset=(\d+)\]\Z", page := context.recall(asked)):
        pages.append(page[: more.start()])
        asked["offset"] = int(more[1])
    assert "".join(pages) + page == whole
    assert context.recall("{").startswith("Error") and context.recall({"id": 99}).startswith(
        "Error"
    )


def test_each_message_is_read_once_and_a_passing_last_message_keeps_the_fold():
    read, summaries = [], []

    class Counting(OpenAI):
        def read(self, message):
            read.append(message)
            return super().read(message)

    async def summarize(asked):
        summaries.append(asked)
        return SUMMARY

    context = api.Context(16384, style=Counting(), summarize=summarize)
    history = [{"role": "user", "content": RULE}, {"role": "system", "content": "Mind the gulls."}]
    for number in range(30):
        history += steps(1, number)
        sent = context.fit([*history, {"role": "user", "content": f"It is {number} o'clock."}])
    assert 1 < len(summaries) < 8 and len(read) <= len(history) + 2 * 30
    assert str(sent).count("o'clock") == 1 and "Mind the gulls." in sent[0]["content"]


def test_an_edit_in_place_reaches_the_checkpoint_and_recall():
    context = api.Context(16384)
    history = [{"role": "system", "content": "At noon."}, {"role": "user", "content": "Use oak."}]
    history += steps(20)
    folded = context.fit(history)
    history[0]["content"] = "At dusk."
    assert context.fit(history) == [history[0], *folded[1:]] and "Use oak." in folded[1]["content"]
    history[1]["content"] = "Use elm."
    assert "Use oak." not in str(sent := context.fit(history)) and "Use elm." in str(sent)
    assert context.recall({"query": "oak"}).startswith("Nothing")
    assert context.fit(history[:4]) == history[:4]


@pytest.mark.parametrize("back", [1, 2, 3, 4, 5])
def test_an_edit_of_the_tail_does_not_survive_in_the_summary(back):
    def summarize(asked):  # as a model would, it mentions the last things that it saw
        return f"{SUMMARY}\n{' '.join(re.findall(r'Step [0-9]+[.]', str(asked.messages))[-9:])}"

    context = api.Context(16384, summarize=summarize)
    history = [{"role": "user", "content": RULE}]
    while "<checkpoint>" not in str(context.fit(history)):
        history += steps(1, len(history))
    edited = history[-2 * back]
    said, edited["content"] = edited["content"], "Withdrawn."
    assert said not in str(context.fit(history))


@pytest.mark.parametrize("pinned", [0, 1])
def test_a_host_that_sends_only_its_latest_messages_pays_for_few_summaries(pinned):
    summaries, folds = [], []
    context = api.Context(
        32768,
        summarize=lambda asked: summaries.append(asked) or SUMMARY,
        on_event=lambda event: isinstance(event, Checkpoint) and folds.append(event),
    )
    history, before, broken = [{"role": "user", "content": RULE}], [], 0
    for number in range(300):
        history += step(number, prose(f"rock{number}", 300))
        window = history if len(history) <= 201 else history[:pinned] + history[-200:]
        sent = context.fit(window)
        broken, before = broken + (sent[: len(before)] != before), sent
    assert 1 < len(summaries) < 12 and broken == len(folds)
    assert RULE in sent[0]["content"] and sent[-1] is history[-1]


def test_what_a_sliding_window_drops_before_any_fold_is_not_sent_or_counted():
    context, history = api.Context(1_000_000), steps(10)
    for number in range(10, 40):
        history = history[2:] + steps(1, number)
        assert context.fit(history) == history
    fresh = api.Context(1_000_000)
    fresh.fit(history)
    assert context.tokens == fresh.tokens


def test_replacing_the_last_message_costs_the_same_however_long_the_history_is(monkeypatch):
    applied, apply = [], View.apply
    monkeypatch.setattr(View, "apply", lambda view, event: applied.append(0) or apply(view, event))
    context, history = api.Context(1_000_000), [{"role": "user", "content": RULE}]
    for number in range(100):
        history += step(number, "A rock.")
        context.fit([*history, {"role": "user", "content": f"It is {number} o'clock."}])
    assert len(applied) < 100 * 10


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6)), max_size=8))
def test_any_run_of_rewinds_and_growth_gives_a_valid_request_of_this_history(moves):
    context, history, made = api.Context(8192, 1024), [{"role": "user", "content": RULE}], 0
    for back, forth in moves:
        history = history[: max(1, len(history) - 2 * back)] + steps(forth, made)
        made += forth
        sent = context.fit(history)
        assert context.tokens <= 8192 - 1024 and RULE in sent[0]["content"]
        tail = history[len(history) - len(sent) + 1 :]
        assert [m["role"] for m in sent[1:]] == ["assistant", "tool"] * (len(tail) // 2)
        assert sent[1::2] == tail[::2]
        assert set(re.findall(r"Step \d+\.", str(sent))) <= {m["content"] for m in history}


def test_images_and_the_words_beside_a_result_are_kept():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    content = [{"type": "text", "text": prose("log", 9000)}, image]
    result = {"type": "tool_result", "tool_use_id": "a", "content": content, "is_error": True}
    words = {"type": "text", "text": "Hurry.", "cache_control": {"type": "ephemeral"}}
    history = [
        {"role": "user", "content": [image]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "x", "input": {}}],
        },
        {"role": "user", "content": [result, words]},
    ]
    first, _, last = api.Context(32768, style="anthropic").fit(history)
    spilled, said = last["content"]
    assert first is history[0] and said == words and spilled["is_error"]
    assert "omitted" in spilled["content"][0]["text"] and spilled["content"][1] == image
    with pytest.raises(api.LowtideError, match=r"history\[2\].*style"):
        api.Context(32768).fit(history)


def test_the_benchmark_finds_the_two_bills_alike(tmp_path):
    trace = tmp_path / "trace.jsonl"
    trace.write_text("\n".join(map(json.dumps, [{"role": "user", "content": RULE}, *steps(25)])))
    command = [sys.executable, "-m", "benchmarks.embedded", "--window", "16384", trace]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    _, made, _, folds, _, own_folds, _ = done.stdout.splitlines()[2].strip("| ").split(" | ")
    assert made == "26" and folds == own_folds != "0"
