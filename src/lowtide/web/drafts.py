"""Prompts that were typed and not sent. A restart changes the port, and so the browser's store."""

from contextlib import suppress
from pathlib import Path

from lowtide.store.files import replacing
from lowtide.web.watched import WatchedSession

_NAME = "draft.txt"


def file_of(home: Path, watched: WatchedSession | None) -> Path:
    """A session where nothing was said goes with its agent, so it shares the first page's draft."""
    return watched.path.with_name(_NAME) if watched and watched.view.items else home / _NAME


def read(file: Path) -> str:
    with suppress(FileNotFoundError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""


def write(file: Path, text: str) -> None:
    if not text:
        file.unlink(missing_ok=True)
        return
    with replacing(file) as opened:
        opened.write(text.encode())


def images_of(file: Path) -> Path:
    """Where the images of the draft in `file` are kept, as JSON."""
    return file.with_suffix(".images")
