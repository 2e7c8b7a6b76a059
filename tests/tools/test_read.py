import gzip
import json
import os
import random
import re
import struct
import zlib
from pathlib import Path

import PIL.Image
import pytest
from scripted import call

SMALL_PAGES = {"id": "spill-policy", "config": {"maxInlineTokens": 500}}


def png(width, height, rows=None):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * (rows or height))))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def test_a_file_is_shown_bare_whatever_its_bom_and_line_ends(bench):
    bench.put("a.txt", "\ufeff第一行\r\nsecond\r\n")
    assert bench("read", file_path="a.txt").text == "第一行\nsecond\n"


def test_a_range_says_how_to_go_on(bench):
    bench.put("a.txt", "1\n2\n3\n4\n5")
    result = bench("read", file_path="a.txt", offset=2, limit=2)
    assert result.text == "2\n3\n[lines 2-3 of 5; go on with offset=4]"
    assert bench("read", file_path="a.txt", offset=4, limit=9).text == "4\n5"
    assert "has 5 lines" in bench("read", file_path="a.txt", offset=6).text


@pytest.mark.parametrize("seed", range(3))
def test_following_the_pages_gives_back_the_file(bench, seed):
    """F24, F29: pages stay within the limit and never cut a character."""
    rng = random.Random(seed)
    lengths = rng.choices([0, 5, 60, 1500], k=16)
    text = "".join("".join(rng.choices("ab 1潮😀", k=length)) + "\n" for length in lengths)
    bench.open(SMALL_PAGES).put("a.txt", text)
    pages, position = [], {}
    while True:
        result = bench("read", file_path="a.txt", **position)
        assert result.tokens <= 500 and not result.spill
        footer = re.search(r"\n\[line.*offset=(\d+)(?: column=(\d+))?.*\]$", result.text)
        if not footer:
            break
        pages.append(result.text[: footer.start() + (footer[2] is None)])
        position = {"offset": int(footer[1]), "column": int(footer[2] or 0)}
    assert "".join(pages) + result.text == text


@pytest.mark.usefixtures("sandbox")
def test_the_end_of_a_5_mb_line_is_two_calls_from_its_spill(bench):
    """F29: reading a spill never spills, and grep points into the line."""
    bench.put("big.json", json.dumps({"rows": ["潮汐 filler"] * 230_000, "answer": "forty-two"}))
    path = bench.bash("cat big.json").spill.path
    first = bench("read", file_path=path)
    assert not first.spill and "column=" in first.text
    found = bench("grep", pattern='"answer"', path=path).text
    assert "forty-two" in found and len(found) < 500
    column = int(re.match(r"1, column (\d+)", found)[1])
    assert column > 5_000_000
    assert bench("read", file_path=path, column=column).text == '"answer": "forty-two"}'


def test_parallel_reads_share_a_budget_without_spilling(bench):
    bench.put("a.txt", "a line of words\n" * 20_000)
    results = bench.calls(*(call("read", file_path="a.txt", offset=n + 1) for n in range(8)))
    assert all("go on with offset=" in result.text and not result.spill for result in results)
    assert sum(result.tokens for result in results) <= 25_000


def test_what_is_not_text_gets_a_clear_answer(bench):
    """F24: no binary byte reaches the model."""
    bench.put("a.bin", bytes(range(8)) * 500)
    bench.put("empty", "")
    os.mkfifo(bench.workspace / "pipe")
    answers = {
        "a.bin": "binary, 4,000 bytes",
        "empty": "[empty file]",
        "pipe": "not a file",
        ".": "folder",
        "missing": "does not exist",
        "a\0b": "NUL",
    }
    results = bench.calls(*(call("read", file_path=name) for name in answers))
    for result, expected in zip(results, answers.values(), strict=True):
        assert expected in result.text


def test_an_image_is_sent_and_counted(bench):
    data = png(600, 500)
    bench.open(model={"images": True}).put("shot.png", data)
    (image,) = bench("read", file_path="shot.png").images
    assert Path(image.path).read_bytes() == data
    assert image.tokens > 400 and bench.agent.session.view.media == len(data)
    assert "data:image/png;base64," in json.dumps(bench.server.steps[-1].body)


@pytest.mark.parametrize(
    ("kind", "size", "turned", "sent"),
    [
        ("PNG", (2880, 1800), False, ("PNG", (2000, 1250))),
        ("JPEG", (300, 200), True, ("JPEG", (200, 300))),
        ("TIFF", (30, 20), False, ("PNG", (30, 20))),
    ],
)
def test_an_image_is_brought_within_the_limits(bench, kind, size, turned, sent):
    picture, exif = PIL.Image.new("L", size), PIL.Image.Exif()
    exif[0x0112] = 6 if turned else 1
    picture.save(bench.workspace / "shot", kind, exif=exif)
    (image,) = bench.open(model={"images": True})("read", file_path="shot").images
    with PIL.Image.open(image.path) as stored:
        assert (stored.format, stored.size) == sent
        assert image.media_type == stored.get_format_mimetype()


def test_an_image_that_would_be_refused_is_only_named(bench):
    bench.put("shot.png", png(10, 10))
    bench.put("huge.png", png(9000, 9000, rows=1))
    bench.put("torn.png", png(10, 10)[:40])
    assert "cannot see" in bench("read", file_path="shot.png").text
    bench.open(model={"images": True})
    for name, expected in (("huge.png", "megapixels"), ("torn.png", "damaged")):
        result = bench("read", file_path=name)
        assert expected in result.text and not result.images


@pytest.mark.usefixtures("sandbox")
def test_a_swept_spill_comes_back_for_each_tool(bench):
    path = Path(bench.bash("seq 100000").spill.path)
    archive = bench.agent.session.spills.archive
    archive.mkdir(exist_ok=True)
    for tool, arguments in (
        ("read", {"file_path": str(path), "offset": 77777, "limit": 1}),
        ("grep", {"pattern": "^77777$", "path": str(path)}),
        ("bash", {"command": f"sed -n 77777p {path}"}),
    ):
        (archive / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
        assert bench(tool, **arguments).text.startswith("77777")


@pytest.mark.usefixtures("sandbox")
def test_recall_finds_what_a_preview_left_out(bench):
    assert "\n54321\n" not in bench.bash("seq 100000").text
    assert "54320 54321 54322" in bench("recall", query="54321").text


def test_recall_takes_no_path_for_an_id(bench):
    """F32: an id is a number in this session's log."""
    bench.put("secret", "not for recall")
    result = bench("recall", id="../../../work/secret")
    assert result.error and "not for recall" not in result.text
