"""All the sessions of one home: making, finding, forking and deleting them."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lowtide.config.sections import SpillLocal
from lowtide.core.errors import StorageError, UsageError
from lowtide.core.events import LOG_VERSION, Dequeued, Header, ModeSet, User
from lowtide.core.redactor import Redactor
from lowtide.core.text import one_line
from lowtide.store import log
from lowtide.store.files import bytes_under, make_private, recorded, replacing
from lowtide.store.session import Session
from lowtide.store.spills import Spills, folder_name, spill_root

if TYPE_CHECKING:
    from lowtide.store.shadow import Shadow

_LOG = "log.jsonl"
_ID = re.compile(r"[\w-]{1,80}")


class Listing(msgspec.Struct):
    id: str
    cwd: str
    title: str
    updated: float
    parent: str | None = None
    subagent: bool = False
    harness: str = "lowtide"


class Sessions:
    def __init__(
        self,
        home: Path,
        cwd: Path,
        spill: SpillLocal | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        self.home, self.cwd, self.folder = home, cwd, home / "sessions"
        self._spill, self._redactor = spill or SpillLocal(), redactor or Redactor()

    def create(self, parent: str | None = None, *, subagent: bool = False) -> Session:
        session_id = _new_id()
        with self._reporting():
            make_private(self.folder / session_id)
            session = self._open(session_id)
            if parent and subagent:
                session.spills.parent = self._spills(parent)
        session.append(Header(LOG_VERSION, session_id, str(self.cwd), parent, subagent))
        return session

    def open(self, wanted: str, *, writable: bool = True) -> Session:
        with self._reporting():
            session_id = self._own(wanted) if writable else self.resolve(wanted)
            session = self._open(session_id, writable=writable)
        if writable and session.view.header is None:  # killed before its first line was whole
            session.append(Header(LOG_VERSION, session.id, str(self.cwd)))
        return session

    def log_of(self, wanted: str) -> Path:
        return self._log(self.resolve(wanted))

    def resolve(self, wanted: str) -> str:
        """The id that is `wanted`, or the only one that starts or ends so."""
        if _ID.fullmatch(wanted) and self._log(wanted).is_file():
            return wanted
        found = [name for name in self._ids() if name.startswith(wanted) or name.endswith(wanted)]
        if len(found) == 1 and wanted:
            return found[0]
        problem = f"{len(found)} sessions match" if found else "No session matches"
        raise UsageError(
            f"{problem} {wanted!r}. See `lowtide sessions list` for the ids.",
            code="no-session",
            wanted=wanted,
        )

    def touch(self, session_id: str) -> None:
        """Make this the session that `--continue` resumes in this folder."""
        with suppress(OSError), replacing(self._pointer) as file:
            file.write(f"{session_id}\n{self.cwd}".encode(errors="surrogateescape"))

    def latest(self) -> str | None:
        """This folder's latest session."""
        with suppress(OSError):
            session_id, _, cwd = os.fsdecode(self._pointer.read_bytes()).partition("\n")
            if cwd == str(self.cwd) and self._log(session_id).is_file():
                return session_id
        return next((listing.id for listing in self.here()), None)

    def chosen(self, wanted: str | None) -> str:
        """The session that a command reads: `wanted`, or this folder's latest, or any latest."""
        if wanted is not None:
            return self.resolve(wanted)
        anywhere = (listing.id for listing in self.listings() if not listing.subagent)
        if (latest := self.latest() or next(anywhere, None)) is None:
            raise UsageError(
                f"There is no session yet in {self.home}. `lowtide` starts one, and "
                "`lowtide doctor` finds other harnesses' logs."
            )
        return latest

    def here(self) -> Iterator[Listing]:
        """This folder's sessions, newest first."""
        listings = self.listings(str(self.cwd))
        return (each for each in listings if not each.subagent and each.harness == "lowtide")

    def listings(self, cwd: str | None = None) -> Iterator[Listing]:
        """Newest first. Each log is opened only when its turn comes."""
        stamped = []
        for session_id in self._ids():
            with suppress(OSError):  # a Path for each would take longer than the stat
                found = os.stat(f"{self.folder}/{session_id}/{_LOG}")  # noqa: PTH116
                stamped.append((found.st_mtime, session_id))
        for updated, session_id in sorted(stamped, reverse=True):
            listing = listing_of(self._log(session_id), updated, cwd)
            if cwd in (None, listing.cwd):
                yield listing

    def disk_use(self, session_id: str) -> int:
        return sum(map(bytes_under, self._folders(session_id)))

    def fork(self, wanted: str, before: int | None = None) -> str:
        """Copy a session, or its first lines up to event `before`, and return the copy's id.

        The copy has the mode that the session has now, wherever it is cut.
        """
        source, copy = self._own(wanted), _new_id()
        path = self._log(source)
        lines = islice(log.lines(path), None if before is None else max(1, before - 1))
        with self._reporting(), replacing(self._log(copy), durable=True) as file:
            for offset, line in lines:
                # Copied as written: encoded again, an older format's events would lose fields.
                if not line.isspace() and isinstance(
                    event := log.parse(path, offset, line), Header
                ):
                    event.id, event.parent, event.subagent = copy, source, False
                    line = msgspec.json.encode(event) + b"\n"
                file.write(line)
            if before is not None:
                for seq, added in enumerate(_after_cut(path, before), max(2, before)):
                    added.seq, added.time = seq, time.time()
                    file.write(msgspec.json.encode(added) + b"\n")
            self._spills(copy).inherit(self._spills(source))
            if shadow := self._shadow(source):
                shadow.share_with(self.folder / copy)
        return copy

    def delete(self, wanted: str) -> str:
        """Remove a session with all its content, unless it is open."""
        session_id = self.resolve(wanted)
        with self._reporting():
            lock = log.Writer(self._log(session_id))
            try:
                if shadow := self._shadow(session_id):
                    shadow.delete()
                for folder in self._folders(session_id):
                    _remove(folder)
            finally:
                lock.close()
        return session_id

    def _open(self, session_id: str, *, writable: bool = True) -> Session:
        return Session(self._log(session_id), self._spills(session_id), writable=writable)

    def _spills(self, session_id: str) -> Spills:
        folder = spill_root(self.home, self._spill, self.cwd) / folder_name(session_id)
        return Spills(folder, self.folder / session_id / "spill", self._spill, self._redactor)

    def _shadow(self, session_id: str) -> "Shadow | None":
        if not (self.folder / session_id / "snapshot-store").exists():
            return None
        from lowtide.store.shadow import Shadow

        return Shadow(self.folder / session_id, self.cwd)

    def _own(self, wanted: str) -> str:
        """The id of a session that lowtide's agent can go on with."""
        session_id = self.resolve(wanted)
        if (harness := listing_of(self._log(session_id)).harness) != "lowtide":
            raise UsageError(
                f"Session {session_id} belongs to {harness}, so it can only be read. "
                f"See `lowtide stats {session_id}`.",
                code="foreign-session",
                session=session_id,
                harness=harness,
            )
        return session_id

    def _folders(self, session_id: str) -> list[Path]:
        """All that a session owns, with the log's folder last."""
        temporary = recorded(self.folder / session_id / "temp-folders")
        outside = dict.fromkeys([*self._spills(session_id).folders, *temporary])
        owned = (path for path in outside if path.stem == folder_name(session_id) and path.is_dir())
        return [*owned, self.folder / session_id]

    def _ids(self) -> list[str]:
        return os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208

    def _log(self, session_id: str) -> Path:
        return self.folder.joinpath(session_id, _LOG)

    @property
    def _pointer(self) -> Path:
        return self.home / "latest" / f"{zlib.crc32(bytes(self.cwd)):08x}"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot use {error.filename or self.folder}: {error.strerror}. Mend that, or set "
                "LOWTIDE_HOME to a folder that you can write.",
                code="home-unusable",
                path=error.filename or self.folder,
                reason=error.strerror,
            ) from error


def listing_of(path: Path, updated: float = 0, cwd: str | None = None) -> Listing:
    """What the start of a log says. One from another folder than `cwd` is left untitled."""
    listing = Listing(path.parent.name, "", "", updated)
    with suppress(OSError, StorageError):
        for event in islice(log.read(path), 20):
            if isinstance(event, Header):
                listing.cwd, listing.parent = event.cwd, event.parent
                listing.subagent, listing.harness = event.subagent, event.harness
                if cwd not in (None, event.cwd):
                    break
            elif isinstance(event, User):
                listing.title = one_line(event.text, 120)
                break
    return listing


def _after_cut(path: Path, before: int) -> list[ModeSet | Dequeued]:
    """What a copy that ends there lacks: the latest mode, and no wait for a later prompt."""
    modes, queued = list[ModeSet](), list[int]()
    with suppress(StorageError):  # a damaged line is one reason to cut
        for event in log.read(path):
            if isinstance(event, ModeSet) and event.seq >= before:
                modes = [event]
            elif isinstance(event, User) and event.queued and event.queued < before <= event.seq:
                queued.append(event.queued)
    return [*modes, *([Dequeued(queued)] if queued else [])]


def _remove(folder: Path) -> None:
    """Commands leave read-only folders behind, as Go's module cache does."""
    import shutil

    for parent, inner, _ in os.walk(folder):
        for path in (Path(parent, name) for name in inner):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(0o700)
    shutil.rmtree(folder)


def _new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
