"""What is wrong in the settings, where, and in words that a user can act on."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from lowtide.core.errors import UsageError

T = TypeVar("T")


class Place(Struct, frozen=True):
    """A place in the settings. `key` is a path within the row's or the model's `config`."""

    file: str = "settings"
    row: str | None = None
    model: str | None = None
    key: str | None = None

    def at(self, key: str | None) -> "Place":
        return structs.replace(self, key=key or None)

    def __str__(self) -> str:
        model = self.model and f"model {self.model}"
        return ": ".join(filter(None, (self.file, self.row, model, self.key)))


class SettingsError(UsageError):
    """`problem` is the message without its place, to show beside the field."""

    def __init__(self, place: Place, problem: str, /, code: str, **values: object) -> None:
        super().__init__(f"{place}: {problem}", code, **values)
        self.place, self.problem = place, problem


def nearest(wrong: str, right: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in right}
    close = get_close_matches(wrong.lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggest(wrong: str, right: Iterable[str]) -> str:
    names = [*dict.fromkeys(right)]
    if near := nearest(wrong, names):
        return f"Did you mean `{near}`?"
    return f"Use one of: {', '.join(names)}." if names else "Remove it."


def unknown_name(place: Place, kind: str, name: str, right: Iterable[str]) -> SettingsError:
    """`kind` is what the name should be that of, such as a key or a summarizer."""
    choices = list(right)
    return SettingsError(
        place,
        f"unknown {kind} `{name}`. {suggest(name, choices)}",
        "unknown-name",
        kind=kind,
        name=name,
        nearest=nearest(name, choices),
        choices=choices,
    )


def convert(data: Any, kind: type[T], place: Place) -> T:
    """`data` as a `kind`. No error quotes a value, since it may be a key."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem, _, at = str(error).partition(" - at `")
        path = at.rpartition("$")[2].rstrip("`").removeprefix(".")
        if isinstance(error.__cause__, ValueError):  # the class's own check, in its own words
            raise SettingsError(
                place.at(path), f"{problem.rstrip('.')}.", "contradiction"
            ) from None
        raise _in_words(problem, _types_at(kind, path), place.at(path)) from None


def _in_words(problem: str, types: list[Any], place: Place) -> SettingsError:
    """msgspec tells the place of a fault only in its message. The types tell the rest."""
    if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        name, *value = re.split("[:：=]", unknown[1])
        if value:  # what follows may be a key
            advice = f"unknown key `{name}…`. Write `{name}: VALUE`."
            return SettingsError(place, advice, "no-space", name=name)
        keys = [field.encode_name for each in types for field in getattr(each, "fields", ())]
        return unknown_name(place, "key", name, keys)
    if missing := re.match(r"Object missing required field `(.*)`", problem):
        return SettingsError(
            place, f"`{missing[1]}` is missing. Add it.", "missing", name=missing[1]
        )
    wanted = [_wanted(each) for each in types if type(each).__name__ != "NoneType"]
    words = " or ".join(dict.fromkeys(text for text, _ in wanted)) or "another value"
    values = wanted[0][1] if wanted else {"kind": "other"}
    return SettingsError(place, f"write {words}.", "expected", **values)


def _wanted(info: Any) -> tuple[str, dict[str, object]]:
    """What a type takes: in words, and as the values of an error."""
    from msgspec import inspect

    if isinstance(info, inspect.IntType | inspect.FloatType):
        bounds = {"above": info.gt, "at least": info.ge, "below": info.lt, "at most": info.le}
        stated = {words: bound for words, bound in bounds.items() if bound is not None}
        limits = " and ".join(f"{words} {bound:g}" for words, bound in stated.items())
        whole = isinstance(info, inspect.IntType)
        text = f"a {'whole ' if whole else ''}number{limits and ' '}{limits}, in plain digits"
        named = {words.replace(" ", "_"): bound for words, bound in stated.items()}
        return text, {"kind": "integer" if whole else "number", **named}
    if isinstance(info, inspect.LiteralType):
        choices = [str(value) for value in info.values]
        return f"one of {', '.join(choices)}", {"kind": "choice", "choices": choices}
    if isinstance(info, inspect.BoolType):
        return "true or false", {"kind": "boolean"}
    if isinstance(info, inspect.StrType):
        matching = f" that matches {info.pattern}" if info.pattern else ""
        filled = " that is not empty" if info.min_length else ""
        return f"text{matching or filled}, in quotes if need be", {"kind": "text"}
    if isinstance(info, inspect.CollectionType | inspect.TupleType):
        return "a list, such as [a, b]", {"kind": "list"}
    if isinstance(info, inspect.DictType | inspect.StructType):
        return "keys with values, such as {name: value}", {"kind": "mapping"}
    return "a value that `lowtide config schema` allows", {"kind": "other"}


def _types_at(kind: Any, path: str) -> list[Any]:
    """The types allowed within `kind` at a path such as `modelPolicies[0].maxTokens`."""
    from msgspec import inspect

    def members(info: Any) -> Iterator[Any]:
        if isinstance(info, inspect.Metadata):
            yield from members(info.type)
        elif isinstance(info, inspect.UnionType):
            for member in info.types:
                yield from members(member)
        else:
            yield info

    def within(info: Any, step: str) -> list[Any]:
        if step.startswith("["):
            inner = "value_type" if step == "[...]" else "item_type"
            return [getattr(info, inner)] if hasattr(info, inner) else []
        return [field.type for field in getattr(info, "fields", ()) if field.encode_name == step]

    types = [*members(inspect.type_info(kind))]
    for step in re.findall(r"\[[^\]]*\]|[^.\[]+", path):
        types = [each for info in types for inner in within(info, step) for each in members(inner)]
    return types
