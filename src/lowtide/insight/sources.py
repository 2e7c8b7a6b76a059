"""Finding session logs, ours and other harnesses', and measuring one. Nothing is written."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from lowtide.core.errors import UsageError
from lowtide.insight.importers import Log
from lowtide.insight.report import Report
from lowtide.insight.stats import Stats
from lowtide.store.sessions import Listing, Sessions

# The variable that moves a harness's folder, the folder's usual place, and its logs within it.
_ELSEWHERE = (
    ("DSH_HOME", ".dsh", "sessions/*/*/session*.jsonl*"),
    ("CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    ("CODEX_HOME", ".codex", "sessions/**/*.jsonl*"),
    ("CODEX_HOME", ".codex", "archived_sessions/**/*.jsonl*"),
    ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/**/*.jsonl"),
)
_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd")
_DEEPEST = 4  # folders below a named one: ~/.codex has sessions/YEAR/MONTH/DAY


def locate(wanted: str | None, sessions: Sessions) -> Path:
    """A file, a folder's latest log, a session by its id, or else the latest session."""
    return named(wanted, sessions)[0]


def named(wanted: str | None, sessions: Sessions) -> list[Path]:
    """As `locate`, but with all of a folder's logs, newest first."""
    if wanted is None:
        return [sessions.log_of(sessions.chosen(None))]
    path = Path(os.path.expanduser(wanted))  # noqa: PTH111 - pathlib's raises on an unknown user
    if os.path.isdir(path):  # noqa: PTH112 - and its tests raise on a name that is too long
        if not (logs := _in_folder(path)):
            raise UsageError(
                f"{path} is a folder with no session log in it. Name a file.",
                code="not-a-log",
                path=path,
            )
        return logs
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    if "/" in wanted or "." in wanted:
        raise UsageError(
            f"There is no file {wanted}. Name a log file, or a session by its id.",
            code="no-log",
            path=wanted,
        )
    return [sessions.log_of(wanted)]


def recent(
    sessions: Sessions, most: int, environment: Mapping[str, str] = os.environ
) -> list[Path]:
    """The latest logs of all harnesses, newest first."""
    own = [sessions.log_of(listing.id) for listing in islice(_own(sessions), most)]
    return _newest_first([*own, *_elsewhere(environment)])[:most]


def written_since(
    sessions: Sessions, moment: float, environment: Mapping[str, str] = os.environ
) -> list[Path]:
    """Every log that may hold a request made since then: ours first, then other harnesses'."""
    lately = takewhile(lambda listing: listing.updated >= moment, _own(sessions))
    own = [sessions.log_of(listing.id) for listing in lately]
    return own[::-1] + _newest_first(_elsewhere(environment), since=moment)[::-1]


def measure(log: Log, progress: Callable[[int], object] = int) -> Report:
    report = Stats(log.events(progress)).report()
    report.skipped = dict(log.skipped.most_common())
    report.partial_subagents = log.partial_subagents
    return report


def _own(sessions: Sessions) -> Iterator[Listing]:
    return (listing for listing in sessions.listings() if not listing.subagent)


def _elsewhere(environment: Mapping[str, str]) -> list[Path]:
    paths: list[Path] = []
    for variable, usual, pattern in _ELSEWHERE:
        with suppress(OSError):
            paths += Path(environment.get(variable) or Path.home() / usual).glob(pattern)
    return paths


def _in_folder(folder: Path) -> list[Path]:
    if own := [*folder.glob("log.jsonl"), *folder.glob("session.*jsonl*")]:
        return [max(own)]  # one session's folder, where DSH may keep several versions of its log
    beside = folder.parent / f"{folder.name}.jsonl"
    if (folder / "subagents").is_dir() and beside.is_file():  # Claude Code's
        return [beside]
    found = (
        path
        for depth in range(_DEEPEST + 1)
        for path in folder.glob("*/" * depth + "*.jsonl*")
        if "subagents" not in path.relative_to(folder).parts
    )
    # The sort is stable. A subagent's log is no answer to "the latest session".
    return sorted(_newest_first(found), key=lambda path: path.name.startswith("agent-"))


def _newest_first(paths: Iterable[Path], since: float = 0) -> list[Path]:
    stamped = []
    for path in paths:
        with suppress(OSError):
            modified = path.stat().st_mtime
            if path.name.endswith(_SUFFIXES) and path.is_file() and modified >= since:
                stamped.append((modified, path))
    return [path for _, path in sorted(stamped, reverse=True)]
