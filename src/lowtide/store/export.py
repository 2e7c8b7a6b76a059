"""A session as Markdown or JSON lines, with every original as it was logged."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lowtide.core.errors import UsageError
from lowtide.core.events import Checkpoint, Header, Logged, Reply, Result, User
from lowtide.core.text import fenced
from lowtide.store import log
from lowtide.store.files import open_private


def markdown(events: Iterable[Logged]) -> Iterator[str]:
    for event in events:
        match event:
            case Header():
                yield f"# Session {event.id}\n\nIn `{event.cwd}`.\n\n"
            case User():
                yield f"## User (id {event.seq})\n\n{_block(event.text)}"
            case Reply():
                if event.text.strip():
                    yield f"## Assistant (id {event.seq})\n\n{_block(event.text, 'markdown')}"
                for call in event.calls:
                    yield f"Call (id {event.seq}):\n\n{_block(f'{call.name} {call.arguments}')}"
            case Result():
                yield f"Result (id {event.seq}):\n\n{_block(event.original or event.text)}"
            case Checkpoint():
                yield f"## Checkpoint (id {event.seq})\n\n{_block(event.summary or '(none)')}"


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


def _block(text: str, language: str = "") -> str:
    return fenced(text.rstrip(), language) + "\n"
