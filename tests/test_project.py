import ast
import inspect
import re

import pytest
from helpers import ROOT, code_blocks

import gslpy
from gslpy.cli.main import cli

LAYERS = (
    "compute graph propagation sequence scoring io acoustic smoothing evaluation tuning "
    "recognition pretrained tracking corpora jobs report cli"
)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Nothing(dict):
    dev = None


def test_imports_point_one_way():
    rank = {name: number for number, name in enumerate(LAYERS.split())}
    for path in (ROOT / "gslpy").glob("*/**/*.py"):
        own = rank[path.relative_to(ROOT).parts[1]]
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert all(rank.get(m.split(".")[1], 0) <= own for m in modules if m.startswith("gslpy.")), path


def test_no_private_name_of_another_library_is_used():
    for path in (ROOT / "gslpy").rglob("*.py"):
        assert not re.search(
            r"\b(torch|numba|np|click|submitit)(\.\w+)*\._[a-z]|(numba|submitit)\.(core|cpython)", path.read_text()
        ), path


def test_python_takes_every_argument_of_every_command(run, monkeypatch):
    """Each command is one call of a public function, with what was parsed and nothing else."""
    signatures = {name: inspect.signature(getattr(gslpy, name)) for name in gslpy.__all__ if name.islower()}
    calls = []
    for function, signature in signatures.items():
        monkeypatch.setattr(
            gslpy, function, lambda *a, s=signature, **given: calls.append(s.bind(*a, **given)) or Nothing()
        )
    for name in set(cli.list_commands(None)) - {"step", "run-job", "recipe"}:
        calls.clear()
        params = cli.get_command(None, name).params
        run(name, *[getattr(p.type, "choices", "x")[0] for p in params if p.param_type_name == "argument"])
        assert len(calls) == 1, name
        passed = len(calls[0].args) + len(calls[0].kwargs)
        assert passed == sum(p.expose_value and p.name != "as_json" for p in params), name


def test_each_step_has_its_script_and_the_recipes_do_no_other_work(run):
    scripts = {path.stem.replace("_", "-") for path in (ROOT / "steps").glob("*.sh")} - {"common", "report"}
    assert scripts == set(cli.get_command(None, "step").params[0].type.choices)
    assert all("Usage" in run("step", name, "--help") for name in scripts)
    for path in (ROOT / "run.sh", *(ROOT / "local").glob("run_*.sh")):
        assert not re.search(r"(?m)^[^#\n]*\b(gslpy|python)\b", path.read_text()), path


def test_the_python_page_runs_as_written(capsys):
    exec("\n".join(code_blocks("python.md", "python")), {})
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


def test_help_has_each_command_and_option_once_under_its_heading_and_examples_that_parse(run):
    def sections(*command):
        found = re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", run(*command, "--help"))
        return {heading: re.findall(r"(?m)^  (\S+)", body) for heading, body in found if "Example" not in heading}

    jobs, options = sections(), sections("smooth")
    del jobs["Options"]
    assert [name for names in jobs.values() for name in names] == cli.list_commands(None)
    assert sum(map(len, options.values())) == len(cli.get_command(None, "smooth").params) - 1  # two arguments, and -h
    assert options["Options"][:2] == ["--features", "--utt2spk"] and "--device" in options["Running"]
    assert max(map(len, [*jobs.values(), *options.values()])) <= 16
    pages = [run("--help"), *(run(name, "--help") for name in cli.list_commands(None))]
    examples = [line.split() for page in pages for line in re.findall(r"(?m)^  gslpy (.*)", page)]
    assert len(examples) > 8
    for name, *words in examples:
        cli.get_command(None, name).make_context(name, words)
