"""A conversation with a provider, without the agent."""

import asyncio
import json

import msgspec

from lowtide.config.model import Model, ModelConfig
from lowtide.core.events import Checkpoint, Envelope, Ledger, Quote, Result, ToolSpec, User
from lowtide.core.request import Request
from lowtide.models import PROVIDERS

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
ENVELOPE = Envelope("You write code.", [ToolSpec("bash", "Run a command.", SCHEMA)], 0, 0)
NO_TOOLS = Envelope("You write code.", [], 0, 0)


def connect(entry):
    config = msgspec.convert(entry["config"], ModelConfig)
    name = config.model or entry["id"]
    model = Model(entry["id"], entry["provider"], name, config.base_url, config, "TEST_KEY")
    return PROVIDERS[model.provider](model)


def encoder(dialect, name="m", url="http://127.0.0.1/v1", **config):
    """The part of a provider that writes bodies. It opens no connection."""
    return connect({"id": name, "provider": dialect, "config": {"baseURL": url, **config}}).dialect


def body(encoding, items, envelope=ENVELOPE, **options):
    return json.loads(encoding.body(Request(envelope, items, 1000, **options)))


def user(text):
    return User(text, 0)


def result(call_id, text="ok", **more):
    return Result(call_id, "bash", text, 0, **more)


def checkpoint(*words, record="The record."):
    ledger = Ledger([Quote(seq, text, 0) for seq, text in enumerate(words)])
    return Checkpoint(
        through=0, opening="Earlier:", ledger=ledger, record=record, tokens=0, reason="manual"
    )


class Talk:
    """Keeps the history as the agent would: every call gets a result."""

    def __init__(self, entry, items=(), envelope=ENVELOPE):
        self.id, self.provider, self.envelope = entry["id"], connect(entry), envelope
        self.items, self.signals = list(items), []
        self._runner = asyncio.Runner()
        self.run = self._runner.run

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.provider.aclose())
        self._runner.close()

    def add(self, *items):
        for item in items:
            item.seq = len(self.items) + 1
            self.items.append(item)

    def ask(self, items, max_tokens=1000, **options):
        request = Request(self.envelope, items, max_tokens, **options)
        return self.run(self.provider.complete(request, self.signals.append))

    def step(self, text=None, **options):
        if text is not None:
            self.add(user(text))
        reply = self.ask(self.items, **options)
        reply.model = self.id
        self.add(reply, *(result(call.id) for call in reply.calls))
        return reply

    def emitted(self, kind):
        return [signal for signal in self.signals if isinstance(signal, kind)]


def once(entry, text="Hello", **options):
    with Talk(entry) as talk:
        return talk.step(text, **options)
