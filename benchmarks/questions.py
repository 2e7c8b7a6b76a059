"""Materials for the question test: can a reader work from a checkpoint?

    python -m benchmarks.questions TRACE.jsonl FOLDER [FOLDS]

It plays a recording (one Chat Completions message a line) through the engine with the default
settings, and stops at each fold for a real model's summary. Run it again after saving one.

    FOLDER/N/request.txt   the summary request, whole: give it to a model that has seen nothing else
    FOLDER/N/summary.md    that model's answer, which you save
    FOLDER/N/later.txt     the next steps of the recording: for whoever writes the questions
    FOLDER/N/context.txt   the checkpoint and the tail: all that the reader sees
"""

import asyncio
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from lowtide.context.compaction.summary import SummaryModel
from lowtide.context.engine import Engine
from lowtide.context.intake import Output
from lowtide.context.journal import MemoryJournal
from lowtide.context.recall import text_of
from lowtide.context.settings import ContextSettings
from lowtide.core.events import Call, Item, Reply, Route, TurnEnd
from lowtide.core.live import Emit
from lowtide.core.prices import Prices, Usage
from lowtide.core.request import Request
from lowtide.core.tokens import estimate

ROUTE = Route("model", 1_000_000, 64_000, prices=Prices(input=2.5, output=10, cache_read=0.1))
LATER = 160  # messages


class Waiting(BaseException):
    """A summary has yet to be written."""


def as_text(items: Iterable[Item]) -> str:
    return "\n\n".join(f"[{type(item).__name__.lower()}]\n{text_of(item)}" for item in items) + "\n"


def reply_of(message: dict) -> Reply:
    calls = [
        Call(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    ]
    return Reply(message.get("content") or "", message.get("reasoning_content"), calls)


def recorded(message: dict) -> str:
    said = text_of(reply_of(message)) if message["role"] == "assistant" else message["content"]
    return f"[{message['role']}]\n{said}\n\n"


async def play(messages: list[dict], folder: Path, folds: int) -> None:
    made = 0

    async def summary(request: Request, _: Emit) -> Reply:
        (here := folder / str(made + 1)).mkdir(parents=True, exist_ok=True)
        (here / "request.txt").write_text(as_text(request.items))
        if not (here / "summary.md").exists():
            raise Waiting(f"Save a model's answer to {here}/request.txt as summary.md beside it.")
        text = (here / "summary.md").read_text()
        return Reply(text, usage=Usage(0, estimate(text)))

    journal = MemoryJournal(lambda: 1.0)
    engine = Engine(journal, ContextSettings(), ROUTE, SummaryModel(ROUTE.model, summary))
    engine.begin("You are a coding agent.", [])
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            asked = (c for c in engine.view.open_calls() if c.id == message["tool_call_id"])
            for call in list(asked):
                engine.intake(1).results([(call, Output(message["content"] or ""))])
            continue
        engine.close_open_calls()
        if message["role"] == "user":
            engine.intake().prompt(message["content"])
        elif message["role"] == "assistant":
            earlier = engine.view.checkpoint
            request = await engine.prepare()
            if engine.view.checkpoint is not earlier:
                made += 1
                (folder / f"{made}/context.txt").write_text(as_text(request.items))
                later = "".join(map(recorded, messages[at : at + LATER]))
                (folder / f"{made}/later.txt").write_text(later)
                if made == folds:
                    return
            reply = reply_of(message)
            reply.usage = Usage(engine.view.size, 0, cache_read=engine.view.size)
            if not engine.record(reply).calls:
                journal.append(TurnEnd("done"))


def main(trace: str, folder: str, folds: str = "2") -> None:
    messages = [json.loads(line) for line in Path(trace).read_bytes().splitlines()]
    try:
        asyncio.run(play(messages, Path(folder), int(folds)))
    except Waiting as waiting:
        print(waiting)


if __name__ == "__main__":
    main(*sys.argv[1:])
