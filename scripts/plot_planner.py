"""Draw the context size of one session, run without and with the planner, as SVG.

Usage: python scripts/plot_planner.py WITHOUT.jsonl WITH.jsonl > docs/images/planner.svg
"""

import sys
from pathlib import Path

from lowtide.core.events import Reply
from lowtide.store import log

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 320, 56, 130, 30, 40
LINES = (("planner off", "#8a939b"), ("planner on", "#0b7285"))


def sizes(path):
    return [e.usage.input for e in log.read(Path(path)) if isinstance(e, Reply) and e.usage]


def drawing(runs):
    steps, peak = max(map(len, runs)), max(map(max, runs))

    def x(step):
        return round(LEFT + step / steps * (WIDTH - LEFT - RIGHT), 1)

    def y(tokens):
        return round(HEIGHT - BOTTOM - tokens / peak * (HEIGHT - TOP - BOTTOM), 1)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13" fill="#495057">'
    )
    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>'
    yield f'<text x="{LEFT}" y="18">tokens in the context, by step</text>'
    for tokens in range(0, peak, 100_000):
        yield f'<path d="M{LEFT} {y(tokens)}H{x(steps)}" stroke="#e3e6e8"/>'
        yield f'<text x="{LEFT - 8}" y="{y(tokens) + 4}" text-anchor="end">{tokens // 1000}k</text>'
    for step in range(0, steps, 100):
        yield f'<text x="{x(step)}" y="{HEIGHT - BOTTOM + 20}" text-anchor="middle">{step}</text>'
    for run, (name, colour) in zip(runs, LINES, strict=True):
        points = " ".join(f"{x(step)},{y(tokens)}" for step, tokens in enumerate(run))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield f'<text x="{x(steps) + 8}" y="{y(run[-1]) + 4}" fill="{colour}">{name}</text>'
    yield "</svg>"


if __name__ == "__main__":
    print("\n".join(drawing([sizes(path) for path in sys.argv[1:3]])))
