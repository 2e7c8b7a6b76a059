"""A session's temporary folders: its `$TMPDIR`, and the one that the sandbox shows as `/tmp`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from lowtide.plugins import ToolError
from lowtide.store.files import make_private, open_private
from lowtide.store.session import Session

TMP = "/tmp"
_ENDS = (r"""\s'"`:;|&<>()""", """\n'\"""", r"\n")  # of a name: in a word, in quotes, in a line


class Scratch:
    """Under the system's temporary folder: the home's path may be long or hold spaces."""

    def __init__(self, shared: str, session: Session) -> None:
        self._session = session
        self.root = Path(shared, f"lowtide-{os.getuid()}")
        self.tmpdir = self.root / session.spills.folder.name
        self.tmp = self.tmpdir.with_suffix(".tmp")

    def prepare(self) -> None:
        found = make_private(self.root).lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o022 or self.root.is_symlink():
            raise ToolError(f"{self.root} is not this user's alone. Remove it, or set TMPDIR.")
        for folder in (self.tmpdir, self.tmp):
            if not folder.is_dir():  # deleting the session must find it, whatever TMPDIR is then
                record = self._session.path.with_name("temp-folders")
                with open(record, "ab", opener=open_private) as known:
                    known.write(bytes(folder) + b"\n")
            make_private(folder)

    def tidy(self) -> None:
        """A folder that holds files stays, for a resumed session."""
        points = [path for path in self.tmp.glob("*") if os.path.lexists(Path(TMP, path.name))]
        for point in points:  # what `mounts` left
            with suppress(OSError):
                if point.is_symlink() or (point.is_file() and not point.stat().st_size):
                    point.unlink()
        for folder in (*points, self.tmp, self.tmpdir):
            with suppress(OSError):
                folder.rmdir()

    def find(self, path: Path) -> Path:
        """Where the file is that a sandboxed command knows as `path`."""
        if path.parts[:2] == ("/", "tmp") and len(path.parts) > 2:
            name = path.parts[2]
            if not os.path.lexists(Path(TMP, name)) and os.path.lexists(self.tmp / name):
                return self.tmp / path.relative_to(TMP)
        return path

    def mounts(self, text: str) -> list[str]:
        """Bubblewrap's words for `/tmp`, with the machine's entries that `text` names, read-only.

        Mounting every entry would take seconds on a well-used machine.
        """
        named = {name for ends in _ENDS for name in re.findall(f"/tmp/([^/{ends}]+)", text)}
        named.update(path.name for path in self.tmp.iterdir())
        for name in [*named]:
            with suppress(OSError):  # a link is copied: mounting its target could lead past a zone
                if (link := Path(TMP, name)).is_symlink():
                    target = os.path.realpath(link)
                    named.update(re.findall("^/tmp/([^/]+)", target))
                    (self.tmp / name).symlink_to(target)
        words = ["--bind", str(self.tmp), TMP]
        for name in sorted(named - {".", ".."}):
            real, point = Path(TMP, name), self.tmp / name
            with suppress(OSError):
                if real.is_symlink() or not (real.is_dir() or real.is_file()):
                    continue
                if point.is_symlink() or (point.exists() and point.is_dir() != real.is_dir()):
                    point.rename(f"{point}~{os.urandom(2).hex()}")
                words += ["--ro-bind-try", str(real), str(real)]
        return words
