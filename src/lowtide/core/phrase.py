"""A command's answer, kept apart from its values so that an interface can translate it."""

from collections.abc import Iterable, Mapping


class Phrase:
    """`english` is a format string. A translation is found by it, or by `key` if that is given."""

    def __init__(self, english: str, key: str = "", /, **values: object) -> None:
        self._english, self._key, self._values = english, key or english, values

    def __str__(self) -> str:
        return self.translated({})

    def translated(self, table: Mapping[str, str]) -> str:
        values = {
            name: value.translated(table) if isinstance(value, Phrase) else value
            for name, value in self._values.items()
        }
        return table.get(self._key, self._english).format_map(values)


Text = str | Phrase


def joined(parts: Iterable[Text], between: str = "\n") -> Phrase:
    values = {f"part{number}": part for number, part in enumerate(parts)}
    return Phrase(between.join(f"{{{name}}}" for name in values), **values)
