"""What lowtide saved on another harness's session, or would have."""

from pathlib import Path

from msgspec import Struct

from lowtide.config.settings import Settings
from lowtide.insight.importers import Log
from lowtide.insight.replay import Recording, Replay


class Savings(Struct, frozen=True):
    """In USD, and None where prices are unknown. `saved` is net, and may be negative."""

    spent: float | None
    saved: float | None
    estimated: bool  # by a replay: the session ran without lowtide, and this is what it would save


def savings_of(path: Path, settings: Settings) -> Savings:
    recording = Recording(Log(path).events())
    totals = recording.report.totals
    if totals.saved is not None:
        return Savings(totals.cost, totals.saved, estimated=False)
    return Savings(totals.cost, would_save(recording, settings), estimated=True)


def would_save(recording: Recording, settings: Settings) -> float | None:
    route = recording.route
    if not (recording.report.steps and route and route.prices and route.window):
        return None
    return Replay(recording, settings, own_envelope=True).saving()
