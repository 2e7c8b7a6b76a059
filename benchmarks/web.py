"""How fast the web UI opens a session, and how smoothly it scrolls, in a real browser."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks import logs
from benchmarks.harness import Bench, Run, Site, Table, percentiles, require

_PAINTED = "new Promise(requestAnimationFrame)"
_SCROLL = """async ([selector, frames, pixels]) => {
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


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Web UI",
        "In Chromium, with a new server for each run. Ready is launch to the printed URL; a page "
        "is timed to its first frame. A frame scrolls the chat 100 px. Memory is the server's.",
        ("steps", "ready ms", "chat ms", "stats ms", "frame p50 ms", "frame p99 ms", "peak MB"),
    )
    with chromium() as browser:
        for steps in (50, bench.size(5_000, 500)):
            with bench.site() as site:
                logs.store(site, "old", steps)
                table.add(steps, *bench.medians(lambda: _visit(browser, site), 3))
    yield table


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def served(site: Site) -> Iterator[tuple[Run, str]]:
    """The web UI on the latest session, and its URL."""
    command = ("web", "--no-open", "--port", 0, "--session", site.sessions.latest())
    with site.launch(*command, stdout=PIPE, stderr=DEVNULL) as run:
        url = run.process.stdout.readline().decode().strip()
        require(url.startswith("http://"), "`lowtide web` printed no URL")
        yield run, url


def open_stats(page: Page) -> None:
    require(page.goto(page.url.replace("chat/", "stats?of=")).ok, "the stats page failed")
    page.evaluate(_PAINTED)


def _visit(browser: Browser, site: Site) -> list[float]:
    with browser.new_page() as page, served(site) as (run, url):
        ready = time.time()
        page.goto(url)
        page.evaluate(_PAINTED)
        chat = time.time() - ready
        frames = page.evaluate(_SCROLL, ["#scroller", 120, -100])
        require(page.locator("#transcript [data-seq]").count(), "the chat is empty")
        started = time.time()
        open_stats(page)
        stats = time.time() - started
        page.close()
    return [run.until(ready), chat * 1e3, stats * 1e3, *map(float, percentiles(frames)), run.peak]
