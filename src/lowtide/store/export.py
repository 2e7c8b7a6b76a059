"""A session as Markdown or JSON lines, with every original as it was logged."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lowtide.core.errors import UsageError
from lowtide.core.events import Checkpoint, Header, Logged, Reply, Result, User
from lowtide.store import log
from lowtide.store.files import open_private


def markdown(events: Iterable[Logged]) -> Iterator[str]:
    for event in events:
        match event:
            case Header():
                yield f"# Session {event.id}\n\nIn `{event.cwd}`.\n\n"
            case User():
                yield f"## User (id {event.seq})\n\n{_fenced(event.text)}"
            case Reply():
                if event.text.strip():
                    yield f"## Assistant (id {event.seq})\n\n{_fenced(event.text, 'markdown')}"
                for call in event.calls:
                    yield f"Call (id {event.seq}):\n\n{_fenced(f'{call.name} {call.arguments}')}"
            case Result():
                yield f"Result (id {event.seq}):\n\n{_fenced(event.original or event.text)}"
            case Checkpoint():
                yield f"## Checkpoint (id {event.seq})\n\n{_fenced(event.summary or '(none)')}"


def json_lines(path: Path) -> Iterator[str]:
    """The log's own lines: written again from its events, an older format would lose fields."""
    for offset, line in log.lines(path):
        if not line.isspace():
            log.parse(path, offset, line)  # damage is reported, not passed on
            yield line.decode("utf-8-sig").rstrip() + "\n"


def save(path: Path, parts: Iterable[str]) -> None:
    """Write a new file, for its owner alone."""
    try:
        with open(path, "x", encoding="utf-8", opener=open_private) as file:
            file.writelines(parts)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Name another file.",
            code="unwritable",
            path=path,
            reason=error.strerror,
        ) from None


def _fenced(text: str, language: str = "") -> str:
    """Fenced, so that no text of a tool or a model becomes markup or loads an image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n\n"
