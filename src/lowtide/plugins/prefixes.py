"""Judging a command line by how its commands begin. What cannot be read for sure never matches."""

import re
import shlex
from collections.abc import Iterable
from pathlib import PurePath

Words = tuple[str, ...]

# A word in which the shell expands nothing: no variable, substitution, glob, brace or tilde.
_WORD = r"""(?:[\w@%+=:,./^-]|(?<=\w)~|'[^']*'|"[^"$`\\]*")++"""
_TOKEN = re.compile(
    r"[ \t]*+(?:(?:2>&1|[12&]?> ?/dev/null)(?![^\s;&|])"
    rf"|(?P<word>{_WORD})(?![^\s;&|])|(?P<end>&&|\|\||[;|\n]))"
)
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")
# What these do depends on all that follows, so a rule for one has the whole command.
_OPEN_ENDED = re.compile(
    r"(?:ba|z|da|k|fi)?sh|python[\d.]*|node|deno|bunx?|npx|uvx|perl|ruby|php|awk|sed|find|xargs"
    r"|env|sudo|doas|su|ssh|eval|source|\.|command|builtin|time|timeout|nice|nohup|watch|cd"
    r"|export|rm|mv|cp|dd|tee|chmod|chown|curl|wget|run|exec|dlx|x"
    r"|if|then|else|elif|while|until|for|do|case|function|coproc"
)


def commands_in(line: str) -> list[Words]:
    """The simple commands of `line`, or none if it holds anything but plain words and joins."""
    commands: list[list[str]] = [[]]
    line, at = line.strip(" \t\n"), 0
    while at < len(line):
        if not (token := _TOKEN.match(line, at)):
            return []
        if token["word"]:
            commands[-1] += shlex.split(token["word"])
        elif token["end"]:
            commands.append([])
        at = token.end()
    found = [tuple(words) for words in commands if words]
    return [] if any("=" in words[0] for words in found) else found


def is_covered(line: str, prefixes: Iterable[str]) -> bool:
    """Whether every command of `line` begins with the whole words of one of `prefixes`."""
    starts = [words for prefix in prefixes for words in commands_in(prefix)]
    commands = commands_in(line)
    return bool(commands) and all(
        any(_fits(words, start) for start in starts) for words in commands
    )


def prefixes_for(line: str) -> list[str]:
    """What to save so that `line` and its like are covered. Nothing, if that would be too much."""
    starts = [_start_of(words) for words in commands_in(line)]
    if any(len(start) == 1 and _is_open_ended(start[0]) for start in starts):
        return []  # such as the `sh` of `curl … | sh`
    return [*dict.fromkeys(map(shlex.join, starts))]


def _fits(words: Words, start: Words) -> bool:
    if any(map(_is_open_ended, start[:2])):
        return words == start  # `rm -r build` must not cover `rm -r build src`
    return words[: len(start)] == start


def _start_of(words: Words) -> Words:
    if len(words) > 2 and _SUBCOMMAND.fullmatch(words[1]):
        return words if any(map(_is_open_ended, words[:2])) else words[:2]
    return words


def _is_open_ended(word: str) -> bool:
    return bool(_OPEN_ENDED.fullmatch(PurePath(word).name or word))
