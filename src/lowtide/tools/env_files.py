"""Finding a workspace's `.env` files, and the secrets in them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from lowtide.config.secrets import has_secret_name, secrets_in
from lowtide.core.encoding import decode
from lowtide.core.redactor import SHORTEST_SECRET

_LARGEST = 256 << 10
_FILE = r"\.env(?:rc)?(?:[._-].+)?|.+\.env|\.dev\.vars|\.npmrc"
_EXAMPLE = r"example|sample|template|\.dist$"
_DEPENDENCIES = {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__"}
# A line that is commented out holds a secret still.
_ASSIGNMENT = (
    r"""(?m)^[ \t#]*+(?:export[ \t]+)?(?://\S*:)?"""
    r"""(?P<label>(?P<name>[\w.-]{1,100})[ \t]*[=:][ \t]*)"""
    r"""(?:"(?P<double>(?:\\.|[^"\\]){0,20000}+)"|'(?P<single>[^']{0,20000}+)'|(?P<bare>.*))"""
)
_NO_VALUE = r"(?i)true|false|yes|no|on|off|none|null|[01]|\$\{?\w+\}?|\$\(.*|<.*>"
_WORD = r"[A-Za-z][a-z_-]{0,11}|[A-Z_]{1,12}"
_SHORTEST_LINE = 16  # of a value that has several
_SHORTEST_MIXED = 7  # of letters and digits; `sha256` and `base64` are words of the source
# What stands before a variable's value where a shell, YAML, JSON, Python or Node prints it.
_PRINTED = ("{}=", "{}: ", '{}": "', "{}': '", "{}: '")


class Secret(Struct, frozen=True):
    name: str
    value: str
    after: str = ""  # a value such as `postgres` is a secret only where it follows this


def is_env_file(name: str) -> bool:
    return bool(re.fullmatch(_FILE, name))


def is_example(path: Path) -> bool:
    return bool(re.search(_EXAMPLE, path.name))


def find(root: Path, most_entries: int) -> list[Path]:
    """The shallowest first, so that a limit on the work loses only the deepest."""
    found, folders, entries = [], deque([str(root)]), 0
    while folders and entries < most_entries:
        with suppress(OSError), os.scandir(folders.popleft()) as listing:
            for entry in listing:
                entries += 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _DEPENDENCIES:
                        folders.append(entry.path)
                elif is_env_file(entry.name):
                    found.append(Path(entry.path))
    return found


def read(path: Path) -> str:
    """Nothing, unless it is a small regular file. A password manager may put a pipe there."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST:
            return decode(path.read_bytes())
    return ""


def secrets_of(text: str) -> Iterator[Secret]:
    for found in re.finditer(_ASSIGNMENT, re.sub(r"\r\n?", "\n", text)):
        name, label = found["name"], found["label"]
        if found["bare"] is None:
            value = found["double"] or found["single"] or ""
            label += found.string[found.end("label")]
        else:
            value = re.split(r"(?:^|\s)#", found["bare"], maxsplit=1)[0].strip()
        if value and not re.fullmatch(_NO_VALUE, value):
            yield from secrets_of_variable(name, value, label)


def secrets_of_variable(name: str, value: str, label: str) -> Iterator[Secret]:
    """`label` is what stands before the value, such as `NAME=`."""
    if value.startswith(("/", "./", "~/")) and ("." in value or Path(value).parent.is_dir()):
        return  # where a key lies, and not the key
    if len(lines := re.split(r"\n|\\n", value)) > 1:
        if has_secret_name(name) or "PRIVATE KEY" in value:
            long = (line.strip() for line in lines if len(line.strip()) >= _SHORTEST_LINE)
            yield from (Secret(name, line) for line in long if "-----" not in line)
        return
    if has_secret_name(name) and _is_weak(value):
        printed = (form.format(name) for form in _PRINTED)
        yield from (Secret(name, value, after=each) for each in dict.fromkeys([label, *printed]))
    elif has_secret_name(name):
        yield Secret(name, value)
    if login := re.search(r"(://[^/\s:@]*:)([^/\s]+)@", value):
        password = login[2]
        if _is_weak(password) and not re.fullmatch(_NO_VALUE, password):
            yield Secret(name, password, after=login[1])
    for part in sorted(secrets_in({"env": {"value": value}})):
        if not _is_weak(part) and not re.fullmatch(_NO_VALUE, part):
            yield Secret(name, part)


def _is_weak(value: str) -> bool:
    """Masking it everywhere would hide words of the project's source."""
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"\d", value)
    shortest = _SHORTEST_MIXED if is_mixed else SHORTEST_SECRET
    return len(value) < shortest or bool(re.fullmatch(_WORD, value))
