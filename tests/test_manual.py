"""The manual says what the code does."""

import pkgutil
import re
from pathlib import Path

from wallbreak.protocol.wall import STAGES
from wallbreak.settings import Settings
from wallbreak.workflows.wall_break import WallBreakWorkflow

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"


def test_the_diagram_is_the_table_of_stages():
    drawn = re.findall(r"^    (\w+) --> (\w+): (\w+)$", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    assert drawn == [(stage, after, event) for stage, moves in STAGES.items() for event, after in moves.items()]


def test_the_map_of_a_wall_names_functions_that_exist():
    rows = re.findall(r"^\| [\w ]+ \| (.+) \| `(_\w+)` \|", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    assert rows
    for functions, method in rows:
        assert callable(getattr(WallBreakWorkflow, method))
        assert all(callable(pkgutil.resolve_name(f"wallbreak.{name}")) for name in re.findall(r"`(\S+)`", functions))


def test_every_setting_is_listed():
    page = (DOCS / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_the_readme_gives_the_figures_of_the_full_table():
    (row,) = re.findall(r"^\| all \|.*", (DOCS / "figures.md").read_text(), re.MULTILINE)
    headline = re.findall(r"\| ([\d.]+)% \| ([\d.]+)% \|", (ROOT / "README.md").read_text())
    assert headline == re.findall(r"([\d.]+) / ([\d.]+) / ", row)
    assert len(headline) == 3


def test_the_readme_shows_a_recipe_that_is_tested():
    added = re.findall(r"^\+(.+)$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert added
    assert [line for line in added if line not in (DOCS / "embedded.md").read_text()] == []


async def test_the_readme_shows_a_real_wall(live):
    async with live.assignment("Book seat 4A") as job:
        for _ in range(3):
            verdict = await job.report("book", {"seat": "4A", "paid": 255}, ValueError("the fare is 305 with tax"))
    (shown,) = re.findall(r"^```text\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    assert [part for part in shown.split("...\n") if part not in verdict.message] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name}" not in readme] == []


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
