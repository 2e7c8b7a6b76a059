"""Installing a plugin under the home, apart from lowtide's own environment."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from lowtide.config.discovery import GROUP, PACKAGES, RECORD, Installed, load, plugin_folder
from lowtide.config.rows import builtin_id
from lowtide.core.errors import LowtideError, UsageError

_LINK = "link:"
_ADVICE = f'Declare it in pyproject.toml, under [project.entry-points."{GROUP}"].'


class _Project(msgspec.Struct, rename="kebab"):
    version: str = ""
    dependencies: list[str] = []
    entry_points: dict[str, dict[str, str]] = {}


def install(source: str, home: Path) -> list[str]:
    """Install `link:DIR`, a wheel or a requirement, and return the names of its plugins.

    Each is imported before any replaces an earlier copy. `HOME/plugins` must exist.
    """
    with TemporaryDirectory(prefix=".new-", dir=home / "plugins") as temporary:
        scratch = Path(temporary)
        (scratch / PACKAGES).mkdir()
        records = (_linked if source.startswith(_LINK) else _fetched)(source, scratch)
        if not records:
            raise UsageError(f"{_shown(source)} has no lowtide plugin. {_ADVICE}")
        drafts = {}
        for name, record in records.items():
            if (folder := plugin_folder(name, home)) is None or builtin_id(name):
                raise UsageError(f"`{name}` cannot name a plugin. Rename the entry point.")
            drafts[folder] = draft = scratch / "drafts" / name
            shutil.copytree(scratch / PACKAGES, draft / PACKAGES, symlinks=True)
            (draft / RECORD).write_bytes(msgspec.json.encode(record))
            draft.chmod(0o700)
            _try(name, draft)
        for folder, draft in drafts.items():
            if folder.exists():
                folder.rename(scratch / f"old-{folder.name}")
            draft.rename(folder)
    return list(records)


def _try(name: str, draft: Path) -> None:
    try:
        fault = None if callable(getattr(load(draft), "setup", None)) else "it has no `setup`"
    except Exception as error:  # a plugin may raise anything
        fault = repr(error)
    if fault:
        raise LowtideError(f"The plugin `{name}` is broken, and was not added: {fault}.")


def _linked(source: str, scratch: Path) -> dict[str, Installed]:
    """No build is needed, and no network unless it depends on more than lowtide."""
    folder = Path(source.removeprefix(_LINK)).expanduser().resolve()
    path = folder / "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("project", {})
        project = msgspec.convert(table, _Project)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot read {path}: {cause}. Link a Python project.") from None
    if any(_name_in(wanted) != "lowtide" for wanted in project.dependencies):
        _run_installer(project.dependencies, scratch)
    root = folder / "src" if (folder / "src").is_dir() else folder
    return {
        name: Installed(target, project.version, f"{_LINK}{folder}", str(root))
        for name, target in project.entry_points.get(GROUP, {}).items()
    }


def _fetched(source: str, scratch: Path) -> dict[str, Installed]:
    # A bare name is a requirement, even if the current folder holds something of that name.
    if source.startswith((".", "/", "~")) or (
        ":" not in source and ("/" in source or source.endswith((".whl", ".tar.gz")))
    ):
        if not (path := Path(source).expanduser().resolve()).exists():
            raise UsageError(f"There is nothing at {path}. Check the path.")
        source = str(path)
    _run_installer([source], scratch)
    found = list(metadata.distributions(path=[str(scratch / PACKAGES)]))
    needed = {
        name
        for each in found
        for wanted in each.requires or ()
        if (name := _name_in(wanted)) != _name_in(each.name)
    }
    return {
        entry.name: Installed(entry.value, each.version, _shown(source))
        for each in found
        if _name_in(each.name) not in needed
        for entry in each.entry_points.select(group=GROUP)
    }


def _run_installer(requirements: list[str], scratch: Path) -> None:
    """What lowtide's environment has is imported from there, so those versions must do."""
    held = {
        _name_in(each.name): each.version
        for each in reversed(list(metadata.distributions()))
        if "Name" in each.metadata and not each.read_text("direct_url.json")
    }
    (scratch / "held.txt").write_text("".join(f"{n}=={v}\n" for n, v in held.items()))
    options = ["--quiet", "--target", PACKAGES, "--constraint", "held.txt"]
    command = [*_installer(scratch), *options, "--", str(_stand_in(scratch)), *requirements]
    _run(command, scratch, f"Could not install {_shown(', '.join(requirements))}")
    for stand_in in (scratch / PACKAGES).glob("lowtide-*.dist-info"):
        shutil.rmtree(stand_in)


def _stand_in(scratch: Path) -> Path:
    """An empty wheel of this lowtide, so that nobody's need of it is met from an index."""
    own = metadata.distribution("lowtide")
    lines = ["Metadata-Version: 2.1", "Name: lowtide", f"Version: {own.version}"]
    lines += [f"Provides-Extra: {name}" for name in own.metadata.get_all("Provides-Extra", [])]
    lines += [f"Requires-Dist: {wanted}" for wanted in own.requires or () if "extra ==" in wanted]
    path, info = scratch / f"lowtide-{own.version}-py3-none-any.whl", f"lowtide-{own.version}"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{info}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}.dist-info/RECORD", "")
    return path


def _installer(scratch: Path) -> list[str]:
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    python = sys.executable
    if find_spec("pip") is None:
        _run([python, "-m", "venv", "with-pip"], scratch, "Found no installer. Install uv")
        python = str(scratch / "with-pip" / "bin" / "python")
    return [python, "-m", "pip", "install", "--disable-pip-version-check"]


def _run(command: list[str], scratch: Path, failure: str) -> None:
    # Not in the current folder, whose uv.toml could name another index.
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise LowtideError(f"{failure}:\n{_shown(done.stderr or done.stdout).strip()[-2000:]}")


def _name_in(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def _shown(text: str) -> str:
    """Without the credentials that a URL may hold."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
