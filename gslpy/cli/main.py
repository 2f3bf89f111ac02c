"""The `gslpy` program: its commands, its log, and how it fails."""

import gc
import logging
import signal
import sys
from importlib import import_module

import click

from gslpy import __version__
from gslpy.errors import InputError, JobError

_COMMANDS = {
    "smoothing": ("smooth", "tune", "decode"),
    "scoring": ("score", "score-phones", "score-tracks"),
    "recipe": ("init", "apply", "report", "recipe"),
    "data": ("validate", "fetch-sample", "prepare", "make-data", "labels", "subset", "combine", "attach"),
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


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s gslpy: %(message)s", "%H:%M:%S"))
    package = logging.getLogger("gslpy")
    package.handlers = [handler]
    package.level = logging.INFO
    package.propagate = False
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinding removes the temporary files
    gc.set_threshold(100_000)  # imports make many objects and little garbage: 0.1 s of a smoothing
    try:
        cli(prog_name="gslpy")
    except (InputError, JobError, OSError) as error:
        sys.exit(f"gslpy: error: {error}")
    except MemoryError:
        sys.exit("gslpy: error: out of memory; give the job more, or cut long recordings with a `segments` file")
    finally:
        gc.freeze()  # spares the interpreter a last walk over all that was imported: 0.4 s after Numba
