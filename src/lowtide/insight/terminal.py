"""Stats and findings as plain text."""

from collections.abc import Iterable, Sequence

from lowtide.core.events import Logged
from lowtide.core.figures import count, percent, tokens
from lowtide.core.layout import cells, clip, table, wrap
from lowtide.insight import series, wording
from lowtide.insight.doctor import Finding, describe
from lowtide.insight.phrases import Phrasebook, user_language
from lowtide.insight.report import Mark, Report, Step
from lowtide.insight.stats import Stats

_LATEST = 12
_HEIGHT = 8
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_SIGNS = {"compaction": "C", "prune": "P", "squeeze": "Q", "clear": "M", "spill": "S"}


def stats_text(events: Iterable[Logged], width: int = 80) -> str:
    return report_text(Stats(events).report(), Phrasebook(user_language()), width)


def report_text(
    report: Report,
    say: Phrasebook,
    width: int = 80,
    *,
    events: bool = False,
    every: bool = False,
    sort: str | None = None,
) -> str:
    """`events` adds event rows, `every` lists all turns and steps, and `sort` names a column."""
    sections = [wrap(report.id, width) + wrap(wording.heading(report, say), width)]
    if not report.steps:
        return joined([*sections, wrap(say("no-steps"), width)])
    inner = width - 2
    if sort:
        title = say("steps-by", column=say(f"col-{sort}"))
        listed: Iterable[object] = wording.sorted_by(sort, report.steps)[
            : None if every else _LATEST
        ]
    else:
        title = _title("steps", len(report.steps), say, every)
        listed = _latest_steps(report, every=every, events=events)
    sections.append(table(wording.headlines(report, say), width, [0, -1]))
    sections += shares_text(report, say, width)
    sections += titled(
        {
            say("chart-context"): _curve(report, say, inner),
            say("composition"): _composition(report, say, inner),
            say("misses"): table(wording.misses(report, say), inner, [0]) if report.misses else [],
            _title("turns", len(report.turns), say, every): _turns(report, say, inner, every),
            title: _steps(listed, wording.columns(report), say, inner),
        },
        width,
    )
    notes = list(wording.caveats(report, say))
    if any("?" in line.split() for section in sections for line in section):
        notes.append(say("legend-unknown"))
    return joined([*sections, [line for note in notes for line in wrap(note, width)]])


def shares_text(report: Report, say: Phrasebook, width: int) -> list[list[str]]:
    """Where the money went, and the time."""
    tables = {}
    for of in ("money", "time"):
        if lines := [cells for _, cells in wording.shares(report, of, say)]:
            heading = ["", "", "", say("col-largest")]
            tables[say(f"where-{of}")] = table([heading, *lines], width - 2, [0, -1])
    return titled(tables, width)


def titled(sections: dict[str, list[str]], width: int) -> list[list[str]]:
    """Each section that has lines, indented under its title."""
    return [
        [clip(title, width), *(f"  {line}".rstrip() for line in lines)]
        for title, lines in sections.items()
        if lines
    ]


def findings_text(report: Report, findings: Sequence[Finding], say: Phrasebook, width: int) -> str:
    sections = [] if findings else [[f"  {say('healthy')}"]]
    for number, finding in enumerate(findings, 1):
        said = describe(finding, say, report.harness)
        lines = wrap(f"{said.title} ({said.stake})", width, f"  {number}. ")
        for line in said.evidence:
            lines += wrap(clip(line, 2 * width - 30), width, "     - ")
        sections.append(lines + wrap(said.advice, width, "     → "))
    return joined(sections)


def joined(sections: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _title(key: str, total: int, say: Phrasebook, every: bool) -> str:
    if every or total <= _LATEST:
        return say(key)
    return f"{say(key)} ({say('latest', shown=_LATEST, total=total)})"


def _curve(report: Report, say: Phrasebook, width: int) -> list[str]:
    most = max(8, width - 7)
    columns = series.buckets(report.steps, most)
    wide, top = min(4, most // len(columns)), series.context_top(report)
    heights = [max(1, round(series.largest(c).context / top * _HEIGHT * 8)) for c in columns]
    trigger = int((report.trigger - 1) / top * _HEIGHT) if report.trigger else -1
    lines = []
    for row in reversed(range(_HEIGHT)):
        bars = "".join(_EIGHTHS[max(0, min(8, height - row * 8))] * wide for height in heights)
        label = tokens(top * (row + 1) / _HEIGHT) if (row + 1) % (_HEIGHT // 2) == 0 else ""
        bars = bars.replace(" ", "╌") if row == trigger else bars
        lines.append(f"{label:>5} {'┤' if label else '│'}{bars}")
    after: dict[int, set[str]] = {}
    for mark in report.events:
        after.setdefault(min(mark.step + 1, len(report.steps)), set()).add(mark.kind)
    found = [{kind for step in c for kind in after.get(step.number, ())} for c in columns]
    signs = [next((sign for kind, sign in _SIGNS.items() if kind in f), "─") for f in found]
    lines.append("    0 └" + "".join(sign.ljust(wide, "─") for sign in signs))
    first, last = say("step-n", n=1), count(len(report.steps))
    if (blanks := wide * len(columns) - cells(first + last)) > 0:
        lines.append(" " * 7 + first + " " * blanks + last)
    key = [f"{sign} {say(f'event-{kind}')}" for kind, sign in _SIGNS.items() if sign in signs]
    if 0 <= trigger < _HEIGHT:
        key.append(f"╌ {say('trigger')}")
    return lines + (wrap("   ".join(key), width, " " * 7) if key else [])


def _composition(report: Report, say: Phrasebook, width: int) -> list[str]:
    longest = min(40, width // 2)
    parts = [
        [clip(name, 26), tokens(size), percent(share), "█" * round(share * longest) or "▏"]
        for _, name, size, share in wording.composition(report, say)
    ]
    return table(parts, width, [0, -1]) if parts else []


def _turns(report: Report, say: Phrasebook, width: int, every: bool) -> list[str]:
    # A narrow terminal cannot hold the prompt as well as the figures that each step has too.
    dropped = () if width >= 100 else ("first", "speed", "output")
    names = [*(name for name in wording.columns(report) if name not in dropped), "wall"]
    lines = [[say(f"col-{name}") for name in ("turn", "steps", *names, "prompt")]]
    for turn in report.turns[0 if every else -_LATEST :]:
        figures = wording.turn_cells(turn)
        shown = (figures[name] for name in names)
        lines.append([str(turn.number), str(turn.totals.steps), *shown, turn.prompt])
    return table(lines, width, [-1])


def _latest_steps(report: Report, *, every: bool, events: bool) -> Iterable[object]:
    marks = report.events if events else []
    following = {mark.step + 1 for mark in marks}
    oldest = 0 if every else len(report.steps) - _LATEST
    steps = [step for step in report.steps if step.number > oldest or step.number in following]
    return wording.in_order(steps, marks)


def _steps(listed: Iterable[object], names: list[str], say: Phrasebook, width: int) -> list[str]:
    lines: list[list[str] | str] = [[say(f"col-{name}") for name in ("step", *names, "calls")]]
    for entry in listed:
        if isinstance(entry, Mark):
            lines.append(f"   ▸ {wording.event(entry, say)}")
        elif isinstance(entry, Step):
            figures = wording.step_cells(entry)
            lines.append([str(entry.number), *(figures[n] for n in names), wording.calls(entry)])
            lines += [f"     ↳ {remark}" for remark in wording.remarks(entry, say)]
    return table(lines, width, [-1])
