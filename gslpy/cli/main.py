"""The `gslpy` program: its commands, its log, and how it fails."""

import ctypes
import gc
import logging
import os
import re
import resource
import signal
import sys
from importlib import import_module

import click

from gslpy import __version__
from gslpy.cli.help import write_examples
from gslpy.errors import InputError, JobError

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from malloc.h
# By job, each with the module that has it.
_JOBS = {
    "Improve any model's posteriors": "smoothing.smooth smoothing.tune smoothing.decode",
    "Fewer word errors from a Kaldi hybrid": "smoothing.decode-words",
    "Fewer word errors from a pretrained CTC model": "pretrained.adapt pretrained.transcribe",
    "Score": "scoring.score-words scoring.score scoring.score-phones scoring.score-tracks",
    "Run the paper's experiment": "recipe.init data.fetch-sample recipe.apply recipe.report",
    "Check and convert files": "data.validate data.labels data.subset data.combine data.attach data.wav",
    "Prepare a corpus": "data.prepare data.make-data data.prepare-lang data.split-corpus",
    "Train a model of your own": "acoustic.features acoustic.train acoustic.forward",
    "The tutorial's recognisers and trackers": (
        "recognition.train-gmm recognition.decode-gmm recognition.align recognition.train-landmarks "
        "recognition.landmarks tracking.train-tracker tracking.track tracking.accent-labels tracking.accent-rule"
    ),
    "Called by the recipe's scripts": "steps.step steps.run-job recipe.recipe",
}
_MODULES = {name: module for job in _JOBS.values() for module, name in (entry.split(".") for entry in job.split())}
_EXAMPLES = (
    "smooth --features feats.scp --utt2spk utt2spk posteriors.ark smoothed.ark",
    "adapt facebook/wav2vec2-base-960h data/train model.npz",
    "transcribe model.npz data/test out",
)


class _Commands(click.Group):
    """Loads only the module of the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _MODULES else None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, _EXAMPLES)
        width = max(map(len, _MODULES))
        for heading, job in _JOBS.items():
            names = [entry.partition(".")[2] for entry in job.split()]
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _command(name).get_short_help_str(120)) for name in names])
        click.Command.format_options(self, ctx, formatter)


def _command(name: str) -> click.Command:
    return getattr(import_module(f"gslpy.cli.{_MODULES[name]}"), name.replace("-", "_"))


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda token: token.replace("_", "-"),  # Kaldi takes --a_b for --a-b
        "max_content_width": 110,
    },
)
@click.version_option(__version__)
def cli() -> None:
    """Make a speech model more accurate without retraining it, by letting frames that sound alike vote on each other.

    Archives are named by Kaldi's specifiers (ark:FILE, scp:FILE, ark:-, pipes) or by bare paths.
    `gslpy COMMAND --help` has a command's arguments and options.
    """


def _explained(error: Exception) -> str:
    """What the user can do about it. Any other error is a bug, and is raised again."""
    if isinstance(error, InputError | JobError):
        return str(error)
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    capped = limit != resource.RLIM_INFINITY
    # Under a cap, a library that cannot be loaded or a thread that cannot start says so in its own words.
    starved = (
        capped
        and isinstance(error, ImportError | OSError | RuntimeError | SystemError)
        and not getattr(error, "errno", None)
    )
    if starved or isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error)):
        under = f" under a limit of {limit // 2**20:,} MiB (ulimit -v)" * capped
        return f"out of memory{under}; give the job more, or cut long recordings with a `segments` file"
    if isinstance(error, OSError):
        return str(error)
    raise error


def _tune_process() -> None:
    """Settings of the whole process, which a library must leave to its caller."""
    gc.set_threshold(100_000)  # imports make many objects and little garbage: 0.1 s of a smoothing
    # PyTorch's threads wait for each other in a busy loop, by default for milliseconds. On shared cores that keeps
    # out the very thread that they wait for.
    os.environ.setdefault("GOMP_SPINCOUNT", "600")
    # glibc returns a span's arrays to the system, and the next span's are then zeroed and mapped a page at a time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TOP_PAD, 2**26)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s gslpy: %(message)s", "%H:%M:%S"))
    package = logging.getLogger("gslpy")
    package.handlers = [handler]
    package.level = logging.INFO
    package.propagate = False
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwinding removes the temporary files
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    _tune_process()
    try:
        cli(prog_name="gslpy")
    except Exception as error:
        sys.exit(f"gslpy: error: {_explained(error)}")
    finally:
        gc.freeze()  # spares the interpreter a last walk over all that was imported: 0.4 s after Numba
