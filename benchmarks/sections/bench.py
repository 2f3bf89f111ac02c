"""Real inputs for the benchmarks, and the clocks."""

import os
import shlex
import subprocess
import sys
import time
from functools import cache, cached_property
from pathlib import Path

import numpy as np

import gslpy
from gslpy.io.text import read_utt2spk

ROOT = Path(__file__).parents[2]
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(ROOT / ".kaldi/bin")])


def shell(command):
    result = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command}\nfailed:\n{result.stderr[-2000:]}")
    return result.stdout


def seconds(work, repeats=3):
    """The best of some runs of a function or a shell command."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        shell(work) if isinstance(work, str) else work()
        times.append(time.perf_counter() - started)
    return min(times)


def in_turn(*commands, between=":", rounds=3):
    """The median time of each shell command. They take turns, so that a busy moment slows them all."""

    def once(command):
        shell(between)
        return seconds(command, 1)

    return np.median([list(map(once, commands)) for _ in range(rounds)], axis=0)


def side_by_side(command, jobs):
    """A shell command that runs `command` for each JOB from 0, and fails if any does."""
    return f"seq 0 {jobs - 1} | xargs -P {jobs} -I JOB bash -e -o pipefail -c {shlex.quote(command)}"


def row(what, ours, peer="", theirs=None):
    """Times in seconds. The ratio is how many times faster gslpy is."""
    return [what, f"{ours:.3g} s", peer, f"{theirs:.3g} s" if theirs else "", f"{theirs / ours:.1f}x" if theirs else ""]


def note(what, ours, peer="", theirs=""):
    return [what, ours, peer, theirs, ""]


class Bench:
    """The LibriSpeech experiment in `ls/`, run as far as each section needs."""

    def __init__(self, librispeech, timit, an4, speechocean, work):
        self.librispeech, self.timit, self.work = librispeech, timit, work
        self.an4, self.speechocean = an4, speechocean
        work.mkdir(parents=True, exist_ok=True)

    def run_recipe(self, *options):
        return shell(shlex.join([str(ROOT / "run.sh"), *map(str, options)]))

    @cache  # noqa: B019
    def first_pass(self, name, fraction):
        """The folder with its dev.scp and test.scp."""
        options = "--systems", name, "--fractions", fraction, "--stop-stage", 4
        self.run_recipe("--recipe", "kaldi-data", "--corpus", self.librispeech, "--exp", "ls", *options)
        return f"ls/share{fraction}_seed0/{name}"

    @cached_property
    def mlp(self):
        folder = self.first_pass("mlp", 10)
        shell(
            f"gslpy forward --utt2spk ls/data/all/utt2spk {folder}/model.npz ls/data/train/feats.scp {folder}/train.scp"
        )
        return folder

    def posteriors(self, part):
        return dict(gslpy.read_archive(f"{self.mlp}/{part}.scp"))

    def stacked(self, part):
        return np.concatenate(list(self.posteriors(part).values()))

    @staticmethod
    def data(part):
        """Features, speakers and zero-based labels."""
        command = f"gslpy labels --phones ls/manifests/phones.txt ls/data/{part}/feats.scp ls/data/{part}/phones.ctm -"
        labels = dict(gslpy.read_archive(f"ark:{command} |", integers=True))
        return dict(gslpy.read_archive(f"ls/data/{part}/feats.scp")), read_utt2spk(f"ls/data/{part}/utt2spk"), labels

    @staticmethod
    def graph_flags(part):
        return f"--features ls/data/{part}/feats.scp --utt2spk ls/data/{part}/utt2spk"
