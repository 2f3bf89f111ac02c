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
from gslpy.errors import InputError, JobError

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from malloc.h
_COMMANDS = {
    "smoothing": ("smooth", "tune", "decode", "decode-words"),
    "pretrained": ("adapt", "transcribe"),
    "scoring": ("score", "score-phones", "score-words", "score-tracks"),
    "recipe": ("init", "apply", "report", "recipe"),
    "data": (
        "validate",
        "fetch-sample",
        "prepare",
        "prepare-lang",
        "split-corpus",
        "make-data",
        "labels",
        "subset",
        "combine",
        "attach",
        "wav",
    ),
    "acoustic": ("features", "train", "forward"),
    "recognition": ("train-gmm", "decode-gmm", "align", "train-landmarks", "landmarks"),
    "tracking": ("train-tracker", "track", "accent-labels", "accent-rule"),
    "steps": ("step", "run-job"),
}


class _Commands(click.Group):
    """Loads only the module of the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = next((module for module, names in _COMMANDS.items() if cmd_name in names), None)
        return getattr(import_module(f"gslpy.cli.{module}"), cmd_name.replace("-", "_")) if module else None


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
    """Smooth a speech model's frame posteriors over a similarity graph.

    Archives are named by Kaldi's specifiers (ark:FILE, scp:FILE, ark:-, pipes) or by bare paths.
    """


def _explained(error: Exception) -> str:
    """What the user can do about it. Any other error is a bug, and is raised again."""
    if isinstance(error, InputError | JobError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "lhotse"):
        return "this command needs PyTorch, which is not installed (it has no builds for Intel Macs)"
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
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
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
