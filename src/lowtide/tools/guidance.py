"""Files that guide the model: finding them, reading them safely, and keeping them current."""

import os
from collections.abc import Callable
from pathlib import Path

from lowtide.core.encoding import decode, encoding_of
from lowtide.core.prompts import prompt
from lowtide.plugins import Host
from lowtide.store.workspace import inside, repository_root
from lowtide.tools import env_files, files
from lowtide.tools.access import Access

_MOST_BYTES = 256 << 10
_ASSUMED_WINDOW = 32_768


def project_folders(host: Host) -> list[Path]:
    """From the repository's root down to the workspace; outside a repository, the workspace."""
    root = repository_root(host.workspace) or host.workspace
    folders = [*reversed(host.workspace.parents), host.workspace]
    return folders[folders.index(root) :]


def user_folder(host: Host) -> Path:
    return Path(host.settings.environment.get("HOME") or "~").expanduser()


def read(host: Host, path: Path, *, owner: Path | None = None) -> str | None:
    """The text of a guiding file, if there is one. `owner` is its project, or lowtide's home.

    This goes to the model unasked, so a link or an import in a cloned repository may lead to a
    Markdown file or stay in that repository, and in no mode to our settings or to a key.
    """
    if not os.path.isfile(path):  # noqa: PTH113 - Path's raises in a folder that is not ours
        return None
    real = os.path.realpath(path)
    is_markdown = real.lower().endswith(".md")
    in_its_folder = inside(real, os.path.realpath(owner or path.parent)) and "/.git/" not in real
    if not (is_markdown or in_its_folder):
        return None
    if env_files.is_env_file(Path(real).name) and not env_files.is_example(Path(real)):
        return None  # "Never read @.env" must not import it
    users_own = is_markdown and owner == host.settings.home
    if not users_own and Access(host, "read-only").hides(real):
        return None
    try:
        with files.open_real(real) as file:
            data = file.read(_MOST_BYTES)
    except OSError as error:
        host.warn(
            f"Cannot read {path}: {error.strerror}. It is left out.",
            code="unreadable",
            path=path,
            reason=error.strerror,
        )
        return None
    if (encoding := encoding_of(data)) is None:
        return None
    text = decode(data, encoding).replace("\r\n", "\n").replace("\r", "\n").strip()
    return host.session.spills.redactor.text(text)


def window(host: Host) -> int:
    route = host.session.view.route
    return (route and route.window) or host.model.config.context_window or _ASSUMED_WINDOW


def keep_current(host: Host, tag: str, render: Callable[[], str]) -> None:
    """Put `render()` in the system prompt. Later changes come as a note, so the cache holds."""

    def section() -> str:
        return f"<{tag}>\n{text}\n</{tag}>" if (text := render()) else ""

    def begin() -> None:
        if text := section():
            host.instructions.append(text)

    def refresh(_: object) -> None:
        view, text = host.session.view, section()
        as_begun = text in view.envelope.system if text else f"<{tag}>" not in view.envelope.system
        if tag in view.notes or not as_begun:
            host.session.note(prompt("guidance-changed", tag=tag, text=text or "(none)"), tag)

    host.on("start", begin)
    host.on("before_turn", refresh)
    host.on("after_compaction", refresh)
