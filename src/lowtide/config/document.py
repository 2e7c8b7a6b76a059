"""One settings file: reading it, and saying exactly what is wrong with it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lowtide.core.errors import UsageError
from lowtide.core.section import Section
from lowtide.core.text import clean

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # after aliases are followed
MAX_DEPTH = 32
# What code that reads untyped data raises when the data has another shape.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class RowEntry(Section):
    id: str | None = None
    name: str | None = None
    config: dict[str, Any] | msgspec.UnsetType | None = msgspec.UNSET
    disabled: bool | None = None


class ModelEntry(Section):
    id: str
    provider: str | None = None
    config: dict[str, Any] | None = None


class Document(Section):
    models: list[ModelEntry] | None = None
    plugins: list[RowEntry] | None = None
    mcp_servers: dict[str, Any] | None = None  # short for the row `mcp`, as other tools write it


def read(path: Path) -> Document:
    return parse(load_yaml(path, "safe"), str(path))


def parse(data: Any, where: str) -> Document:
    _measure(data, where)
    if isinstance(data, list):
        data = {"plugins": data}
    if not isinstance(data, dict | None):
        raise UsageError(
            f"{where}: write a list of rows, or a mapping with `models` and `plugins`."
        )
    return convert(data or {}, Document, where)


def load_yaml(path: Path, mode: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class Undated(SafeConstructor):
        """No setting is a date, and `anthropic-version: 2023-06-01` is text."""

    Undated.add_constructor("tag:yaml.org,2002:timestamp", Undated.construct_yaml_str)
    data = b""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over 1 MiB, which no settings need. Check the path.")
        yaml = YAML(typ=mode, pure=True)
        yaml.preserve_quotes = True
        if mode == "safe":
            yaml.Constructor = Undated
        return yaml.load(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (YAMLError, AssertionError, *MALFORMED) as error:
        # Only the problem and its place: the parser's own message quotes the line, key and all.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "cannot be parsed")
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = re.sub(
            r"(?s) with value.*|(?<=alias) '.*|(?<=tag) '.*|(?<=handle) '.*", "", problem
        )
        near = data.split(b"\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
        if odd := re.search("[\xa0\u3000：]", b"".join(near).decode(errors="replace")):
            problem += f", and U+{ord(odd[0]):04X} here or just above is no plain space or colon"
        raise UsageError(f"{place}: {problem}. Mend the YAML, and save it as UTF-8.") from None


def convert(data: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(data, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem, _, at = str(error).partition(" - at `")
        key = at.rstrip("`").removeprefix("$").removeprefix(".")
        if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            name, *value = re.split("[:：=]", unknown[1])  # what follows may be a key
            advice = f"Write `{name}: VALUE`." if value else suggest(name, _keys(kind, key))
            problem = f"unknown key `{name}{'…' * bool(value)}`. {advice}"
        elif missing := re.match(r"Object missing required field `(.*)`", problem):
            problem = f"`{missing[1]}` is missing. Add it."
        elif problem.startswith(("Expected", "Invalid")):
            problem += ". Change the value; `lowtide config schema` describes each key."
        raise UsageError(
            f"{where}: {key + ': ' if key else ''}{problem.rstrip('.')}.".replace("?.", "?")
        ) from None


def suggest(wrong: str, right: Iterable[str]) -> str:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in right}
    if close := get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean `{by_lower[close[0]]}`?"
    return f"Use one of: {', '.join(by_lower.values())}." if by_lower else "Remove it."


def expand(value: Any, environment: Mapping[str, str], missing: list[str]) -> Any:
    """Read each `${NAME}`. A value that names an unset variable is left out, and noted."""
    if isinstance(value, str):
        unset = [name for name in _VARIABLE.findall(value) if not environment.get(name)]
        missing += unset
        return msgspec.UNSET if unset else _VARIABLE.sub(lambda m: environment[m[1]], value)
    if isinstance(value, list):
        items = (expand(item, environment, missing) for item in value)
        return [item for item in items if item is not msgspec.UNSET]
    if isinstance(value, dict):
        pairs = ((key, expand(item, environment, missing)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not msgspec.UNSET}
    return value


def variables_in(value: object) -> list[str]:
    return _VARIABLE.findall(str(value))


def _keys(kind: Any, path: str) -> list[str]:
    """The keys allowed at `path` within `kind`."""
    from msgspec import inspect

    def structs(info: Any) -> Iterator[inspect.StructType]:
        if isinstance(info, inspect.StructType):
            yield info
        for name in ("type", "item_type", "value_type"):
            if hasattr(info, name):
                yield from structs(getattr(info, name))
        for member in getattr(info, "types", ()):
            yield from structs(member)

    found = list(structs(inspect.type_info(kind)))
    for name in re.findall(r"[A-Za-z]\w*", path):
        fields = [f for struct in found for f in struct.fields if f.encode_name == name]
        found = [struct for field in fields for struct in structs(field.type)]
    return [field.encode_name for struct in found for field in struct.fields]


def _measure(data: Any, where: str) -> None:
    pending, seen = [(data, 0, "the file")], 0
    while pending:
        value, depth, name = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise UsageError(
                f"{where} has over {MAX_VALUES:,} values or {MAX_DEPTH} levels. "
                "Look for an alias that repeats itself."
            )
        if isinstance(value, dict):
            pending += [(part, depth + 1, key) for key in value for part in (key, value[key])]
        elif isinstance(value, list | tuple):
            pending += [(item, depth + 1, name) for item in value]
        elif flaw := _flaw(value):
            raise UsageError(f"{where}: {clean(str(name))} holds {flaw}. Change the value.")


def _flaw(value: object) -> str | None:
    """What YAML can hold, and JSON or a system call cannot."""
    if isinstance(value, str):
        return None if clean(value) == value else "a NUL or half a Unicode character"
    if isinstance(value, int | float):
        return None if abs(value) < 1 << 63 else "a number that is too large, or not a number"
    return "binary data or a set" if isinstance(value, bytes | set) else None
