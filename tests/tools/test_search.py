import msgspec

from lowtide.core.tokens import estimate


def test_grep_groups_by_file_and_skips_what_git_ignores(bench):
    bench.put(".gitignore", "build/\n")
    for name in ("b.py", "src/潮.py", ".github/c.yml", "build/d.py", ".git/e"):
        bench.put(name, "first\ntide and tide\n")
    expected = ".github/c.yml\n2:tide and tide\nb.py\n2:tide and tide\nsrc/潮.py\n2:tide and tide"
    assert bench("grep", pattern="tide").text == expected
    assert bench("grep", pattern="(?i)FIRST", include="*.yml").text == ".github/c.yml\n1:first"
    assert bench("grep", pattern="first", path="build").text == "build/d.py\n1:first"


def test_bom_and_crlf_do_not_move_a_match(bench):
    bench.put("a.txt", "\ufefftide\r\n" + "." * 1000 + "tide" + "." * 1000 + "\r\n")
    assert bench("grep", pattern="^tide$", path="a.txt").text == "1:tide"
    window = bench("grep", pattern=r"tide\.", path="a.txt").text
    assert window.startswith("2, column 1001: …" + "." * 120 + "tide")


def test_a_pattern_is_never_a_flag(bench):
    bench.put("-n", "--files is text\n")
    assert bench("grep", pattern="--files", path="-n").text == "1:--files is text"
    assert bench("glob", pattern="-n").text == "-n"
    assert "unclosed group" in bench("grep", pattern="(").text
    assert "not a file or a folder" in bench("grep", pattern="x", path="missing").text


def test_grep_says_what_it_left_out(bench):
    """F29: even when every byte of a huge line matches."""
    bench.put("a.txt", "tide\n" * 1000)
    assert bench("grep", pattern="tide").text.endswith(
        "[800 more matches in 1 file; narrow the search]"
    )
    bench.put("b.txt", "x" * 1_000_000)
    result = bench("grep", pattern="x")
    assert "[at least" in result.text and not result.spill


def test_glob_understands_each_way_to_write_a_pattern(bench):
    bench.put(".gitignore", "build/\n")
    for name in ("a.py", "src/b.py", "src/deep/c.py", "build/d.py"):
        bench.put(name, "")
    for pattern, expected in {
        "*.py": "a.py src/b.py src/deep/c.py",
        "**/*": ".gitignore a.py src/b.py src/deep/c.py",
        "src/*.py": "src/b.py",
        "./*.py": "a.py",
        f"{bench.workspace}/src/**/*.{{py,js}}": "src/b.py src/deep/c.py",
    }.items():
        assert bench("glob", pattern=pattern).text.split() == expected.split()


def test_glob_keeps_the_shallowest_of_too_many(bench):
    for number in range(300):
        bench.put(f"a/{number}.txt", "")
    bench.put("z.txt", "")
    *names, last = bench("glob", pattern="*.txt").text.split("\n")
    assert "z.txt" in names and last.startswith("[101 more files")


def test_the_tools_together_are_lean(bench):
    bench.put(".agents/skills/one/SKILL.md", "A skill.")
    bench.open({"id": "tool-web-search", "config": {"provider": "tavily", "apiKey": "unused"}})
    specs = [tool.spec() for tool in bench.agent.host.tools.values()]
    assert {"skill", "web_search", "subagent"} < {spec.name for spec in specs}
    assert estimate(msgspec.json.encode(specs).decode()) < 1700
