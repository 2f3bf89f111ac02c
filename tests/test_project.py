import ast
import re

import pytest
from helpers import ROOT

from gslpy.cli.main import cli

LAYERS = "compute graph propagation sequence scoring io acoustic smoothing recognition tracking corpora experiment cli"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_imports_point_one_way():
    rank = {name: number for number, name in enumerate(LAYERS.split())}
    for path in (ROOT / "gslpy").glob("*/**/*.py"):
        own = rank[path.relative_to(ROOT).parts[1]]
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert all(rank.get(m.split(".")[1], 0) <= own for m in modules if m.startswith("gslpy.")), path


def test_the_python_page_runs_as_written(capsys):
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text())), {})
    before, after = map(float, capsys.readouterr().out.split()[:2])
    assert after > before + 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"]\((?!https:)([^)]+)\)", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_has_help_and_is_documented(run):
    manual = " ".join(page.read_text() for page in PAGES)
    for name in cli.list_commands(None):
        assert "Usage" in run(name, "--help") and re.search(rf"(`|gslpy ){name}\b", manual), name
