"""Each stage of each task, from an empty folder."""

import shutil

from gslpy.experiment.options import STAGES, TASKS

from sections.bench import note, seconds


def stages(bench):
    runs = {
        f"--task {task}": ["--task", task, *(["--corpus", bench.timit] if task != "prosody" else [])] for task in TASKS
    }
    runs["LibriSpeech, --fractions 10"] = ["--recipe", "kaldi-data", "--corpus", bench.librispeech, "--fractions", 10]
    for number, (name, options) in enumerate(runs.items()):
        options += ["--exp", f"timed{number}"]
        shutil.rmtree(options[-1], ignore_errors=True)
        times = [
            seconds(lambda n=n, o=options: bench.run_recipe(*o, "--stage", n, "--stop-stage", n), 1)
            for n in range(len(STAGES))
        ]
        parts = ", ".join(f"{stage} {time:.0f}" for stage, time in zip(STAGES, times))
        yield note(f"run.sh {name}", f"{sum(times):.0f} s: {parts}")
