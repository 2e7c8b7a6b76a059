"""A skill's or a command's Markdown file: its front matter, and its body with arguments put in."""

import re
from pathlib import Path
from weakref import WeakKeyDictionary

from msgspec import Struct

from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Host
from lowtide.tools import guidance

_FRONT_MATTER = r"(?s)---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|$)"
# Not a YAML parser: one is slow to import, and refuses the bare colons that real files have.
_FIELD = r"(?m)^[\"']?([\w-]+)[\"']?[ \t]*:[ \t]*(?:[>|][+-]?)?(.*(?:\n+[ \t].*)*)"
_PLACEHOLDER = r"\$ARGUMENTS\[(\d{1,2})\]|\$ARGUMENTS\b|\$(\d)(?!\d|[.,]\d)"
_WORD = r"\"([^\"]*)\"|(\S+)"


class Template(Struct, frozen=True):
    path: Path
    description: str
    body: str
    usage: str = ""
    for_model: bool = True
    for_user: bool = True

    def filled(self, arguments: str) -> str:
        """`$ARGUMENTS` is all of them and `$1` the first. With no place for them, they follow."""
        words = [quoted or bare for quoted, bare in re.findall(_WORD, arguments)]
        first = 0 if re.search(r"\$0(?![\d.,])", self.body) else 1  # a file counts from either
        placed = False

        def value(found: re.Match[str]) -> str:
            nonlocal placed
            if found[0] != "$ARGUMENTS":
                index = int(found[1]) if found[1] else int(found[2]) - first
                if not 0 <= index < len(words):  # it may be awk's, or a price
                    return found[0]
                placed = True
                return str(words[index])
            placed = True
            return arguments

        parts = [re.sub(_PLACEHOLDER, value, self.body)]
        if arguments and not placed:
            parts.append(arguments)
        if "!`" in self.body:  # other tools run these unasked, which a cloned file must not do
            parts.append(prompt("command-shell"))
        return "\n\n".join(parts)


_loaded: WeakKeyDictionary[Host, dict[tuple[Path, int, int], Template | None]] = WeakKeyDictionary()


def load(host: Host, path: Path, *, owner: Path | None = None) -> Template | None:
    """A file is read again only once it has changed: a user may have hundreds."""
    try:
        found = path.stat()
    except OSError:
        return None
    known, key = _loaded.setdefault(host, {}), (path, found.st_ctime_ns, found.st_size)
    if key not in known:
        text = guidance.read(host, path, owner=owner)
        known[key] = parse(path, text) if text else None
    return known[key]


def parse(path: Path, text: str) -> Template:
    front = re.match(_FRONT_MATTER, text)
    body = text[front.end() :].strip() if front else text
    found = re.findall(_FIELD, front[1] or "") if front else []
    fields = {name.lower(): value.strip().strip("\"'") for name, value in found}
    return Template(
        path=path,
        description=one_line(fields.get("description") or body.partition("\n")[0], 1024),
        body=body,
        usage=one_line(fields.get("argument-hint", ""), 40),
        for_model=not re.match(r"(?i)(true|yes|on)\b", fields.get("disable-model-invocation", "")),
        for_user=not re.match(r"(?i)(false|no|off)\b", fields.get("user-invocable", "")),
    )
