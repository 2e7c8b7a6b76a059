"""Which files differ from the session's start, so that a checkpoint can say so truly."""

from lowtide.core.changes import FileChange, Version
from lowtide.core.events import FilesChanged, TakenBack
from lowtide.core.live import Live
from lowtide.store.session import Session


class NetChanges:
    """Reads the log once, and follows it from then on."""

    def __init__(self, session: Session) -> None:
        self._versions: dict[str, tuple[Version | None, Version | None]] = {}  # first and last
        self._uncovered: set[str] = set()
        header = session.view.header
        self._complete = header is not None and header.version > 1  # format 1 recorded none
        for event in session.events(["files"]):
            self._follow(event)
        session.listeners.append(self._follow)

    def paths(self, current: FilesChanged) -> list[str] | None:
        """With those of the turn in progress. None if some changes went unrecorded."""
        if not self._complete or "." in current.unwatched:
            return None
        versions = dict(self._versions)
        _extend(versions, current.files)
        differing = {path for path, (first, last) in versions.items() if first != last}
        uncovered = (*self._uncovered, *current.uncovered)
        return sorted(differing.union(p for p in uncovered if not p.endswith(("/", ".git"))))

    def _follow(self, event: Live) -> None:
        if isinstance(event, FilesChanged | TakenBack):
            _extend(self._versions, event.files)
        if isinstance(event, FilesChanged):
            self._uncovered.update(event.uncovered)
            self._complete = self._complete and "." not in event.unwatched


def _extend(
    versions: dict[str, tuple[Version | None, Version | None]], changes: list[FileChange]
) -> None:
    for change in changes:
        if not change.is_folder:
            first = versions[change.path][0] if change.path in versions else change.before
            versions[change.path] = (first, change.after)
