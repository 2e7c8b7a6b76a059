"""Keeping known secrets out of the log, the spill files and the model's context."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")

KEY_MASK = "[redacted key]"
MASKS = r"\[redacted (?:key|\$[\w.-]+(?: \d+)?)\]"
SHORTEST_SECRET = 8  # a placeholder key such as "none" is also an ordinary word


class _Entry(NamedTuple):
    text: str
    data: bytes
    json: bytes
    shown: str
    shown_data: bytes


class Redactor:
    """Puts a mask in the place of each secret that it knows.

    The keys of lowtide's settings share one mask. A variable's value has a mask of its own, such
    as `[redacted $DB_PASSWORD]`, so that the model can still tell values apart and edit their file.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._shown: dict[str, str] = {}
        self._values: dict[str, str] = {}  # by mask
        self._masks: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by name, then by value
        self._entries: list[_Entry] = []
        self.add_keys(keys)

    def add_keys(self, keys: Iterable[str]) -> None:
        self._shown |= {key: KEY_MASK for key in keys if len(key) >= SHORTEST_SECRET}

    def add(self, name: str, value: str, *, after: str = "") -> None:
        """Mask `value`. With `after`, only where it follows that text."""
        if after + value in self._shown:
            return
        masks = self._masks[name := re.sub(r"[^\w.-]", "_", name)]
        number = f" {len(masks) + 1}" if masks else ""
        mask = masks.setdefault(value, f"[redacted ${name}{number}]")
        self._values[mask], self._shown[after + value] = value, after + mask

    def text(self, text: str) -> str:
        for entry in self._table:
            text = text.replace(entry.text, entry.shown)
        return text

    def data(self, data: bytes) -> bytes:
        for entry in self._table:
            data = data.replace(entry.data, entry.shown_data)
        return data

    def logged(self, event: T) -> tuple[T, bytes]:
        """`event` with its secrets masked, and its JSON."""
        line = msgspec.json.encode(event)
        if any(entry.json in line for entry in self._table):
            event = msgspec.convert(self._masked(msgspec.to_builtins(event)), type(event))
            line = msgspec.json.encode(event)
        return event, line

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """The start of a stream, masked, and the end that may be the beginning of a secret."""
        cut = len(data)
        for secret in (entry.data for entry in self._table):
            at = max(0, len(data) - len(secret) + 1)
            while 0 <= (at := data.find(secret[:1], at)) < cut:
                if secret.startswith(data[at:]):
                    cut = at
                at += 1
        while (start := self._secret_across(data, cut)) is not None:
            cut = start
        return self.data(data[:cut]), data[cut:]

    def part(self, data: bytes, start: int, end: int) -> bytes:
        """`data[start:end]`, masked. A secret that either end would cut is taken in whole."""
        while (earlier := self._secret_across(data, start)) is not None:
            start = earlier
        while self._secret_across(data, end) is not None:
            end += 1
        return self.data(data[start:end])

    @property
    def longest(self) -> int:
        """The bytes of the longest secret."""
        return max((len(entry.data) for entry in self._table), default=0)

    def restore(self, text: str, *, held: str) -> str:
        """`text` with the values that `held` has already. Any other mask stays."""

        def value_of(found: re.Match[str]) -> str:
            value = self._values.get(found[0])
            return value if value and value in held and found[0] not in held else found[0]

        return re.sub(MASKS, value_of, text) if self._values else text

    def mask_in(self, text: str) -> str | None:
        """A mask in `text` that stands for a variable's value."""
        return next((mask for mask in self._values if mask in text), None)

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _secret_across(self, data: bytes, cut: int) -> int | None:
        for secret in (entry.data for entry in self._table):
            start = data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
            if start >= 0:
                return start
        return None

    @property
    def _table(self) -> list[_Entry]:
        """Longest first: one secret may hold another."""
        if len(self._entries) != len(self._shown):
            pairs = sorted(self._shown.items(), key=lambda pair: -len(pair[0]))
            self._entries = [_entry(secret, shown) for secret, shown in pairs]
        return self._entries


def _entry(secret: str, shown: str) -> _Entry:
    data = secret.encode(errors="surrogateescape")  # a variable may hold any bytes
    json = msgspec.json.encode(data.decode(errors="replace"))[1:-1]
    return _Entry(secret, data, json, shown, shown.encode(errors="replace"))
