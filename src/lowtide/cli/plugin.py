"""`lowtide plugin`: add, remove and list plugins.

None of these loads the settings as a whole, so a plugin that spoils them can still be removed.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from lowtide.cli.options import json_option, profile_option
from lowtide.cli.output import show, show_json
from lowtide.config import discovery, document
from lowtide.config.errors import Place, convert, suggest
from lowtide.config.rows import builtin_id, row_type
from lowtide.config.settings import default_home, settings_file
from lowtide.core.errors import StorageError, UsageError
from lowtide.store.files import make_private, replacing


@click.group()
@profile_option
@click.pass_context
def command(context: click.Context, profile: str | None) -> None:
    """Add, remove or list plugins. With --profile, for that profile alone."""
    context.obj = profile


@command.command()
@click.argument("source")
@profile_option
def add(source: str, profile: str | None) -> None:
    """Install a plugin and switch it on.

    SOURCE is link:DIR for a folder used in place, a wheel, a requirement, or the name of a plugin
    that is installed already.
    """
    from lowtide.config import edit, install

    home, path = default_home(), _file(profile)
    rows = _rows(path)  # a file that cannot be edited is refused before anything is installed
    click.echo(
        "A plugin is code that runs with your rights, outside the sandbox, and can read your keys. "
        "Add only what you trust.",
        err=True,
    )
    with _reporting():
        make_private(home / "plugins")
        records = _installed(home)
        again = (record := records.get(source)) and record.source == source
        present = source in records or source in discovery.in_environment()
        for name in [source] if present and not again else install.install(source, home):
            if name not in rows and (lacking := _lacking(name, home)):
                show(f"Installed {name}. To switch it on, give it a row in {path}. {lacking}")
                continue
            _save(path, edit.with_row(path, name, disabled=False if name in rows else None)[1])
            show(f"Added {name} to {path}. Its tools join new sessions.")


@command.command()
@click.argument("name")
@profile_option
def remove(name: str, profile: str | None) -> None:
    """Take out a plugin's row, and uninstall it if no other profile has one."""
    from lowtide.config import edit

    home, path = default_home(), _file(profile)
    rows, records = _rows(path), _installed(home)
    if name not in rows and name not in records:
        advice = suggest(name, [*rows, *records]) if rows or records else "It has none."
        raise UsageError(f"There is no plugin `{name}` in {path}. {advice}")
    files = [settings_file(home), *sorted(home.glob("profiles/*.yml"))]
    users = [str(file) for file in files if file != path and _may_name(file, name)]
    if users and name not in rows:
        raise UsageError(f"`{name}` is not in {path}, but in {users[0]}. Change --profile.")
    with _reporting():
        if name in rows:
            _save(path, edit.without_row(path, name)[1])
        if name in records and not users:
            shutil.rmtree(home / "plugins" / name)
    show(f"Removed {name}." + (f" It stays installed for {', '.join(users)}." if users else ""))


@command.command("list")
@profile_option
@json_option
def list_plugins(profile: str | None, as_json: bool) -> None:
    """Show each plugin that is installed or named, and whether it works."""
    home = default_home()
    rows, records = _rows(settings_file(home)) | _rows(_file(profile)), _installed(home)
    listed = [
        {
            "name": name,
            "version": record.version if (record := records.get(name)) else "",
            "source": record.source if record else "",
            "state": _state(name, home) if rows.get(name) else "off",
        }
        for name in sorted({*rows, *records, *discovery.in_environment()})
    ]
    if as_json:
        show_json(listed)
    else:
        lines = ("  ".join(filter(None, plugin.values())) for plugin in listed)
        show("\n".join(lines) or "No plugins. `lowtide plugin add` installs one.")


def _file(profile: str | None) -> Path:
    return settings_file(default_home(), profile or click.get_current_context().obj)


def _rows(path: Path) -> dict[str, bool]:
    """The plugins that this file names, and whether each is on."""
    entries = document.read(path).plugins if path.exists() else None
    rows = {entry.name or entry.id or "": not entry.disabled for entry in entries or ()}
    return {name: on for name, on in rows.items() if name and not builtin_id(name)}


def _may_name(path: Path, name: str) -> bool:
    try:
        return name in _rows(path)
    except UsageError:
        return True


def _installed(home: Path) -> dict[str, discovery.Installed | None]:
    """None stands for a damaged record."""
    records: dict[str, discovery.Installed | None] = {}
    for folder in home.glob("plugins/[!.]*/"):
        records[folder.name] = None
        with suppress(OSError, ValueError):
            records[folder.name] = discovery.installed(folder)
    return records


def _state(name: str, home: Path) -> str:
    try:
        return "on" if row_type(name, home) else "not installed"
    except Exception as error:  # a plugin may raise anything
        return f"broken: {error!r}"


def _lacking(name: str, home: Path) -> str | None:
    """Why a row with no `config` would be refused, and would stop every command."""
    try:
        if kind := row_type(name, home):
            convert({}, kind.settings, Place("config"))
    except UsageError as error:
        return str(error)
    except Exception as error:  # a plugin may raise anything
        raise UsageError(f"The plugin `{name}` is broken: {error!r}. Install it again.") from None
    return None


def _save(path: Path, text: str) -> None:
    with replacing(path.resolve(), durable=True) as file:
        file.write(text.encode())


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{error}. Check the folder's permissions and free space.") from None
