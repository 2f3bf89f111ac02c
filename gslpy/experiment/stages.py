"""The recipe, one stage at a time."""

import json
import logging
import shlex
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module

from filelock import FileLock, Timeout

from gslpy import __version__
from gslpy.compute.devices import check_device
from gslpy.errors import InputError
from gslpy.experiment.jobs import LOCK, flags
from gslpy.experiment.options import STAGES, RecipeOptions
from gslpy.experiment.plan import Plan
from gslpy.experiment.report import Section, as_html, as_markdown, main_table
from gslpy.experiment.runner import Runner
from gslpy.experiment.tasks.base import Task
from gslpy.io.streams import write_text

RESULTS_FORMAT = 1
_PLACEMENT = ("exp", "nj", "cmd", "corpus")  # where things run and lie: no part of the results

log = logging.getLogger(__name__)


def run_stage(stage: int, options: RecipeOptions, execute: Callable[[list[str]], None]) -> str:
    """Run what is left to do of one stage. The last stage returns the results, as text."""
    check_device(options.device)
    plan, runner = Plan(options), Runner(options, execute)
    task: Task = getattr(import_module(f"gslpy.experiment.tasks.{options.task}"), options.task.capitalize())(plan)
    plan.check_folder()
    plan.exp.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(plan.exp / LOCK, timeout=0):
            log.info("stage %d: %s%s", stage, STAGES[stage], " (SYNTHETIC audio)" * plan.synthetic)
            if stage:
                _require_done(plan, 1)
                task.add_jobs()
                _require_done(plan, stage)
            runner.run([job for job in plan.jobs() if job.stage == stage])
            return _write_results(task) if STAGES[stage] == "score" else ""
    except Timeout:
        raise InputError(
            f"{plan.exp}: another run is using this folder; wait for it, or choose another --exp"
        ) from None


def _require_done(plan: Plan, stage: int) -> None:
    if stale := [job for job in plan.jobs() if job.stage < stage and not job.is_done()]:
        first = min(stale, key=lambda job: job.stage)
        raise InputError(
            f"{first.output} is missing, or was made with other options or inputs; run from --stage {first.stage}"
        )


def _write_results(task: Task) -> str:
    plan, rows = task.plan, task.rows()
    corpus, options = plan.corpus, asdict(plan.options)
    defaults = asdict(RecipeOptions())
    changed = {
        name: value for name, value in options.items() if value != defaults[name] and name not in ("exp", "nj", "cmd")
    }
    sizes = {part: sum(len(parts[part]) for parts in corpus.folds.values()) for part in ("dev", "test")}
    about = (
        f"gslpy {__version__}, with {shlex.join(map(str, flags(**changed)))}, seed {plan.options.seed}. "
        f"Dev has {sizes['dev']} utterances and test {sizes['test']}, over {len(corpus.folds)} fold(s). "
        "Intervals are 95% bootstraps over speakers, or over utterances where there are under five. "
        f"{corpus.credit}"
    )
    sections = [
        main_table(rows, task.metric, 4 if task.root else 2),
        *task.sections(rows),
        Section("About", about.strip()),
    ]
    title = f"{plan.options.task.capitalize()} on {corpus.title}"
    results = {
        "format": RESULTS_FORMAT,
        "version": __version__,
        "task": plan.options.task,
        "corpus": corpus.title,
        "synthetic": corpus.synthetic,
        "metric": task.metric,
        "options": {name: value for name, value in options.items() if name not in _PLACEMENT},
        "utterances": sizes,
        "rows": rows,
        **task.details,
    }
    outputs = {
        "report.html": as_html(title, sections),
        "RESULTS.md": as_markdown(title, sections),
        "results.json": json.dumps(results, indent=1, allow_nan=False) + "\n",
    }
    task.finish(rows)
    (plan.exp / "results.json").unlink(missing_ok=True)  # it comes back last, so it vouches for the other two
    for name, text in outputs.items():
        write_text(plan.exp / name, text)
    log.info("wrote RESULTS.md, report.html and results.json in %s", plan.exp)
    return as_markdown(title, [section for section in sections if section.brief])
