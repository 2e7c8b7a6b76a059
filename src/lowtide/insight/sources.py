"""Finding session logs, ours and other harnesses', and measuring one. Nothing is written."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lowtide.core.errors import UsageError
from lowtide.insight.importers import Log
from lowtide.insight.report import Report
from lowtide.insight.stats import Stats
from lowtide.store.sessions import Sessions

# The variable that moves a harness's folder, the folder's usual place, and its logs within it.
_ELSEWHERE = (
    ("DSH_HOME", ".dsh", "sessions/*/*/session*.jsonl*"),
    ("CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    ("CODEX_HOME", ".codex", "sessions/**/*.jsonl"),
    ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/**/*.jsonl"),
)


def locate(wanted: str | None, sessions: Sessions) -> Path:
    """A file, a session's folder or id, or else this folder's latest session, or any latest."""
    if wanted is None:
        return sessions.log_of(sessions.chosen(None))
    path = Path(os.path.expanduser(wanted))  # noqa: PTH111 - pathlib's raises on an unknown user
    if os.path.isdir(path):  # noqa: PTH112 - and its tests raise on a name that is too long
        logs = [*path.glob("log.jsonl"), *path.glob("session*.jsonl*")]
        if not logs:
            raise UsageError(f"{path} is a folder with no session log in it. Name a file.")
        return max(logs)
    if os.path.exists(path):  # noqa: PTH110
        return path
    if "/" in wanted or "." in wanted:
        raise UsageError(f"There is no file {wanted}. Name a log file, or a session by its id.")
    return sessions.log_of(wanted)


def recent(
    sessions: Sessions, most: int, environment: Mapping[str, str] = os.environ
) -> list[Path]:
    """The latest logs of all harnesses, newest first."""
    paths = [sessions.log_of(name) for name in islice(_own(sessions), most)]
    for variable, usual, pattern in _ELSEWHERE:
        with suppress(OSError):
            paths += Path(environment.get(variable) or Path.home() / usual).glob(pattern)
    stamped = []
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                stamped.append((path.stat().st_mtime, path))
    return [path for _, path in sorted(stamped, reverse=True)[:most]]


def measure(log: Log, progress: Callable[[int], object] = int) -> Report:
    report = Stats(log.events(progress)).report()
    report.skipped = dict(log.skipped.most_common())
    return report


def _own(sessions: Sessions) -> Iterator[str]:
    return (listing.id for listing in sessions.listings() if not listing.subagent)
