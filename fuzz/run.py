"""Coverage-guided fuzzing of the parsers. Each must give a result or a `LowtideError`.

    uv pip install atheris
    python fuzz/run.py TARGET -max_total_time=180      # `main` lists the targets
    python fuzz/run.py streams FILE      # one saved input again

Any other libFuzzer flag works too. The seeds are the tests' own samples, one JSON value a line,
and most mutations change a value inside a line, so that they get past the JSON parser. Each place
that raises is printed once as FAULT, its input is saved, and the run goes on. A hang (10 s)
or runaway memory (2 GB) ends the run.
"""

import asyncio
import io
import json
import random
import sys
import tempfile
import traceback
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import atheris
import msgspec
from ruamel.yaml import YAML

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "insight"), str(TESTS / "models")]

with atheris.instrument_imports(include=["lowtide"], enable_loader_override=False):
    import proxy
    import talk
    from scripted import OVERFLOWS, Say, call
    from scripted.formats import FORMATS as WIRES
    from test_importers import EVENTFUL

    from lowtide.agent.goal_options import parse_goal
    from lowtide.agent.progress import fault_in
    from lowtide.config import describe, edit
    from lowtide.config.document import parse
    from lowtide.config.mcp_entries import in_our_words
    from lowtide.config.settings import Settings
    from lowtide.context.engine import Engine
    from lowtide.context.journal import MemoryJournal
    from lowtide.context.settings import ContextSettings
    from lowtide.core import events as e
    from lowtide.core import hunks
    from lowtide.core.encoding import decode, encoding_of
    from lowtide.core.errors import LowtideError
    from lowtide.core.request import Request
    from lowtide.core.text import clean
    from lowtide.insight import doctor, export, page, sources, spend, spend_views, terminal
    from lowtide.insight.importers import Log
    from lowtide.insight.phrases import Phrasebook
    from lowtide.insight.replay import Recording, Replay
    from lowtide.models import chat, faults, listing, messages, responses  # noqa: F401
    from lowtide.models.stream import reply_in
    from lowtide.plugins.schema import read_arguments
    from lowtide.store import log, view_cache
    from lowtide.terminal.keyboard import KeyParser
    from lowtide.terminal.markdown import Markdown
    from lowtide.tools import instructions, notebook, templates
    from lowtide.tools.bash import Bash
    from lowtide.tools.document import TextFile, replacements
    from lowtide.tools.todo import Todos

SCRATCH = Path(tempfile.mkdtemp(prefix="lowtide-fuzz-"))
FILE, WORDS = SCRATCH / "input", Phrasebook()
DEFAULTS = Settings(home=SCRATCH, environment={})
DIALECTS = ["openai-compatible", "anthropic", "openai-responses"]
ODD = [None, True, 0, 1, -1, -2000, 2**31, 2**47, 2**63, 10**400, 0.5, 1e14, 1e-320, 1e308, -1e308]
ODD += [
    float("nan"),
    "",
    " ",
    "\0",
    "\ud83d",
    "汉",
    "9" * 5000,
    "${A}",
    "${B}",
    "http://[",
    [],
    {},
    [[]],
    [{}],
]
logged = msgspec.json.Decoder(e.Logged).decode


def finish(coroutine):
    with suppress(StopIteration):
        coroutine.send(None)


def examine(data):
    FILE.write_bytes(data)
    report = sources.measure(Log(FILE))
    terminal.report_text(report, WORDS, events=True).encode()
    export.write_csv(report, io.StringIO(), events=True)
    page.page(report, WORDS)
    msgspec.json.encode([report, doctor.diagnose(report)])
    Replay(Recording(Log(FILE).events()), DEFAULTS).compare().cells(WORDS)
    spend_views.spend_text(spend.spend_since(0, [FILE], DEFAULTS, e.Route("")), WORDS, 80)


def resume(data):
    with suppress(LowtideError):
        examine(data)
    journal = MemoryJournal(lambda: 2e9)
    for event in log.read(FILE):
        journal.view.apply(event)
    view_cache.save(FILE, journal.view, 0)
    engine = Engine(journal, ContextSettings(), e.Route("m", 32_768, 4_096), None)
    engine.close_open_calls()
    engine.intake().prompt("Go on")
    finish(engine.prepare())
    send_back(journal.view.items)
    finish(engine.compact())


def send_back(items):
    for dialect in DIALECTS:
        json.loads(talk.encoder(dialect).body(Request(talk.ENVELOPE, items, 100)))


def stream(data):
    lines = data.splitlines()
    headers = {"retry-after": data[-40:].decode("latin-1").strip('"\n')}
    str(faults.refusal(400, data.partition(b"\n")[0], headers)).encode()
    body = b"".join(b"data: %s\n\n" % line for line in lines) if len(lines) > 1 else data
    for dialect in DIALECTS:
        with suppress(LowtideError):
            reply = logged(msgspec.json.encode(reply_in(dialect, body)))
            reply.model = "m"
            own = talk.encoder(dialect).body(Request(talk.ENVELOPE, [talk.user("Hi"), reply], 100))
            json.loads(own)


def list_models(data):
    async def answer(*_, **__):
        yield data

    server = listing.ModelList(SimpleNamespace(stream=answer), "/v1/chat/completions")
    told = asyncio.run(server.about("m")).config
    msgspec.convert(msgspec.to_builtins(told), type(told))
    "".join(asyncio.run(server.names())).encode()


def listing_seeds():
    pricing = {"prompt": "0.000001", "completion": "0.000004", "input_cache_read": "0"}
    entry = {"id": "m", "context_length": 9000, "pricing": pricing, "owned_by": "x"}
    yield [{"data": [entry | {"architecture": {"input_modalities": ["image"]}}]}]
    yield [{"data": [{"model_name": "m", "model_info": {"input_cost_per_token": 1e-6}}]}]
    yield [{"default_generation_settings": {"n_ctx": 512}, "modalities": {"vision": True}}]


def configure(data):
    FILE.write_bytes(data)
    settings = Settings(patches=[FILE], home=SCRATCH, environment={"A": "sk-0123456789"})
    edit.with_model(FILE, "m", config={"images": True}, default=True)
    edit.with_row(FILE, "skills", {"folders": ["a"]})
    effective = describe.effective(settings)
    msgspec.json.encode(effective)
    YAML().dump(effective, io.StringIO())
    if (model := settings.model()).provider in DIALECTS:
        talk.PROVIDERS[model.provider](model).dialect.body(Request(talk.ENVELOPE, [], 100))


def read_call(data):
    text = data.decode(errors="replace")
    fault_in(e.Reply(clean(text)), ["bash"])
    for arguments in (Bash, Todos):
        with suppress(LowtideError):
            read_arguments("tool", arguments, text)
    parse_goal(clean(text).strip('"\n'))


def call_seeds():
    yield [{"command": "ls", "timeoutMs": 5}]
    yield [{"todos": [{"content": "Test it", "status": "pending"}]}]
    yield ["--until 'pytest -q' --max-steps=3 --max-cost 0.5 -- Port it"]
    yield ["<think>Hm</think> `a` <tool_call><function=bash>"]


def type_and_draw(data):
    text = "".join(value for value in parsed(data) if isinstance(value, str))
    text = text or data.decode(errors="replace")
    keys, reply = KeyParser(lambda _: None), Markdown(30)
    for start in range(0, len(text), 61):
        keys.feed(text[start : start + 61])
        keys.flush()
        reply.feed(text[start : start + 61])
        reply.preview()
    reply.close()


def terminal_seeds():
    yield ["a\x1b[13;2u\x1b[27;5;99~\x1b]11;x\x07\x1bOA\x1b[200~b\x1b[201~"]
    yield [
        "# a\n\n> 1. b **潮。**c\n>    ```py\n>    d\n",
        "\n| e |\n|---|\n| [f](g) |\n",
        "h " * 150,
    ]


def read_file(data):
    text = decode(data).replace("\\n", "\n")
    templates.parse(FILE, text.strip('"\n')).filled('a "b c"').encode()
    instructions._imports(text)
    hunks.unified(hunks.from_format_1(text))
    for value in parsed(data):
        with suppress(LowtideError):
            parse({"mcpServers": value}, "input")
            in_our_words({"mcpServers": value}, {})
    if encoding := encoding_of(data):
        document = notebook.opened(data) or TextFile("input", data, encoding)
        middle = len(document.text) // 2
        _, after = document.saved(replacements(document.text, [(middle, middle)], "a\nb"))
        hunks.unified(hunks.between("input", document.text, after)).encode()


def file_seeds():
    output = {"data": {"text/plain": ["1"], "image/png": "AA"}, "traceback": ["x"], "text": "y"}
    cell = {"cell_type": "code", "source": ["x = 1\n" * 30], "metadata": {}, "outputs": [output]}
    yield [{"cells": [cell], "metadata": {}, "nbformat_minor": 5}]
    yield ["---\ndescription: >\n  a\nuser-invocable: no\n---\n$1 $ARGUMENTS[0] @a.md `@b` !`ls`"]
    yield ["--- a/x\n+++ b/x\n@@ -1,1 +1,1 @@\n-a\n+b"]
    yield [
        {"a": {"command": ["b", "${C:-d}"], "timeout": 5000, "alwaysAllow": [], "env": {"A": 1}}}
    ]


def log_seeds():
    for records in EVENTFUL.values():
        FILE.write_bytes(as_lines(records))
        events = list(Log(FILE).events())
        rest = [e.Queued("Next"), e.Dequeued([1]), e.Pins(["Rule"]), e.Limit("m", 20_000)]
        rest += [e.Breaker(1, until=2.0), e.Note("Plan", 5, "todo"), e.Undo(1, [e.User("Back", 5)])]
        rest += [e.Reply("So", seconds=1.0, first_token=0.5, overtakes=1), e.TurnEnd("failed", "x")]
        rest += [e.ModeSet("read-only"), e.State("goal", {"until": "make"}), e.Continued()]
        rest += [e.Calibration(prompt=900, media=1_000), e.Summarising(until=2.0)]
        rest += [e.Summary(text="So far", method="model", earlier=0, through=4, reason="planned")]
        rest += [e.Rewind(4), e.FilesChanged(3, uncovered=["big"]), e.TakenBack(changes=[5])]
        for rest_event, seq in zip(rest, range(len(events) + 1, 99), strict=False):
            rest_event.seq = seq
        yield msgspec.to_builtins(events + rest)


def stream_seeds():
    seen = SimpleNamespace(model="m", body={"stream_options": {"include_usage": True}})
    say = Say("Looking at it", [call("bash", command="ls")], "Think first")
    usage = {"input": 90, "output": 9, "cached": 64, "written": 8}
    sys.modules["scripted.formats"].signature = lambda *_: "signed"
    for wire in WIRES.values():
        yield [
            event for part in wire.stream(seen, say, usage) for event in part if event != "[DONE]"
        ]
        yield [wire.whole(seen, say, usage)]
        yield [wire.stream_error("Overloaded", "api_error"), "Wed, 21 Oct 2026 07:28:00 GMT"]
    details = [{"type": "reasoning.text", "text": "Hm", "index": 0}]
    delta = {"reasoning": "Hm", "reasoning_details": details, "content": [{"text": "So"}]}
    yield [{"choices": [{"delta": delta, "finish_reason": "stop"}]}] * 2
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "s", "index": 0}]
    choice = {"delta": {"thinking_blocks": blocks}, "usage": {"prompt_tokens": 9, "cost": 0.1}}
    yield [{"choices": [choice | {"finish_reason": "stop"}]}] * 2
    figures = defaultdict(lambda: 4096)
    yield from ([{"error": {"message": text.format_map(figures)}}] for text in OVERFLOWS.values())


def settings_seeds():
    shown = describe.effective(DEFAULTS)
    config = shown["models"][0]["config"] | {"apiKey": "${A}", "headers": {"x-key": "${A}"}}
    model = {"id": "m", "provider": "anthropic", "config": config | {"extraBody": {"a": [1]}}}
    yield [{"models": [model]}]
    yield from ([{"models": [model], "plugins": [row]}] for row in shown["plugins"])


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def parsed(data):
    for line in data.splitlines():
        with suppress(ValueError):
            yield json.loads(line)


def mutate(data, most, seed):
    chance = random.Random(seed)
    with suppress(ValueError, IndexError, RecursionError):
        if chance.random() < 0.9:
            spots = list(places(values := list(parsed(data))))
            (holder, key), (donor, name) = chance.choice(spots), chance.choice(spots)
            # A value of the same type gets past a typed decoder too.
            alike = [odd for odd in ODD if type(odd) is type(holder[key])]
            graft = chance.choice([donor[name], chance.choice(ODD), *chance.choices(alike, k=2)])
            graft = json.loads(json.dumps(graft))
            if (move := chance.random()) < 0.15:
                del holder[key]
            elif move < 0.3 and isinstance(holder, list):
                holder.insert(key, json.loads(json.dumps(chance.choice(holder))))
            else:
                holder[name if move < 0.4 and isinstance(holder, dict) else key] = graft
            return as_lines(values)[:most]
    return atheris.Mutate(data, most)


def main(name, *flags):
    target, seeds = {
        "log": (resume, log_seeds),
        "importers": (examine, lambda: [*EVENTFUL.values(), *log_seeds()]),
        "streams": (stream, stream_seeds),
        "listing": (list_models, listing_seeds),
        "settings": (configure, settings_seeds),
        "files": (read_file, file_seeds),
        "calls": (read_call, call_seeds),
        "terminal": (type_and_draw, terminal_seeds),
        "gateway": (proxy.shape, proxy.seeds),
    }[name]
    (corpus := SCRATCH / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(as_lines(seed))
    found = set()

    def attempt(data):
        try:
            target(data)
        except LowtideError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            at = [frame for frame in frames if "lowtide" in frame.filename] or frames
            if (place := f"{at[-1].filename}:{at[-1].lineno} {type(error).__name__}") not in found:
                found.add(place)
                (saved := SCRATCH / f"fault-{len(found)}").write_bytes(data)
                print(f"FAULT {place}: {str(error)[:200]!r} in {saved}", flush=True)

    where = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    limits = ["-timeout=10", "-max_len=20000", f"-artifact_prefix={SCRATCH}/"]
    atheris.Setup([name, *limits, *flags, *where], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
