"""Keeping known secrets out of the log, the spill files and the model's context."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

KEY_MASK = "[redacted key]"
MASKS = r"\[redacted (?:key|\$[\w.-]+(?: \d+)?)\]"
SHORTEST_SECRET = 8  # a placeholder key such as "none" is also an ordinary word


class Redactor:
    """Puts a mask in the place of each secret that it knows.

    The keys of lowtide's settings share one mask. A variable's value has a mask of its own, such
    as `[redacted $DB_PASSWORD]`, so that the model can still tell values apart and edit their file.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._shown: dict[str, str] = {}
        self._values: dict[str, str] = {}  # by mask
        self.add_keys(keys)

    def add_keys(self, keys: Iterable[str]) -> None:
        self._shown |= {key: KEY_MASK for key in keys if len(key) >= SHORTEST_SECRET}
        self._index()

    def add(self, name: str, value: str, *, after: str = "") -> None:
        """Mask `value`. With `after`, only where it follows that text."""
        if after + value in self._shown:
            return
        mask, number = f"[redacted ${name}]", 1
        while self._values.setdefault(mask, value) != value:
            number += 1
            mask = f"[redacted ${name} {number}]"
        self._shown[after + value] = after + mask
        self._index()

    def text(self, text: str) -> str:
        for secret, shown in self._shown.items():
            text = text.replace(secret, shown)
        return text

    def data(self, data: bytes) -> bytes:
        for secret, shown in self._as_bytes.items():
            data = data.replace(secret, shown)
        return data

    def logged(self, event: T) -> tuple[T, bytes]:
        """`event` with its secrets masked, and its JSON."""
        line = msgspec.json.encode(event)
        if any(secret in line for secret in self._as_json):
            event = msgspec.convert(self._masked(msgspec.to_builtins(event)), type(event))
            line = msgspec.json.encode(event)
        return event, line

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """The start of a stream, masked, and the end that may be the beginning of a secret."""
        cut = len(data)
        for secret in self._as_bytes:
            at = max(0, len(data) - len(secret) + 1)
            while 0 <= (at := data.find(secret[:1], at)) < cut:
                if secret.startswith(data[at:]):
                    cut = at
                at += 1
        while (start := self._secret_across(data, cut)) is not None:
            cut = start
        return self.data(data[:cut]), data[cut:]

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
        for secret in self._as_bytes:
            start = data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
            if start >= 0:
                return start
        return None

    def _index(self) -> None:
        # Longest first: one secret may hold another.
        self._shown = dict(sorted(self._shown.items(), key=lambda pair: -len(pair[0])))
        self._as_bytes = {
            secret.encode(errors="surrogateescape"): shown.encode()
            for secret, shown in self._shown.items()
        }
        texts = (secret.decode(errors="replace") for secret in self._as_bytes)
        self._as_json = [msgspec.json.encode(text)[1:-1] for text in texts]
