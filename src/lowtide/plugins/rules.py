"""The answers that the user gave for good: kept for each project, in lowtide's home alone."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from lowtide.core.encoding import decode
from lowtide.core.errors import UsageError
from lowtide.plugins.permissions import Approval
from lowtide.store.files import replacing

Kind = Literal["command", "host", "port", "folder"]

_KINDS: dict[str, Kind] = {
    "leaves-sandbox": "command",
    "no-sandbox": "command",
    "host": "host",
    "port": "port",
    "broad-workspace": "folder",
}


class Rule(Struct, frozen=True):
    kind: Kind
    value: str


class _File(Struct):
    workspace: str  # for whoever looks in the folder
    rules: list[Rule]


def project_key(workspace: Path) -> str:
    return sha256(bytes(workspace)).hexdigest()[:16]


class Rules:
    """Read at each question, so that a rule removed in one process ends in all."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self._workspace = workspace
        self._path = home / "rules" / f"{project_key(workspace)}.json"

    def all(self) -> list[Rule]:
        try:
            return msgspec.json.decode(decode(self._path.read_bytes()), type=_File).rules
        except FileNotFoundError:
            return []
        except (OSError, msgspec.DecodeError, RecursionError) as error:
            raise UsageError(
                f"Cannot read the saved rules in {self._path}: {error}. Mend or delete the file."
            ) from error

    def covers(self, approval: Approval) -> bool:
        if not approval.always or not (kind := _KINDS.get(approval.cause)):
            return False
        values = [rule.value for rule in self.all() if rule.kind == kind]
        if kind != "command":
            return approval.subject in values
        from lowtide.plugins.prefixes import is_covered

        return is_covered(approval.action, values)

    def save(self, approval: Approval) -> None:
        from lowtide.plugins.prefixes import prefixes_for

        kind = _KINDS[approval.cause]
        values = prefixes_for(approval.action) if kind == "command" else [approval.subject]
        self._write([*dict.fromkeys([*self.all(), *(Rule(kind, value) for value in values)])])

    def remove(self, rules: list[Rule]) -> None:
        self._write([rule for rule in self.all() if rule not in rules])

    def _write(self, rules: list[Rule]) -> None:
        name = os.fsencode(self._workspace).decode(errors="replace")
        with replacing(self._path) as file:
            file.write(msgspec.json.format(msgspec.json.encode(_File(name, rules))))
