"""docs/settings.md says what the code does."""

import re
import runpy
from pathlib import Path

from lowtide.config.settings import Settings

ROOT = Path(__file__).parents[2]


def test_reference_is_up_to_date():
    script = runpy.run_path(ROOT / "scripts" / "settings_page.py")
    assert script["PAGE"].read_text() == script["page"](), "run python scripts/settings_page.py"


def test_example_loads(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)
    (tmp_path / "config.yml").write_text(example[1])
    settings = Settings(home=tmp_path, environment={"GATEWAY_API_KEY": "k"})
    assert settings.budget(settings.model()).trigger == int(131_072 * 0.7)


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text())
    ]
    assert len(links) > 20 and not [link for link in links if not link.exists()]
