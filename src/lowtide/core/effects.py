"""The one answer to "what does this call do?", for our tools and for other agents'."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from lowtide.core import calls
from lowtide.core.events import Call, Declared, EffectKind


class Change(Struct, frozen=True):
    """One change to a file. Without `old`, `new` is the whole file; without `new`, who knows."""

    path: str
    old: str | None = None
    new: str | None = None
    everywhere: bool = False


class Effect(Struct, frozen=True):
    """Paths are normalised: relative to the workspace if they are inside it, else absolute.

    A search is a `read` of no file in particular. A command is a `run` whatever it does, and `read`
    and `changes` then hold only what is plain from its text.
    """

    kind: EffectKind
    read: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    command: str = ""

    @property
    def changed(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.path for change in self.changes))


_PATH = ("file_path", "filePath", "path", "notebook_path")
_COMMAND = ("command", "cmd", "input")
_PATCH = ("patchText", "patch", "input")
_OLD = ("old_string", "oldString", "oldText", "old_str")
_NEW = ("new_string", "newString", "newText", "new_str")
_CONTENT = ("content", "file_text")

# The tools of Claude Code, Codex, opencode, pi, DSH and their kin, by lower-case name: what each
# does, and the spellings of the argument that says to what.
_KNOWN: dict[str, tuple[EffectKind, tuple[str, ...]]] = {
    **dict.fromkeys(("read", "read_file", "view"), ("read", _PATH)),
    **dict.fromkeys(("grep", "glob", "ls", "list", "find", "recall"), ("read", ())),
    **dict.fromkeys(("write", "write_file", "create"), ("edit", _PATH)),
    **dict.fromkeys(("edit", "edit_file", "multiedit", "notebookedit"), ("edit", _PATH)),
    **dict.fromkeys(("apply_patch", "patch"), ("edit", _PATCH)),
    **dict.fromkeys(("bash", "shell", "shell_command", "exec", "exec_command"), ("run", _COMMAND)),
}

_PATCHED = r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n\\]+)"
_PRINTS = (
    r"(?:^|&&|;|\n)\s*(?:cat|head|tail|nl|sed -n\s+\S+)(?:\s+(?:-\S+|\+?\d+))*"
    r"\s+['\"]?([^\s'\"|;&#<>$*\d-][^\s'\"|;&#<>$*]*)['\"]?[ \t]*(?=$|[|;&#\n])"
)
_PLAIN_END = r"\bcd\s|<<"
_LONGEST_SCANNED = 2_000  # characters


def effect_of(call: Call, workspace: str = "", declared: Declared | None = None) -> Effect:
    """What `call` does: as its tool has `declared`, or else as the table knows it by name."""
    keys: tuple[str, ...]
    if declared:
        kind, keys = declared.kind, (declared.argument,) if declared.argument else ()
    else:
        kind, keys = _KNOWN.get(call.name.lower(), ("unknown", ()))
    if not keys:
        return Effect(kind)
    given = calls.arguments(call)
    subject = _text(given, keys)
    if subject is None:
        # Codex gives a patch or a script as free text, where others give JSON.
        subject = call.arguments if "input" in keys and not given else ""
    if not subject:
        return Effect(kind)
    if kind == "run":
        return _run(subject, workspace)
    if "patch" in keys and not declared:
        return Effect(kind, changes=tuple(_patched(subject, workspace)))
    path = normalised(subject, workspace)
    if kind == "edit":
        return Effect(kind, changes=tuple(_edited(path, given)))
    return Effect(kind, read=(path,))


def normalised(path: str, workspace: str) -> str:
    """One spelling for each file, as far as that can be told without a disk."""
    whole = posixpath.normpath(posixpath.join(workspace, path))
    return whole.removeprefix(workspace.rstrip("/") + "/") if workspace else whole


def _text(given: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = given.get(key)
        if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            in_a_shell = len(value) == 3 and value[1] in ("-c", "-lc")
            return value[2] if in_a_shell else " ".join(value)
        if isinstance(value, str):
            return value
    return None


def _run(command: str, workspace: str) -> Effect:
    changes = tuple(_patched(command, workspace)) if "*** Begin Patch" in command else ()
    # After a `cd`, a path no longer starts at the workspace. After `<<` comes data.
    plain = re.split(_PLAIN_END, command[:_LONGEST_SCANNED], maxsplit=1)[0]
    read = tuple(dict.fromkeys(normalised(path, workspace) for path in re.findall(_PRINTS, plain)))
    return Effect("run", read=read, changes=changes, command=command)


def _edited(path: str, given: dict[str, Any]) -> Iterator[Change]:
    edits = given.get("edits")
    for edit in edits if isinstance(edits, list) and edits else [given]:
        fields = edit if isinstance(edit, dict) else {}
        old, new = _text(fields, _OLD), _text(fields, _NEW)
        if old and new is not None:
            everywhere = bool(fields.get("replace_all") or fields.get("replaceAll"))
            yield Change(path, old=old, new=new, everywhere=everywhere)
        else:
            yield Change(path, new=_text(fields, _CONTENT))


def _patched(patch: str, workspace: str) -> Iterator[Change]:
    """Each hunk of a patch in Codex's form. One that is quoted in a script gives only its path."""
    headings = list(re.finditer(_PATCHED, patch))
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        path = normalised(heading[1].strip(), workspace)
        body = patch[heading.end() : following.start() if following else None]
        hunks = [hunk.split("\n")[1:] for hunk in body.split("\n@@")]
        sides = [(_side(lines, " -"), _side(lines, " +")) for lines in hunks]
        if heading[0].startswith("*** Add"):
            yield Change(path, new=sides[0][1] or None)
        elif replaced := [Change(path, old=old, new=new) for old, new in sides if old]:
            yield from replaced
        else:
            yield Change(path)


def _side(lines: list[str], signs: str) -> str:
    return "\n".join(line[1:] for line in lines if line and line[0] in signs)
