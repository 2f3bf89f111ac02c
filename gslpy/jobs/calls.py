"""What a job does: one call of a library function, in a form that can be sent to another machine."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import gslpy
from gslpy.errors import InputError

RUN_JOB = [sys.executable, "-P", "-m", "gslpy", "run-job"]

# The functions that steps call. Raise one's version with any change to the code that changes its results: every job
# of an earlier version is then redone, and no other.
VERSIONS = {
    "prepare_corpus": 1,
    "make_data_dirs": 1,
    "compute_features": 1,
    "subset_table": 1,
    "align_phones": 1,
    "frame_labels": 1,
    "train_first_pass": 2,
    "run_first_pass": 1,
    "tune_smoothing": 4,
    "smooth_posteriors": 4,
    "decode_phones": 3,
    "decode_words": 2,
    "adapt": 2,
    "transcribe": 2,
    "prepare_lang": 1,
    "train_gmm": 1,
    "decode_gmm": 1,
    "train_landmarks": 1,
    "detect_landmarks": 1,
    "train_tracker": 1,
    "run_tracker": 1,
    "accent_labels": 1,
    "accent_rule": 1,
    "run_program": 1,
}


class Call(NamedTuple):
    function: str
    arguments: dict[str, Any]  # by keyword, and of JSON's types

    def perform(self) -> None:
        getattr(gslpy, self.function)(**self.arguments)

    def __str__(self) -> str:
        return f"gslpy.{self.function}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


def finished_marker(call_file: Path) -> Path:
    """Left by a job after success."""
    return call_file.with_suffix(".finished")


def end_when_withdrawn(call_file: Path) -> None:
    """A step that is interrupted removes its jobs' files. That reaches them wherever they run."""

    def watch() -> None:
        while call_file.exists():
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def perform_file(call_file: Path) -> None:
    try:
        call = Call(**json.loads(call_file.read_text()))
    except ValueError, TypeError:
        call = Call("", {})
    if call.function not in VERSIONS:
        raise InputError(f"{call_file}: not the file of a gslpy job")
    call.perform()
    finished_marker(call_file).touch()
