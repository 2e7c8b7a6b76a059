import json

import pytest

from lowtide.context.journal import MemoryJournal
from lowtide.core import events
from lowtide.core.prices import Prices, Usage
from lowtide.core.tokens import message_tokens
from lowtide.insight.stats import Stats


class Story:
    """Writes a session in which each request hits all of the last, unless told otherwise."""

    prices = Prices(input=1, output=4, cache_read=0.02)

    def __init__(self):
        self.now, self.cached = 1e9, 0
        self.journal = MemoryJournal(lambda: self.now)
        self.add = self.journal.append
        self.add(events.Header(1, "story", "/work"))
        self.add(events.Envelope("", [], 1_000, 1_000))
        self.switch("m")

    def switch(self, model):
        self.model, self.cached = model, 0
        self.add(events.Route(model, 1_000_000, 8_000, 800_000, self.prices, 300))

    def user(self, text="Mend the parser"):
        self.add(events.User(text, message_tokens(text)))

    def step(self, result=500, tool="bash", *, hit=None, model=2, tools=1, text="ok", **given):
        """`result` is its size in tokens; None ends the turn."""
        spill, given = given.pop("spill", None), given or {"command": "make"}
        size = self.journal.view.size
        usage = Usage(size, 50, self.cached if hit is None else hit)
        call = events.Call(f"c{self.journal.view.seq}", tool, json.dumps(given, ensure_ascii=False))
        self.now += model
        reply = events.Reply(calls=[] if result is None else [call], model=self.model, usage=usage)
        reply.cost, reply.tokens = self.prices.cost(usage), 50
        reply.first_token, reply.seconds = model / 4, model
        self.add(reply)
        self.cached = size
        if result is None:
            self.add(events.TurnEnd("done"))
        else:
            self.now += tools
            self.add(events.Result(call.id, tool, text, result, spill=spill, seconds=tools))

    def steps(self, count, *arguments, **options):
        for _ in range(count):
            self.step(*arguments, **options)

    def compact(self):
        view = self.journal.view
        usage = Usage(view.size, 1_000, self.cached)
        self.add(events.Attempt("summary", self.model, usage, self.prices.cost(usage), 5))
        self.add(
            events.Checkpoint(
                through=view.seq, summary="So far", tokens=3_000, reason="manual", seconds=5
            )
        )
        self.cached = 0

    @property
    def events(self):
        return list(self.journal.events())

    @property
    def report(self):
        return Stats(self.events).report()


@pytest.fixture
def story():
    told = Story()
    told.user()
    return told


@pytest.fixture
def jsonl(tmp_path):
    def write(records, name="log.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write
