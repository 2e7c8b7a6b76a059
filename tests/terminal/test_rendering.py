"""Markdown and wrapping, whatever the width and however the text is cut into pieces."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.core.events import Call
from lowtide.core.text import inert
from lowtide.terminal import markdown
from lowtide.terminal.calls import call_row
from lowtide.terminal.markdown import Markdown
from lowtide.terminal.rows import GOOD, text_of, width_of, wrapped

PIECES = [*"\n\n|`*-#> ，潮\t\x1b", "word", "```", "**", "|---|", "1. ", "[a](b)", "x" * 450]


def rendered(text, width=40, step=7):
    stream, rows = Markdown(width), []
    for start in range(0, len(text), step):
        rows += stream.feed(text[start : start + step])
    return rows + stream.close()


def lines(text, width=40, step=7):
    return [text_of(row).rstrip() for row in rendered(text, width, step)]


def test_blocks_are_laid_out():
    text = (
        "\n# Title\n\n\n- a **long** item that has to wrap here\n> [said](http://a.example)\n\n"
        "| 名 | n |\n|---|---|\n| 潮汐 | `1` |\n````\n```\n# kept\n````\n"
    )
    assert lines(text, 30) == [
        *("Title", "", "• a long item that has to wrap", "  here", "│ said (http://a.example)"),
        *("", "名    n", "────  ─", "潮汐  1", "````", "```", "# kept", "````"),
    ]


def test_a_string_keeps_its_colour_across_lines():
    rows = rendered('```python\n"""One\nif two\n"""\nif three:\n```')
    assert {style.strip() for style, _ in rows[2]} == {GOOD}
    assert GOOD not in {style.strip() for style, _ in rows[4]}


def test_no_row_starts_with_chinese_punctuation():
    for width in range(8, 30):
        assert not [row for row in lines("潮涨了，又落了。" * 9, width) if row[0] in "，。"]


def test_a_long_paragraph_is_printed_as_it_comes_and_wraps_as_if_whole():
    text = "- The **high tide** came at `six o'clock` again. " + "潮 and _so on_, " * 100
    assert len(Markdown(40).feed(text)) > 20
    whole = wrapped([("", re.sub("[*`_]", "", text[2:]))], 40, [("", "• ")])
    assert lines(text) == [text_of(row).rstrip() for row in whole]


def test_an_endless_paragraph_is_printed_as_it_comes():
    text = "The high tide came at six o'clock again. " * 200
    stream = Markdown(40)
    early = stream.feed(text)
    assert len(early) > 150
    assert " ".join(map(text_of, early + stream.close())).split() == text.split()


@given(st.lists(st.text("ab 潮，", max_size=30), max_size=6), st.integers(4, 30))
def test_wrapping_fits_and_loses_nothing(parts, width):
    rows = wrapped([(str(n), part) for n, part in enumerate(parts)], width)
    assert all(width_of([("", text_of(row).rstrip())]) <= width for row in rows)
    assert "".join(map(text_of, rows)).replace(" ", "") == "".join(parts).replace(" ", "")


@given(st.lists(st.sampled_from(PIECES), max_size=60), st.integers(10, 60))
def test_any_text_renders_with_its_words_and_no_control_codes(pieces, width):
    stream, rows = Markdown(width), []
    for piece in pieces:
        rows += stream.feed(piece)
        stream.preview()
    shown = "".join(map(text_of, rows + stream.close()))
    assert shown == inert(shown)
    assert shown.count("潮") == pieces.count("潮")


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        *(("", unit) for unit in ("word ", "潮汐", "**open ", "`", "| a ", "a line\n", "\n")),
        ("| a | b |\n|---|---|\n", "| a long cell | another long cell |\n"),
        ("- outer\n", "  - an item of the inner list\n"),
        ("> 1. ```\n", ">    a line of the code\n"),
    ],
)
def test_what_is_parsed_again_does_not_grow_with_the_reply(start, unit, monkeypatch):
    parsed, parse = [], markdown.blocks_of
    monkeypatch.setattr(
        markdown, "blocks_of", lambda lines: parsed.append(len("\n".join(lines))) or parse(lines)
    )

    stream, text = Markdown(80), start + unit * (12_000 // len(unit))
    for at in range(0, len(text), 1_000):
        stream.feed(text[at : at + 1_000])
        stream.preview()
    assert max(parsed) < 8_000


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("So:\n\n    x = __init__(a*b*c)\n", ["So:", "", "x = __init__(a*b*c)"]),
        ("**One\ntwo** 测试**通过。**请", ["One", "two 测试通过。请"]),
        ("Title\n=====\ntext", ["Title", "text"]),
        ("a | b\n--|--\n1 | 2", ["a  b", "─  ─", "1  2"]),
        ("| a |\n|---|\n| 1 | more |", ["| a |", "|---|", "| 1 | more |"]),
        ("[1]: http://a.example", ["[1]: http://a.example"]),
        ("> ```\n> a*b*\n> ```\n> - c", ["│ ```", "a*b*", "│ ```", "│ • c"]),
        (
            "1. Run:\n   ```sh\n   ls *a*\n   ```\n   then\n\n       y*z*\n2. a\n   - b\n\n     c",
            [
                *("1. Run:", "```sh", "ls *a*", "```", "   then", "", "y*z*"),
                "2. a",
                "   • b",
                "",
                "     c",
            ],
        ),
    ],
)
@pytest.mark.parametrize("step", [1, 1000])
def test_it_reads_as_commonmark(text, shown, step):
    assert lines(text, step=step) == shown


BLOCKS = ["a *b*", "", "", "- c", "  - d", "  e", "1. f", "> g", "# h", "    i*j*", "***"]
BLOCKS += ["so **long** " * 20]
BLOCKS += ["```\nk*l*\n\n```", "  ```\n  m\n  ```", "- ```\n  n\n  ```", "\n| o |\n|---|\n| p |\n"]


@given(st.lists(st.sampled_from(BLOCKS), max_size=12))
def test_a_reply_looks_the_same_streamed_as_whole(blocks):
    text = "\n".join(blocks)
    assert lines(text, step=1) == lines(text, step=1000)


def test_a_switch_shows_as_its_name():
    call = Call("1", "job", '{"id": 34, "stop": true, "wait": false}')
    assert text_of(call_row(call, ("", "●"), "", 40)) == "● job 34 stop"
