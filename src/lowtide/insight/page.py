"""Stats as HTML: one page that stands alone, or its parts for a page of your own.

    parts = macros(Phrasebook("zh"))
    parts.tiles(report) + parts.context_chart(report) + parts.findings(report, diagnose(report))

Put the parts in an element of class `lt-stats`, and serve `STYLESHEET`.
"""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from lowtide.insight import charts, spend_views, wording
from lowtide.insight.doctor import describe, diagnose
from lowtide.insight.phrases import FORMATS, Phrasebook
from lowtide.insight.report import KINDS, Mark, Report, Turn
from lowtide.insight.spend import GROUPS, Spend

TEMPLATES = Path(__file__).with_name("templates")
STYLESHEET = TEMPLATES / "stats.css"
_MOST_STEPS = 2_000


def macros(say: Phrasebook) -> Any:
    """The macros of templates/macros.html, as attributes that return `Markup`."""
    return _environment(say.language).get_template("macros.html").module


def page(report: Report, say: Phrasebook, sort: str | None = None) -> str:
    """It lists the latest steps, or the worst by the column `sort`."""
    total, listed = len(report.steps), list[object]()
    if sort:
        listed += wording.sorted_by(sort, report.steps)[:_MOST_STEPS]
    elif total:
        listed += wording.between(report, max(1, total - _MOST_STEPS + 1), total)
    return _standalone(
        "session.html",
        say,
        report=report,
        found=diagnose(report),
        listed=listed,
        sort=sort,
        most=_MOST_STEPS,
        address=lambda step, _seq: f"#step-{step}",
    )


def spend_page(spend: Spend, say: Phrasebook) -> str:
    return _standalone("spend.html", say, spend=spend)


def _standalone(template: str, say: Phrasebook, **values: object) -> str:
    style = Markup(STYLESHEET.read_text(encoding="utf-8"))
    return _environment(say.language).get_template(template).render(values, style=style)


def templates_in(folder: Path) -> Environment:
    """Templates that escape all text, and can format figures."""
    environment = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {f"as_{name}": written for name, written in FORMATS.items()}
    return environment


@cache
def _environment(language: str) -> Environment:
    environment = templates_in(TEMPLATES)
    environment.tests |= {
        "turn": lambda row: isinstance(row, Turn),
        "mark": lambda row: isinstance(row, Mark),
    }
    environment.globals |= {"say": Phrasebook(language), "KINDS": KINDS, "describe": describe}
    environment.globals |= {"charts": charts, "wording": wording}
    environment.globals |= {"spend_views": spend_views, "GROUPS": GROUPS}
    return environment
