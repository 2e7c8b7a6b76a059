"""The folder of a wrapped client, against which a checkpoint's file text is checked."""

from contextlib import suppress
from pathlib import Path

from lowtide.core.encoding import decode

_LARGEST_FILE = 2_000_000  # bytes


def text_in(workspace: Path, name: str) -> str | None:
    """A file that the model has seen, as it is now.

    The client's sandbox does not bind the gateway, so no link is followed and no path leads out.
    """
    with suppress(OSError, ValueError, RuntimeError):
        path = workspace / name
        plain = path.resolve() == path and path.is_relative_to(workspace) and path.is_file()
        if plain and path.stat().st_size <= _LARGEST_FILE:
            return decode(path.read_bytes()).replace("\r\n", "\n")
    return None
