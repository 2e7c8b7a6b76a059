"""Taking a snapshot of the workspace. It costs a look at each file, and a read of each new one."""

import os
import stat
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from lowtide.core.changes import Version
from lowtide.core.errors import StorageError
from lowtide.store.files import replacing
from lowtide.store.shadow import Git, Shadow, blob_id
from lowtide.store.workspace import repository_root
from lowtide.tools import files
from lowtide.tools.sandbox import git
from lowtide.tools.undo.settings import Settings

_MADE_AGAIN = ("node_modules", "__pycache__")
_MARKS_OF_THOSE = ("pyvenv.cfg", "CACHEDIR.TAG")
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class FileRecord(msgspec.Struct, array_like=True, gc=False):
    mode: int
    stamp: int  # stands for size, times and inode; 0 if it must be read again
    blob: str | None = None  # None if it is not covered, and empty for a folder

    @property
    def version(self) -> Version:
        return Version(self.mode, self.blob or "")


class Manifest(msgspec.Struct):
    """A snapshot: every path in the workspace, but for those in a folder that is not covered."""

    tree: str | None = None
    entries: dict[str, FileRecord] = {}

    def left_out(self, name: str) -> str | None:
        """`name`, or the folder around it, if that is not covered."""
        while name:
            if (entry := self.entries.get(name)) and entry.blob is None:
                return name
            name = name.rpartition("/")[0]
        return None

    def save(self, path: Path) -> None:
        names = os.fsencode("\0".join(self.entries))  # as bytes, since a name need not be UTF-8
        with replacing(path) as file:
            file.write(msgspec.msgpack.encode((self.tree, names, list(self.entries.values()))))

    @classmethod
    def load(cls, path: Path) -> "Manifest | None":
        try:
            saved = tuple[str | None, bytes, list[FileRecord]]
            tree, names, entries = msgspec.msgpack.decode(path.read_bytes(), type=saved)
        except (OSError, ValueError):
            return None
        return cls(tree, dict(zip(os.fsdecode(names).split("\0"), entries, strict=False)))


class WorkspaceTooLarge(StorageError):
    """The workspace is beyond the limits."""


class Camera:
    """Takes one snapshot at a time, in whichever thread calls it."""

    def __init__(
        self,
        workspace: Path,
        shadow: Shadow,
        limits: Settings,
        *,
        private: Collection[str],
        user_home: Path,
    ) -> None:
        """`private` names lowtide's own files and the user's keys, from the workspace."""
        self._workspace, self._shadow, self._limits = workspace, shadow, limits
        self._private, self._user_home = private, user_home
        self._last: Manifest | None = None
        self._busy = threading.Lock()
        self.stopped = False

    def take(self, like: Manifest | None = None, *, save_as: Path | None = None) -> Manifest:
        """With `like`, its folders are covered as they were then, whatever is ignored by now."""
        with self._busy, self._shadow.in_use():
            last = self._last or Manifest.load(self._shadow.latest) or Manifest()
            entries, unread = self._look(last, like)
            try:
                self._last = taken = self._store(last, entries, unread)
            except (StorageError, OSError):  # the store may have lost what `last` names
                if not self.stopped:
                    self._last = Manifest()
                    self._shadow.latest.unlink(missing_ok=True)
                raise
            if save_as:
                taken.save(save_as)
                self._shadow.latest.unlink(missing_ok=True)
                with suppress(OSError):
                    os.link(save_as, self._shadow.latest)
            return taken

    def written(self, since: Manifest) -> dict[str, os.stat_result]:
        """The files that may have been written since a snapshot. None of them is read."""
        with self._busy:
            return self._look(since, since)[1]

    def _look(
        self, last: Manifest, like: Manifest | None
    ) -> tuple[dict[str, FileRecord], dict[str, os.stat_result]]:
        """An entry for each path, and those files that have changed since `last`."""
        entries, unread, size, limits = dict[str, FileRecord](), {}, 0, self._limits
        for name, found, covered in self._walk(like):
            mode = found.st_mode
            if stat.S_ISDIR(mode) or not covered or found.st_size > limits.max_file_bytes:
                # Without ctime, which a new hard link changes too.
                stamp = hash((found.st_size, found.st_mtime_ns))
                entries[name] = FileRecord(
                    mode, stamp, "" if covered and stat.S_ISDIR(mode) else None
                )
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                size += found.st_size
                stamp = hash((found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))
                if (old := last.entries.get(name)) and old.stamp == stamp and old.blob:
                    entries[name] = old
                else:
                    entries[name], unread[name] = FileRecord(mode, stamp), found
            if len(entries) > limits.max_files:
                raise WorkspaceTooLarge(
                    f"the workspace has over {limits.max_files:,} files (maxFiles)"
                )
            if size > limits.max_bytes:
                raise WorkspaceTooLarge(
                    f"the workspace has over {limits.max_bytes:,} bytes (maxBytes)"
                )
        return entries, unread

    def _walk(self, like: Manifest | None) -> Iterator[tuple[str, os.stat_result, bool]]:
        """Each path with what `lstat` says, and whether it is covered, size apart."""
        with closing(_Ignores(self._workspace, self._shadow)) as ignores:
            waiting = _listing(self._workspace, "", self._workspace.stat())
            ignores.notice(waiting)
            if repository := git.find(self._workspace, self._user_home):
                yield from _reflog(".git", repository.own)
            while waiting:
                name, found = waiting.pop()
                if name in self._private or files.is_draft(name):
                    continue
                if name == ".git" or (name.endswith("/.git") and stat.S_ISDIR(found.st_mode)):
                    yield from _reflog(name, self._workspace / name)
                    continue
                if not stat.S_ISDIR(found.st_mode):
                    yield name, found, True
                    continue
                self._go_on()
                then = like.entries.get(name) if like else None
                if then and stat.S_ISDIR(then.mode):
                    covered = then.blob is not None
                else:
                    covered = not ignores.has(name)
                try:
                    inner = _listing(self._workspace, f"{name}/", found) if covered else []
                except OSError:
                    inner, covered = [], False
                ignores.notice(inner)
                waiting += inner
                yield name, found, covered

    def _store(
        self, last: Manifest, entries: dict[str, FileRecord], unread: dict[str, os.stat_result]
    ) -> Manifest:
        had = {entry.blob for entry in last.entries.values() if entry.blob}

        def added() -> Iterator[bytes]:
            stored = set(had)
            for name, found in unread.items():
                self._go_on()
                is_settled = _has_settled(found)
                try:
                    data = _content(f"{self._workspace}/{name}", found)
                except FileNotFoundError:
                    del entries[name]
                except OSError:
                    pass  # it stays, as not covered
                else:
                    blob, stamp = blob_id(data), entries[name].stamp
                    entries[name] = FileRecord(found.st_mode, stamp if is_settled else 0, blob)
                    if blob not in stored:
                        stored.add(blob)
                        yield data

        def dropped() -> Iterator[str]:  # asked for once `added` has filled in the entries
            yield from had.difference(entry.blob for entry in entries.values())

        if unread:
            return Manifest(self._shadow.tree(last.tree, added=added(), dropped=dropped()), entries)
        if last.tree:
            self._shadow.hold(last.tree)
        return Manifest(last.tree, entries)

    def _go_on(self) -> None:
        if self.stopped:
            raise StorageError("lowtide is closing")


class _Ignores:
    """Which folders are left out: those that git would ignore, and those that a tool makes again.

    An ignored file elsewhere is covered. It may be the only copy of a `.env`.
    """

    def __init__(self, workspace: Path, shadow: Shadow) -> None:
        self._workspace, self._shadow = workspace, shadow
        self._git: Git | None = None
        self._root = repository_root(workspace) or workspace
        self._has_rules = self._root != workspace
        if self._has_rules and self._by_git(""):  # such as under a home whose repository ignores *
            self.close()
            self._root = workspace

    def notice(self, listing: list[tuple[str, os.stat_result]]) -> None:
        """Until there is a `.gitignore`, git need not be started."""
        self._has_rules = self._has_rules or any(n.endswith(".gitignore") for n, _ in listing)

    def has(self, folder: str) -> bool:
        marks = (f"{self._workspace}/{folder}/{mark}" for mark in _MARKS_OF_THOSE)
        if folder.rpartition("/")[2] in _MADE_AGAIN or any(map(os.path.lexists, marks)):
            return True
        return self._has_rules and self._by_git(folder)

    def close(self) -> None:
        if self._git:
            self._git.close()
            self._git = None

    def _by_git(self, folder: str) -> bool:
        flags = ("--stdin", "-z", "--verbose", "--non-matching", "--no-index")
        self._git = self._git or self._shadow.git("check-ignore", *flags, work_tree=self._root)
        path = (self._workspace / folder).relative_to(self._root)
        pattern = self._git.ask(b"./%s\0" % bytes(path), end=b"\0", times=4).split(b"\0")[2]
        return bool(pattern) and not pattern.startswith(b"!")


def _reflog(name: str, repository: Path) -> Iterator[tuple[str, os.stat_result, bool]]:
    """It stands for the repository, since a commit or a checkout shows there."""
    with suppress(OSError):
        yield name, (repository / "logs/HEAD").lstat(), False


def _listing(root: Path, prefix: str, found: os.stat_result) -> list[tuple[str, os.stat_result]]:
    folder = os.open(f"{root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not os.path.samestat(os.fstat(folder), found):  # a link has taken its place
            raise FileNotFoundError
        listing = []
        for name in os.listdir(folder):  # noqa: PTH208
            try:  # noqa: SIM105 - `suppress` would take as long as the call
                listing.append((prefix + name, os.lstat(name, dir_fd=folder)))
            except FileNotFoundError:
                pass
        return listing
    finally:
        os.close(folder)


def _content(path: str, found: os.stat_result) -> bytes:
    """The bytes of a file, or the target of a link."""
    if stat.S_ISLNK(found.st_mode):
        return os.fsencode(os.readlink(path))  # noqa: PTH115 - Path's would tidy the target
    with os.fdopen(os.open(path, _OPEN), "rb", buffering=0) as file:
        if os.path.samestat(os.fstat(file.fileno()), found):
            return file.readall()
    # It was replaced meanwhile. The slow way makes sure that no link leads out of the workspace.
    with files.open_real(path) as other:
        return other.read() or b""


def _has_settled(found: os.stat_result) -> bool:
    """Whether another write would change the file's times, which move in ticks."""
    whole_seconds = found.st_ctime_ns % 10**9 == 0
    return time.time_ns() - found.st_ctime_ns > (2 * 10**9 if whole_seconds else 20 * 10**6)
