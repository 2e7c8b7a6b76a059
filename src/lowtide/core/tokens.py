"""A token estimate that knows scripts and density, and needs no vocabulary.

Each byte is mapped to a class, and the estimate is a weighted count of classes and of the borders
between them, since a border is where a tokenizer starts a new token. The ASCII weights are a
least-squares fit to DeepSeek's V4 tokenizer over code, prose, JSON, logs, hex and base64. The
meter corrects the total against the usage that the provider reports.
"""

import string

from lowtide.core.events import Reply

MESSAGE_OVERHEAD = 4  # role and framing tokens


def _classes() -> bytes:
    table = bytearray(b"." * 128 + b"-" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
    for members, name in (
        (string.ascii_lowercase, "a"),
        (string.ascii_uppercase, "A"),
        (string.digits, "0"),
        (" \t", " "),
        ("\r\n", "n"),
    ):
        for member in members:
            table[ord(member)] = ord(name)
    return bytes(table)


_CLASSES = _classes()
_WEIGHTS = (
    (b"a", 0.11),
    (b"A", 0.21),
    (b"0", 0.38),
    (b".", 0.34),
    (b"n", 0.85),
    (b" a", 0.66),
    (b" 0", 2.46),
    (b" .", 0.41),
    (b".a", 0.94),
    (b".A", 1.64),
    (b".0", 1.14),
    (b"0a", 1.27),
    (b"0A", 3.52),
    (b"n ", 0.59),
    (b"aAA", 2.38),
    (b"a" * 16, 3.0),  # no word is this long
    (b"A" * 16, 3.0),
    (b" " * 16, 0.25),  # indentation is nearly free, but a sea of blanks is not
    # By the length of the UTF-8 sequence. A Han character is 0.6 tokens on DeepSeek and over 1
    # on Claude and most local models; too high is the safe side until usage corrects it.
    (b"2", 0.5),
    (b"3", 1.0),
    (b"4", 2.0),
)


def estimate(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASSES)
    return round(sum(classes.count(pattern) * weight for pattern, weight in _WEIGHTS) + 0.49)


def message_tokens(*texts: str) -> int:
    """The estimate for a message made of these parts."""
    return sum(estimate(text) + MESSAGE_OVERHEAD for text in texts if text) or MESSAGE_OVERHEAD


def parts_of(reply: Reply) -> list[str]:
    """What takes tokens in a reply: its text, its reasoning and each call."""
    calls = (call.name + call.arguments for call in reply.calls)
    return [reply.text, reply.reasoning or "", *calls]


def head(text: str, tokens: int) -> str:
    """A start of `text`, near the longest one that is within `tokens`."""
    return text[: _fitting(text[: _most_chars(tokens)], tokens)]


def tail(text: str, tokens: int) -> str:
    """An end of `text`, near the longest one that is within `tokens`."""
    end = text[max(0, len(text) - _most_chars(tokens)) :]
    return end[len(end) - _fitting(end, tokens, from_end=True) :]


def _most_chars(tokens: int) -> int:
    return max(0, tokens) * 8


def _fitting(text: str, tokens: int, *, from_end: bool = False) -> int:
    length = len(text)
    while length and (size := estimate(text[-length:] if from_end else text[:length])) > tokens:
        length = min(length - 1, int(length * tokens / size * 0.98))
    return length
