"""The scratch project of the tour: a tide predictor with one wrong constant and noisy logs."""

import random
from collections.abc import Callable
from pathlib import Path

RULE = "Never edit anything under legacy/."
BURIED = "gauge G-417 at Kinsale is offset by 0.31 m"  # in the middle of the build log
PORTS = ("brest", "cadiz", "dover", "galway", "hull", "kiel", "leith", "oban", "porto", "vigo")
YEARS = range(2001, 2031)

_MODEL = '''"""Predicts the height of the tide."""

from math import cos, tau

M2_PERIOD_HOURS = 12.24


def height(hours: float, amplitude: float) -> float:
    return amplitude * cos(tau * hours / M2_PERIOD_HOURS)
'''
_WEATHER = (
    "calm water",
    "a light swell",
    "a strong onshore wind",
    "heavy rain",
    "falling pressure",
)


def build(workspace: Path) -> None:
    """Each kind of file is sized for the mechanism that it is there to set off."""
    chance = random.Random(0)

    def reading(_: int) -> str:
        return (
            f"high water came {chance.randint(9, 59)} minutes later than the table predicted, "
            f"with {chance.choice(_WEATHER)} before it and {chance.choice(_WEATHER)} after"
        )

    def checked(number: int) -> str:
        if number == 1_700:
            return f"note: {BURIED}"
        return f"check {number} of the harmonic tables for {chance.choice(PORTS)} passed"

    ending = "FAILED test_high_water: the M2 period is 12.24 h, expected 12.42 h\n"
    files = {
        "tides/model.py": _MODEL,
        "legacy/model.py": _MODEL,
        "logs/build.log": _lines(checked, 4_000) + ending,
        **{f"ports/{port}.txt": _lines(reading, 130) for port in PORTS},
        **{f"logs/{port}.log": _lines(reading, 130) for port in PORTS},
        **{f"archive/{year}.txt": _lines(reading, 230) for year in YEARS},
    }
    for name, text in files.items():
        path = workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _lines(line: Callable[[int], str], count: int) -> str:
    return "".join(f"{line(number)}\n" for number in range(count))
