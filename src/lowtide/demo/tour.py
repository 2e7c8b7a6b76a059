"""Running the tour in a scratch home and workspace, and printing it as the terminal would."""

import asyncio
import shutil
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from msgspec import structs
from prompt_toolkit.output import create_output

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options
from lowtide.core.errors import LowtideError
from lowtide.core.events import Checkpoint, Event
from lowtide.core.live import Live
from lowtide.demo import project
from lowtide.demo.model import ScriptedModel, Step
from lowtide.demo.script import CHAPTERS, LARGE, SMALL, Chapter
from lowtide.insight.terminal import stats_text
from lowtide.plugins import Host
from lowtide.terminal.rows import ACCENT, BOLD, DIM, block, paint
from lowtide.terminal.status import status_rows
from lowtide.terminal.transcript import Transcript

_WORD, _PAUSE = 0.008, 0.7  # seconds, on a terminal
_WIDEST = 100
_OPENING = (
    "The agent, the engine and the tools are real, and work in a scratch folder. The model is "
    "scripted, and its token counts, cache hits and prices are simulated."
)
_STATS = "/stats reads all this back from the session's log. Here the figures are simulated."
_CLOSING = "To work with a real model, run `lowtide`. It leads you through choosing one."


def _model(name: str, window: int, output: int) -> dict[str, object]:
    config = {
        "contextWindow": window,
        "maxOutputTokens": output,
        "prices": {"input": 1.0, "cacheRead": 0.1, "output": 4.0},
    }
    return {"id": name, "provider": "scripted", "config": config}


_SETTINGS = {
    "models": [_model(SMALL, 32_000, 2_000), _model(LARGE, 1_000_000, 32_000)],
    "plugins": [
        {"id": "compaction-micro", "config": {"clearableTools": ["read"], "retainRecent": 1}},
        {"id": "context-planner", "config": {"patience": 1}},  # the tour is short
        # These would bring in the user's own files, or reach the network.
        *(
            {"id": row, "disabled": True}
            for row in ("instructions", "skills", "tool-web-fetch", "tool-web-search")
        ),
    ],
}


async def tour(folder: Path) -> Options:
    """Run the tour in `folder`. Return the options that open its session again."""
    paced, output = sys.stdout.isatty(), create_output(sys.stdout)
    model = ScriptedModel(_WORD if paced else 0)
    options = _options(folder, model)
    project.build(folder / "tides")

    def width() -> int:
        return min(_WIDEST, shutil.get_terminal_size().columns - 1)

    async def heading(title: str, explanation: str) -> None:
        rows = block(title, f"{BOLD} {ACCENT}", width()) + block(explanation, ACCENT, width())
        transcript.add(title, rows)
        await asyncio.sleep(_PAUSE if paced else 0)

    transcript = Transcript(lambda rows: paint(output, rows), width)
    # Full access spares the need for a sandbox. The script's commands only read scratch files.
    unconfined = structs.replace(options, permission_mode="full-access")
    async with await Agent.open(unconfined, transcript) as agent:
        await heading("lowtide demo", _OPENING)
        for number, chapter in enumerate(CHAPTERS, 1):
            await heading(f"{number}. {chapter.title}", chapter.explanation)
            if chapter.model != agent.host.model.id:
                transcript.prompt(command := f"/model {chapter.model}")
                transcript.say((await agent.submit(command)).text)
                model.drop_cache()
            await _play(agent, model, chapter, transcript)
            transcript.add("status", status_rows(agent, transcript.activity, width()))
        await heading(f"{len(CHAPTERS) + 1}. Stats", _STATS)
        transcript.prompt("/stats")
        transcript.say(stats_text(agent.session.events(), width()))
        transcript.add("closing", block(_CLOSING, ACCENT, width()))
        return structs.replace(options, session=agent.session.id, permission_mode="workspace-write")


def _options(folder: Path, model: ScriptedModel) -> Options:
    def plug_in(host: Host) -> None:
        host.providers["scripted"] = lambda _: model

    return Options(
        workspace=folder / "tides", home=folder / "home", patches=[_SETTINGS], plugins=[plug_in]
    )


async def _play(
    agent: Agent, model: ScriptedModel, chapter: Chapter, transcript: Transcript
) -> None:
    shown: list[Event] = []

    def watch(event: Live) -> None:
        if isinstance(event, Event) and chapter.until(event):
            shown.append(event)
        if isinstance(event, Checkpoint) and event.reason == "planned":
            transcript.remark(f"Why: {event.why}.", DIM, " ")

    def script() -> Iterator[Step]:
        yield from takewhile(lambda _: not shown, chapter.steps)
        yield chapter.answer

    model.script, stop = script(), agent.subscribe(watch)
    outcome = await agent.submit(chapter.prompt)
    stop()
    if outcome.status != "done":
        raise LowtideError(f"The tour stopped at {chapter.title}: {outcome.text}")
