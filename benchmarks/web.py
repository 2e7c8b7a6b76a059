"""How fast the web UI opens a long session, and how smoothly it scrolls, in a real browser.

    python benchmarks/web.py [--steps 5000] [--runs 5]
    python benchmarks/web.py --picture docs/images/web.png

The session is made-up work, run through the real agent against the tests' scripted model.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from lowtide.agent.agent import Agent
from lowtide.agent.options import Options

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted import Drip, Say, Server, call

COMMAND = str(Path(sys.executable).with_name("lowtide"))
PARTS = ["harmonics", "datum", "stations", "predict", "surge", "currents", "almanac", "export"]
TASKS = [
    "Move the tide tables to the new chart datum, and keep the old API working",
    "Now the harmonic constituents: M2 and S2 drift over a long forecast",
    "把潮位站的时区处理统一成 UTC",
    "Add storm surge to the prediction, behind a flag",
    "Tidy the exports, then run everything once more",
]
SCROLL = """async ([selector, frames, pixels]) => {
    const box = document.querySelector(selector), times = [];
    let last = await new Promise(requestAnimationFrame);
    while (times.length < frames) {
        box.scrollTop += pixels;
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
    }
    return times;
}"""


def step(rng: random.Random, workspace: Path, number: int, slow: bool) -> Say:
    part = rng.choice(PARTS)
    name, roll = f"tides/{part}_{number}.py", rng.random()
    size = 2_500 if roll > 0.985 else min(260, int(rng.lognormvariate(3.9, 0.8)) + 5)
    text = "".join(
        f"{part}_{number}_{n} = level(phase={rng.random():.3f}, metres={rng.random():.2f})\n"
        for n in range(size)
    )
    if roll < 0.2:
        made = call("write", file_path=name, content=text[:2_400])
    else:
        (workspace / name).write_text(text)
        command = f"cat tides/api.py {name}" + f" && sleep {rng.random() * 2:.1f}" * slow
        made = call("bash", command=command) if roll > 0.9 else call("read", file_path=name)
    thought = f"The {part} table is next; check its units before changing it. " * rng.randrange(12)
    said = f"Checking `{part}` against the **new datum**." if rng.random() < 0.3 else ""
    return Say(said, [made], thought or None)


async def generate(folder: Path, steps: int, pace: float = 0.0) -> str:
    """Returns the session's id. `pace` is the wait before each piece of a reply."""
    rng, home, workspace = random.Random(7), folder / "home", folder / "tide-tables"
    home.mkdir(exist_ok=True)
    (workspace / "tides").mkdir(parents=True, exist_ok=True)
    (workspace / "tides/api.py").write_text("from tides import level\n")
    with Server(131_072, keep=False) as server:
        (home / "config.yml").write_text(json.dumps({"models": [server.model()]}))
        options = Options(workspace=workspace, home=home, permission_mode="full-access")
        async with await Agent.open(options) as agent:
            for turn, first in enumerate(range(0, steps, 40)):
                numbers = range(first, min(steps, first + 40) - 1)
                said = [step(rng, workspace, number, pace > 0) for number in numbers]
                said.append(Say("That part is done, and its checks pass."))
                server.script(*(Drip(say, pace) if pace else say for say in said))
                outcome = await agent.submit(TASKS[turn % len(TASKS)])
                if outcome.status != "done":
                    sys.exit(outcome.text)
            return agent.session.id


@contextmanager
def served(folder: Path, session: str) -> Iterator[str]:
    command = [COMMAND, "web", "--no-open", "--session", session]
    environment = os.environ | {"LOWTIDE_HOME": str(folder / "home")}
    with subprocess.Popen(
        command, cwd=folder / "tide-tables", env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def measure(browser: Browser, folder: Path, session: str, runs: int) -> None:
    """Each run has a new server, so that nothing is cached in it."""
    chat, stats, frames = [], [], []
    for _ in range(runs):
        with served(folder, session) as url, browser.new_page() as page:
            started = time.perf_counter()
            page.goto(url)
            page.evaluate("new Promise(requestAnimationFrame)")
            chat.append(time.perf_counter() - started)
            frames += page.evaluate(SCROLL, ["#scroller", 600, -100])
            rows = page.locator("#transcript [data-seq]").count()
            started = time.perf_counter()
            page.goto(page.url.replace("chat/", "stats?of="))
            page.evaluate("new Promise(requestAnimationFrame)")
            stats.append(time.perf_counter() - started)
    for name, times in (("chat", chat), ("stats", stats)):
        print(f"open {name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")
    print(f"{rows:,} rows were loaded on the way up")
    centiles = statistics.quantiles(frames, n=100)
    print(
        f"frames, scrolling up 100 px each: median {centiles[49]:.1f} ms, "
        f"95th centile {centiles[94]:.1f}, 99th {centiles[98]:.1f}, worst {max(frames):.1f}"
    )


def photograph(browser: Browser, folder: Path, session: str, picture: Path) -> None:
    size = {"viewport": {"width": 1440, "height": 1000}, "device_scale_factor": 1.25}
    with served(folder, session) as url, browser.new_page(**size) as page:
        page.goto(url)
        page.goto(page.url.replace("chat/", "stats?of="))
        page.screenshot(path=picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--picture", type=Path, help="save the stats tab of 240 steps instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        steps, pace = (240, 0.02) if given.picture else (given.steps, 0.0)
        session = asyncio.run(generate(folder, steps, pace))
        size = (folder / "home/sessions" / session / "log.jsonl").stat().st_size
        print(f"{steps:,} steps, a log of {size / 1e6:.1f} MB")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            if given.picture:
                photograph(browser, folder, session, given.picture)
            else:
                measure(browser, folder, session, given.runs)


if __name__ == "__main__":
    main()
