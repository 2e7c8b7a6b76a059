"""The shadow store: a bare git repository under the home, which holds the bytes of snapshots.

A workspace's sessions share one, so a file is stored once. Each session has a ref for whatever it
needs. Git is only ever handed bytes, and reads no settings but its defaults, so no hook, filter or
attribute of the user's applies, and their repository is never opened.
"""

import fcntl
import os
import shutil
import subprocess
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha1, sha256
from pathlib import Path
from typing import IO

from lowtide.core.errors import StorageError
from lowtide.store.files import make_private, open_private, record, recorded, replacing
from lowtide.store.workspace import find_program

_RECORD = "snapshot-store"  # beside a session's log: the name of its store


def blob_id(data: bytes) -> str:
    digest = sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Shadow:
    """One session's share of a store."""

    def __init__(self, session_folder: Path, workspace: Path) -> None:
        self._record, self._workspace = session_folder / _RECORD, workspace
        # A session keeps its store, even if it moves to another folder.
        name = next(iter(recorded(self._record)), None) or sha256(bytes(workspace)).hexdigest()[:16]
        self.folder = session_folder.parent.with_name("snapshots") / name
        self.latest = self.folder / "latest-manifest"  # spares the next session from reading all
        self._refs = self.folder / "refs" / "sessions" / session_folder.name
        self._ready = False

    def keep(self, data: bytes) -> str:
        """Store one blob, without starting git."""
        self.hold(blob := blob_id(data))
        with replacing(self._loose(blob)) as file:
            file.write(zlib.compress(b"blob %d\0" % len(data) + data, 1))
        return blob

    def hold(self, object_id: str) -> None:
        """Keep a blob, or a tree with its blobs, for as long as the session."""
        self._prepare()
        with replacing(self._refs / object_id) as file:
            file.write(f"{object_id}\n".encode())

    def read(self, blobs: Iterable[str]) -> Generator[bytes, None, None]:
        """The bytes of each blob in turn."""
        git = None
        try:
            for blob in blobs:
                try:
                    yield zlib.decompress(self._loose(blob).read_bytes()).partition(b"\0")[2]
                except (FileNotFoundError, zlib.error):
                    git = git or self.git("cat-file", "--batch")
                    yield self._packed(git, blob)
        finally:
            if git:
                git.close()

    def tree(
        self, base: str | None, *, dropped: Iterable[str], added: Iterable[bytes]
    ) -> str | None:
        """Store and hold a set of blobs: those of `base` less `dropped`, and `added`.

        A blob is filed under its own id. Its path and mode are in the snapshot's manifest, since
        a tree could hold neither every name nor every mode.
        """
        git = self.git("fast-import", "--quiet", "--force", "--depth=0", "--done")
        try:
            git.send(b"commit refs/scratch\ncommitter lowtide <> 0 +0000\ndata 0\n")
            if base:
                git.send(f'M 040000 {base} ""\n'.encode())
            for data in added:
                path = _filed(blob_id(data))
                git.send(b"M 644 inline %s\ndata %d\n%s\n" % (path, len(data), data))
            for blob in dropped:
                git.send(b"D %s\n" % _filed(blob))
            # Without a last commit on it, the scratch ref is not written.
            answer = git.ask(b'ls ""\n\nreset refs/scratch\ndone\n', end=b"\n")
            if git.wait():
                raise self._damaged("git fast-import failed")
        finally:
            git.close()
        if answer.startswith(b"missing"):  # there is no blob at all
            return None
        self.hold(tree := answer.split()[2].decode())
        return tree

    def git(self, *arguments: str, work_tree: Path | None = None) -> "Git":
        self._prepare()
        return Git(arguments, store=self.folder, workspace=self._workspace, work_tree=work_tree)

    @contextmanager
    def in_use(self, how: int = fcntl.LOCK_SH) -> Iterator[None]:
        """No deletion prunes the store meanwhile."""
        lock = make_private(self.folder.parent) / "lock"
        with open(lock, "ab", opener=open_private) as file:
            fcntl.flock(file, how)
            yield

    def share_with(self, session_folder: Path) -> None:
        """A fork can undo all that its source can."""
        if self._refs.is_dir():
            record(session_folder / _RECORD, Path(self.folder.name))
            shutil.copytree(self._refs, self._refs.with_name(session_folder.name))

    def delete(self) -> None:
        """Remove all that only this session needs. The last one takes the store with it."""
        with self.in_use(fcntl.LOCK_EX):
            shutil.rmtree(self._refs, ignore_errors=True)
            self.latest.unlink(missing_ok=True)
            if not any(self._refs.parent.glob("*")):
                shutil.rmtree(self.folder, ignore_errors=True)
                return
            for arguments in (("repack", "-adqn", "--window=0"), ("prune", "--expire=now")):
                with suppress(StorageError):  # without git, the last session's deletion does it
                    git = Git(arguments, store=self.folder, workspace=self._workspace)
                    git.wait()
                    git.close()

    def _prepare(self) -> None:
        """This much makes a repository. `git init` would copy hooks into it."""
        if self._ready:
            return
        if not self._record.exists():
            record(self._record, Path(self.folder.name))
        make_private(self._refs)
        make_private(self.folder / "objects")
        if not (self.folder / "HEAD").exists():
            with replacing(self.folder / "HEAD") as file:
                file.write(b"ref: refs/heads/none\n")
        self._ready = True

    def _loose(self, blob: str) -> Path:
        return self.folder / "objects" / blob[:2] / blob[2:]

    def _packed(self, git: "Git", blob: str) -> bytes:
        _, kind, *size = git.ask(f"{blob}\n".encode(), end=b"\n").split()
        if kind != b"blob":
            raise self._damaged(f"it lacks {blob}")
        return git.output.read(int(size[0]) + 1)[:-1]

    def _damaged(self, cause: str) -> StorageError:
        return StorageError(f"The snapshots in {self.folder} cannot be used: {cause}.")


class Git:
    """A git process that is spoken to through pipes."""

    def __init__(
        self,
        arguments: Iterable[str],
        *,
        store: Path,
        workspace: Path,
        work_tree: Path | None = None,
    ) -> None:
        environment = {
            "PATH": os.defpath,
            "GIT_DIR": str(store),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_FLUSH": "1",
            # Or glibc gives zlib's buffers back to the kernel after every blob.
            "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
            "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
        }
        if work_tree:
            environment["GIT_WORK_TREE"] = str(work_tree)
        self._process = subprocess.Popen(
            [_program(workspace), "-c", "core.compression=1", *arguments],
            bufsize=1 << 16,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=work_tree or store,
            env=environment,
            umask=0o077,
            start_new_session=True,  # Ctrl+C is for the turn
        )
        assert self._process.stdin and self._process.stdout
        self._input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout

    def send(self, data: bytes) -> None:
        self._input.write(data)

    def ask(self, question: bytes, *, end: bytes, times: int = 1) -> bytes:
        """The answer, which ends with the `times`th `end`."""
        self._input.write(question)
        self._input.flush()
        answer = bytearray()
        while times:
            if not (byte := self.output.read(1)):
                raise StorageError("git stopped unexpectedly. The disk may be full.")
            answer += byte
            if byte == end:
                times -= 1
        return bytes(answer)

    def wait(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.output.close()
        with suppress(OSError):
            self._input.close()


def _filed(blob: str) -> bytes:
    return f"{blob[:2]}/{blob[2:]}".encode()


def _program(workspace: Path) -> str:
    """The system's git first, and never one in the workspace, where a tool could plant it."""
    folders = (*os.defpath.split(":"), *os.get_exec_path())
    if path := find_program("git", folders, str(workspace)):
        return path
    raise StorageError("git is not installed")
