"""One settings file: reading it, and saying exactly what is wrong with it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lowtide.core.errors import UsageError
from lowtide.core.section import Section

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # after aliases are followed
MAX_DEPTH = 32
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_KEY = re.compile(r"(?i)(key|token|secret|password|authorization|cookie)$")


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
    from ruamel.yaml.error import YAMLError

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over 1 MiB, which no settings need. Check the path.")
        yaml = YAML(typ=mode, pure=True)
        yaml.preserve_quotes = True
        return yaml.load(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (YAMLError, ValueError, TypeError, LookupError, RecursionError, AssertionError) as error:
        # Only the problem and its place: the parser's own message quotes the line, key and all.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "cannot be parsed")
        place = f"{path}:{mark.line + 1}" if mark else path
        raise UsageError(
            f"{place}: {problem.split(' with value')[0]}. Mend the YAML, and save it as UTF-8."
        ) from None


def convert(data: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(data, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem, _, at = str(error).partition(" - at `")
        key = at.rstrip("`").removeprefix("$").removeprefix(".")
        if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            problem = f"unknown key `{unknown[1]}`. {suggest(unknown[1], _keys(kind, key))}"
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


def variable_in(value: object) -> str | None:
    found = _VARIABLE.search(value) if isinstance(value, str) else None
    return found[1] if found else None


def is_secret(key: object) -> bool:
    return bool(_SECRET_KEY.search(str(key)))


def secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, str) and is_secret(key):
                yield from item.split()[-1:]  # without a scheme such as "Bearer"
            else:
                yield from secrets_in(item)


def masked(value: Any) -> Any:
    """`value` fit to show: a key is hidden, though the name of its variable is not."""
    if not isinstance(value, dict):
        return value
    return {
        key: "***"
        if isinstance(item, str) and is_secret(key) and not variable_in(item)
        else masked(item)
        for key, item in value.items()
    }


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
    pending, seen = [(data, 0)], 0
    while pending:
        value, depth = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise UsageError(
                f"{where} has over {MAX_VALUES:,} values or {MAX_DEPTH} levels. "
                "Look for an alias that repeats itself."
            )
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            pending += [(item, depth + 1) for item in items]
