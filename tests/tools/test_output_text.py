"""Output that is not UTF-8 is readable, and its bytes are kept."""

from pathlib import Path

import pytest

from lowtide.agent.narration import narrate

LINE = "2026-01-04 错误：票价计算失败，请稍后重试 order=17\n"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_short_log_is_readable_and_kept_byte_for_byte(bench, encoding):
    data = bench.put("a.log", f"started\n{LINE}".encode(encoding)).read_bytes()
    result = bench.open(permission_mode="full-access").bash("cat a.log; exit 2")
    assert result.text.startswith(f"started\n{LINE}") and "[exit status 2]" in result.text
    assert Path(result.spill.path).read_bytes() == data and result.spill.path in result.text
    assert "order=17" in bench("recall", query="票价").text
    assert narrate(result) is None  # nothing was left out


def test_a_stray_byte_is_kept(bench):
    result = bench.open(permission_mode="full-access").bash(r"printf 'a\0b'")
    assert result.text.startswith("a\ufffdb\n") and Path(result.spill.path).read_bytes() == b"a\0b"
    assert bench.bash(r"printf '\xef\xbb\xbf潮'").spill is None


def test_a_long_gbk_log_is_previewed_and_recalled_in_words(bench):
    rows = [f"第{n}行：正在处理订单\n" for n in range(9000)]
    bench.put("a.log", "".join([*rows[:4000], LINE, *rows[4000:]]).encode("gbk"))
    result = bench.open(permission_mode="full-access").bash("cat a.log")
    assert result.text.startswith(rows[0]) and rows[-1] in result.text
    assert f"line 4001: {LINE}" in result.text and "\ufffd" not in result.text
    assert "请稍后重试 order=17" in bench("recall", query="票价计算", id=result.seq).text
    page = bench("recall", id=result.seq).text
    assert rows[100] in page and "\ufffd" not in page
