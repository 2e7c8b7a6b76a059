"""Making outside text safe to store, send and show."""

import re

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # titles, links and clipboard writes
    r"|\x1b[ -/]*[0-~]"
)
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Some templates open the tag themselves, so that only its end is in the reply.
_THINKING = r"(?sm)\s*<(think|thinking|thought)>.*?(?:</\1>|\Z)|(?:(?!<think>).)*?^</think>$"


def clean(text: str) -> str:
    """Replace NULs and lone surrogates, which make a request invalid for good."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSENDABLE.sub("\ufffd", text)


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def inert(text: str) -> str:
    """`text` with nothing left in it that a terminal would obey."""
    return _CONTROLS.sub("", without_escapes(text))


def spelled_out(text: str) -> str:
    """For an approval: what would be obeyed, hidden or reordered is written as an escape."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def without_thinking(text: str) -> str:
    """Local models and some gateways leave their reasoning in a reply's text."""
    while thinking := re.match(_THINKING, text):
        text = text[thinking.end() :]
    return text.strip()


def fenced(text: str, language: str = "") -> str:
    """Markdown in which `text` stays text: it cannot close the fence, or load an image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text}\n{fence}\n"


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"
