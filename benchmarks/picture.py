"""`python -m benchmarks.picture docs/images/web.png` photographs the stats of made-up work."""

import random
import sys
from pathlib import Path

from scripted import Drip, Say, call

from benchmarks.harness import FULL_ACCESS, Bench
from benchmarks.web import chromium, open_stats, served

PARTS = ["harmonics", "datum", "stations", "predict", "surge", "currents", "almanac", "export"]
TASKS = [
    "Move the tide tables to the new chart datum, and keep the old API working",
    "Now the harmonic constituents: M2 and S2 drift over a long forecast",
    "把潮位站的时区处理统一成 UTC",
    "Add storm surge to the prediction, behind a flag",
    "Tidy the exports, then run everything once more",
]


def step(rng: random.Random, workspace: Path, number: int) -> Say:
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
        command = f"cat tides/api.py {name} && sleep {rng.random() * 2:.1f}"
        made = call("bash", command=command) if roll > 0.9 else call("read", file_path=name)
    thought = f"The {part} table is next; check its units before changing it. " * rng.randrange(12)
    said = f"Checking `{part}` against the **new datum**." if rng.random() < 0.3 else ""
    return Say(said, [made], thought or None)


def main(picture: str) -> None:
    rng, size = random.Random(7), {"width": 1440, "height": 1000}
    with Bench(quick=False, dsh=None).site(window=262_144) as site:
        site.workspace = site.folder / "tide-tables"
        (site.workspace / "tides").mkdir(parents=True)
        (site.workspace / "tides/api.py").write_text("from tides import level\n")
        for turn in range(6):
            said = [step(rng, site.workspace, turn * 40 + number) for number in range(39)]
            said.append(Say("That part is done, and its checks pass."))
            site.server.script(*(Drip(say, 0.02) for say in said))
            site.measure(
                "run", *FULL_ACCESS, *["--continue"] * bool(turn), TASKS[turn % len(TASKS)]
            )
        with chromium() as browser, served(site) as (_, url):
            page = browser.new_page(viewport=size, device_scale_factor=1.25)
            page.goto(url)
            open_stats(page)
            page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
