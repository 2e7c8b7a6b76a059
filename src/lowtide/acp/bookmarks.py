"""Where each of an editor's threads has gone on, after a command such as /new or /fork.

The editor knows a thread by the id of its first session, and asks for that when it reopens it.
"""

import zlib
from contextlib import suppress
from pathlib import Path

from lowtide.core.errors import UsageError
from lowtide.store.files import replacing
from lowtide.store.sessions import Sessions


def leave(sessions: Sessions, thread: str, session: str) -> None:
    with suppress(OSError), replacing(_path(sessions, thread)) as file:
        file.write(f"{thread}\n{session}".encode())


def follow(sessions: Sessions, thread: str) -> str:
    """The session to open for `thread`."""
    with suppress(OSError, ValueError, UsageError):
        marked, _, session = _path(sessions, thread).read_text().partition("\n")
        if marked == thread:
            return sessions.resolve(session)
    return thread


def _path(sessions: Sessions, thread: str) -> Path:
    return sessions.home / "threads" / f"{zlib.crc32(thread.encode()):08x}"
