"""The variables that the model's commands get: no secret, and nothing that waits for a person."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct

from lowtide.config.grants import granted
from lowtide.config.secrets import is_secret_variable, secrets_in
from lowtide.plugins import Host

# `true` leaves a message or a list of commits as git wrote it.
_EDITORS = ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "HGEDITOR", "JJ_EDITOR")
_PAGERS = ("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER", "SYSTEMD_PAGER", "PSQL_PAGER")
_UNATTENDED = {
    **dict.fromkeys(_EDITORS, "true"),
    **dict.fromkeys(_PAGERS, "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
}
_LOGIN = r"(?<=://)[^/\s]+@"


class Environment(Struct, frozen=True):
    variables: dict[str, str]
    withheld: list[str]  # the names of those that are left out, or have lost a password


def for_commands(host: Host) -> Environment:
    passed = granted(host.settings).pass_env
    variables, withheld = {}, []
    for name, value in host.environment.items():
        is_passed = any(fnmatchcase(name, pattern) for pattern in passed)
        # Without its proxy a command has no network. The password is masked in results.
        if is_passed or name.lower().endswith("_proxy") or not is_secret_variable(name, value):
            variables[name] = value
            continue
        withheld.append(name)
        # Without $PIP_INDEX_URL, pip would take a private package's name to the public index.
        if (bare := re.sub(_LOGIN, "", value)) != value and not secrets_in({name: bare}):
            variables[name] = bare
    return Environment(variables | _UNATTENDED, withheld)
