"""`stats`, `doctor` and `replay`, on lowtide's logs and on Claude Code's."""

from collections.abc import Iterator

from benchmarks import logs
from benchmarks.harness import COST, Bench, Table


def measure(bench: Bench) -> Iterator[Table]:
    table = Table(
        "Stats, doctor and replay",
        "The real command, from launch to exit.",
        ("log", "steps", "MB", "command", *COST),
    )
    small, long, large = 500, bench.size(2_500, 1_000), bench.size(90_000, 2_000)
    cases = (
        ("lowtide", small, ("stats", "stats --html", "doctor", "replay", "replay --suggest")),
        ("Claude Code", small, ("stats", "replay", "stats --since 9999d")),
        ("lowtide", long, ("replay",)),
        ("lowtide", large, ("stats", "stats --json", "doctor")),
        ("Claude Code", large, ("stats",)),
    )
    with bench.site() as site:
        for name, steps, commands in cases:
            said = logs.ours() if name == "lowtide" else logs.claude_code()
            path = logs.write(site.folder / "log.jsonl", said, steps)
            for command in commands:
                runs = 3 if steps == small and command != "replay --suggest" else 1
                cost = bench.cost(site, *command.split(), path, runs=runs)
                table.add(name, steps, path.stat().st_size / 1e6, f"`{command}`", *cost)
    yield table
