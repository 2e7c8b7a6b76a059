"""Markdown and wrapping, whatever the width and however the text is cut into pieces."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.core.text import inert
from lowtide.terminal import markdown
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
        "\n# Title\n\n\n- a **long** item that has to wrap here\n> [said](http://a.example)\n"
        "| 名 | n |\n|---|---|\n| 潮汐 | `1` |\n````\n```\n# kept\n````\n"
    )
    assert lines(text, 30) == [
        *("Title", "", "• a long item that has to wrap", "  here", "│ said (http://a.example)"),
        *("名    n", "────  ─", "潮汐  1", "````", "```", "# kept", "````"),
    ]


def test_a_string_keeps_its_colour_across_lines():
    rows = rendered('```python\n"""One\nif two\n"""\nif three:\n```')
    assert {style.strip() for style, _ in rows[2]} == {GOOD}
    assert GOOD not in {style.strip() for style, _ in rows[4]}


def test_no_row_starts_with_chinese_punctuation():
    for width in range(8, 30):
        assert not [row for row in lines("潮涨了，又落了。" * 9, width) if row[0] in "，。"]


def test_a_long_paragraph_wraps_as_if_it_had_come_whole():
    text = "The **high tide** came at `six o'clock` again. " * 200
    whole = wrapped([("", text.replace("*", "").replace("`", ""))], 40)
    assert lines(text) == [text_of(row).rstrip() for row in whole]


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
    "unit", ["word ", "潮汐", "x", "**open ", "`", "| a | b |\n", "| a ", "- item\n"]
)
def test_what_is_parsed_again_does_not_grow_with_the_reply(unit, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        markdown, "inline", lambda text, style: parsed.append(len(text)) or [(style, text)]
    )

    def work(size):
        parsed.clear()
        stream, text = Markdown(80), unit * (size // len(unit))
        for start in range(0, len(text), 200):
            stream.feed(text[start : start + 200])
            stream.preview()
        stream.close()
        return sum(parsed)

    assert work(24_000) < 5 * work(6_000)
