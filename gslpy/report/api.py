"""Scoring an experiment folder, for Python and for `gslpy report`."""

import json
import logging
import shlex
from dataclasses import asdict
from importlib import import_module
from typing import Any

from gslpy import __version__
from gslpy.errors import InputError
from gslpy.io.streams import write_text
from gslpy.jobs.options import RecipeOptions
from gslpy.options import flag, parsed
from gslpy.report.experiment import Experiment
from gslpy.report.names import key
from gslpy.report.page import Section, as_html, as_markdown, main_table
from gslpy.report.results import Results

RESULTS_FORMAT = 1
_PLACEMENT = ("exp", "nj", "cmd")  # where things run and lie: no part of the results

log = logging.getLogger(__name__)


def _about(experiment: Experiment, sizes: dict[str, int]) -> Section:
    usual = asdict(RecipeOptions())
    changed = {n: value for n, value in asdict(experiment.options).items() if value != usual[n] and n not in _PLACEMENT}
    words = [word for name, value in changed.items() for word in (flag(name), "true" if value is True else str(value))]
    text = (
        f"gslpy {__version__}, with {shlex.join(words)}, and random seed {experiment.options.seed}. "
        f"Dev has {sizes['dev']} utterances and test {sizes['test']}, over {len(experiment.corpus.folds)} fold(s). "
        "Intervals are 95% bootstraps over speakers, or over utterances where there are under five. "
        f"{experiment.corpus.credit}"
    )
    return Section("About", text.strip())


def write_report(*, ablations: str = "", **options: Any) -> str:
    """Score the `systems` in the folder `exp`, and write RESULTS.md, report.html and results.json there.

    `options` are the recipe's. Returns the main tables, as text.
    """
    settings = parsed(RecipeOptions, options)
    systems = (settings.systems or "").replace(",", " ").split()
    if not systems:
        raise InputError("name the --systems to score")
    experiment = Experiment(settings)
    corpus = experiment.corpus
    module = "ctc_words" if settings.task == "words" and systems[0].startswith("ctc") else settings.task
    task = getattr(import_module(f"gslpy.report.{module}"), module.title().replace("_", ""))
    results: Results = task(experiment, list(dict.fromkeys(systems)), ablations.split())
    rows = results.rows()
    sizes = {part: sum(len(parts[part]) for parts in corpus.folds.values()) for part in ("dev", "test")}
    sections = [main_table(rows, results.metric, results.digits), *results.sections(rows)]
    findings = [
        *results.findings(rows),
        *["The audio is generated, so this says nothing of speech."] * corpus.synthetic,
    ]
    page = [Section("Findings", " ".join(findings)), key(settings.task, results.systems), *sections]
    page.append(_about(experiment, sizes))
    title = f"{settings.task.capitalize()} on {corpus.title}"
    stored = {
        "format": RESULTS_FORMAT,
        "version": __version__,
        "task": settings.task,
        "corpus": corpus.title,
        "synthetic": corpus.synthetic,
        "metric": results.metric,
        "options": {name: value for name, value in asdict(settings).items() if name not in (*_PLACEMENT, "corpus")},
        "utterances": sizes,
        "rows": rows,
        **results.details,
    }
    outputs = {
        "report.html": as_html(title, page),
        "RESULTS.md": as_markdown(title, page),
        "results.json": json.dumps(stored, indent=1, allow_nan=False) + "\n",
    }
    results.finish(rows)
    (experiment.root / "results.json").unlink(missing_ok=True)  # it comes back last, so it vouches for the other two
    for name, text in outputs.items():
        write_text(experiment.root / name, text)
    log.info("wrote RESULTS.md, report.html and results.json in %s", settings.exp)
    return as_markdown(title, results.summary(rows, sections))
