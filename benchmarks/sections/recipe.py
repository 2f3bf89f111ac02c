"""Each stage of each task, from an empty folder."""

import re
import shutil
import subprocess
import time

import numpy as np

from gslpy.jobs.options import TASKS
from sections.bench import ROOT, note, seconds


def _timed(options):
    """The seconds of each stage that the task has."""
    names, times = ["start"], [time.perf_counter()]
    with subprocess.Popen(
        [ROOT / "run.sh", *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr:
            if stage := re.search(r"stage \d: (\w+)", line):
                names.append(stage[1])
                times.append(time.perf_counter())
    assert run.returncode == 0, line
    return dict(zip(names, np.diff([*times, time.perf_counter()])))


def stages(bench):
    runs = {
        f"--task {task}": ["--task", task, *(["--corpus", bench.timit] if task != "prosody" else [])]
        for task in TASKS
        if task != "words"  # which has a section of its own
    }
    runs["--nj 2"] = ["--corpus", bench.timit, "--nj", "2"]
    runs["LibriSpeech, --fractions 10"] = ["--recipe", "kaldi-data", "--corpus", bench.librispeech, "--fractions", "10"]
    for number, (name, options) in enumerate(runs.items()):
        options += ["--exp", f"timed{number}"]
        shutil.rmtree(options[-1], ignore_errors=True)
        times = _timed(options)
        parts = ", ".join(f"{stage} {elapsed:.0f}" for stage, elapsed in times.items())
        again = seconds(lambda o=options: bench.run_recipe(*o), 1)
        yield note(f"run.sh {name}", f"{sum(times.values()):.0f} s: {parts}; a rerun {again:.0f}")
