"""Finding the keys in settings: by the name that holds them, or by their shape."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

_MASK = "***"
_LONGEST = 4096
# Matched against a name in snake case.
_NAME = (
    r"(?:^|_)(?<!cache_)(?<!sort_)(?<!public_)(?<!primary_)(?<!partition_)"
    r"(?:key|auth|pass|pat|sig|signature|credentials?|secret_key_base)(?:_?\d)?$"
    r"|(?:apikey|(?<![be]os_)(?<!stop_)token|secret|passw(?:or)?d|authorization|cookie)(?:_?\d)?$"
)
_VARIABLE = (
    r"(?:^|_)(?:secrets?|(?<![be]os_)token|passw(?:or)?d|passphrase|apikey|creds)(?:_|$)"
    r"|(?:^|_)(?:api|access|private|secret|signing|encryption)_?keys?(?:_|$)"
    r"|(?:^|_)(?:jwt|bearer|oauth|salt|mnemonic|seed_phrase|auth_config)$"
    r"|[a-z\d]_(?:pwd?|[as]k)$|^(?:sshpass|bw_session|op_session_.*)$"
)
_ABOUT_A_SECRET = (
    r"_(?:file|path|dir|url|uri|endpoint|name|type|header|algorithm|enabled"
    r"|ttl|timeout|seconds|minutes|length|size|count|limit|expir\w+)$"
)
_SHAPES = (
    r"://(?:[^/\s:@]*:)?([^/\s]+)@",  # the password in a URL, or a token in the user's place
    r"\b(?:Bearer|Basic) +(?=\S*[\dA-Z_=-]\S)(\S{8,})",
    r"(?<![\w-])((?:sk-|tvly-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza)[\w-]{12,})",
    r"(?<![\w-])([sr]k_(?:live|test)_\w{12,}|(?:hf|npm)_[A-Za-z\d]{30,})",
    r"(?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]+)",  # a JSON Web Token
    r"(?i); ?(?:password|pwd|accountkey|sharedaccesskey)=([^;\s]+)",  # in a connection string
)
_LABEL = r"(?<![\w-])([\w-]{1,64})\"?(?:=|: ?)\"?(?:(?:Bearer|Basic) +)?"  # of a pair within a text
_RANDOM = r"[\w-]{0,32}?(?=[A-Za-z]{0,20}\d)(?=\d{0,20}[A-Za-z])[A-Za-z\d]{20}[\w+=-]*"
_URL_PATH = r"\bhttps?://[^/\s]+(/[^\s?#]*)"
_PATH_TOKEN = (
    r"(?=.*\d|(?:[^A-Z]*+[A-Z]){7}.*[a-z])(?=.*[A-Za-z])(?=.*[A-Za-z\d]{10})[\w%+=~-]{16,}"
)
_OPAQUE = ("headers", "env")  # their names are the user's own, and may give no hint
_ORDINARY = r"[A-Za-z][a-z]{0,11}|[A-Z]{1,12}|not-needed|lm-studio"


def is_secret(name: object) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*|\d+", str(name))
    return bool(re.search(_NAME, "_".join(words).lower()))


def has_secret_name(variable: str) -> bool:
    """Wider than `is_secret`: in a variable's name the telling word may stand anywhere."""
    name = variable.lower()
    if re.search(_ABOUT_A_SECRET, name):
        return False
    return is_secret(variable) or bool(re.search(_VARIABLE, name))


def is_secret_variable(name: str, value: str) -> bool:
    """By its name, or because it holds a password in a URL or a token of a known kind."""
    if name.startswith("GIT_CONFIG_"):  # git refuses to run with one of a set missing
        return False
    if has_secret_name(name) or name.lower().endswith(("webhook", "webhook_url")):
        return bool(value)
    return any(
        not re.fullmatch(_ORDINARY, key) for shape in _SHAPES for key in re.findall(shape, value)
    )


def secrets_in(value: Any) -> set[str]:
    """What to keep from logs and the model. A stand-in such as `placeholder` is a word too."""
    found = set[str]()

    def note(text: str, keys: list[str]) -> str:
        found.update(keys, map(unquote, keys))
        return text

    _visit(value, note)
    return {key for key in found if not re.fullmatch(_ORDINARY, key)}


def masked(value: Any, known: Iterable[str] = ()) -> Any:
    """`value` fit to show. The name of a key's variable is not hidden."""
    elsewhere = [key for key in known if len(key) >= 8]

    def hide(text: str, keys: list[str]) -> str:
        for key in sorted([*keys, *elsewhere], key=len, reverse=True):
            text = text if re.fullmatch(r"\$\{\w+\}", key) else text.replace(key, _MASK)
        return text

    return _visit(value, hide)


def _visit(
    value: Any, change: Callable[[str, list[str]], str], name: object = "", within: object = ""
) -> Any:
    """`value` with each text changed, given the keys in it."""
    if isinstance(value, dict):
        return {key: _visit(item, change, key, name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        flags = (each if re.fullmatch(r"--?[\w-]+", str(each)) else name for each in ["", *value])
        return [_visit(item, change, flag) for item, flag in zip(value, flags, strict=False)]
    if type(value) is int and is_secret(name):
        value = str(value)
    if not isinstance(value, str) or not value.strip():
        return value
    return change(value, list(_keys(value, name, within)))


def _keys(text: str, name: object, within: object) -> Iterator[str]:
    for shape in _SHAPES:
        yield from re.findall(shape, text)
    if name not in ("baseURL", "base_url"):  # where a model's path has an id, it is an account's
        for path in re.findall(_URL_PATH, text):
            yield from (part for part in path.split("/") if re.fullmatch(_PATH_TOKEN, part))
    for label in re.finditer(_LABEL, text):
        if is_secret(label[1]):
            yield from re.findall(r'^[^\s&;"]+', text[label.end() : label.end() + _LONGEST])
    if str(name).lower() == "cookie" and "=" in text:
        yield from re.findall(r"=([^\s;]{8,})", text)
    elif (is_secret(name) and not text.startswith("--")) or (
        within in _OPAQUE and re.fullmatch(_RANDOM, text)
    ):
        yield re.sub(r"(?i)^(bearer|basic|token) +", "", text.strip())
