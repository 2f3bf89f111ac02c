"""Somebody else's program as a job, so that it resumes and runs on a cluster as gslpy's own do."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gslpy.errors import InputError


def named_inputs(command: Sequence[str], out: Path) -> tuple[Path, ...]:
    """The program itself, and the files and folders that its arguments name: `x`, `--option=x`, `scp:x`.

    Left out is what it may write: folders that hold `out`, and files that differ from `out` in their endings alone.
    """
    out = out.absolute()
    names = [
        shutil.which(command[0]) or "",
        *(name for word in command[1:] for name in (word, re.split("[=:]", word)[-1])),
    ]
    paths = [Path(name).absolute() for name in names if os.path.exists(name)]
    stem = out.name.partition(".")[0]
    written = [p for p in paths if out.is_relative_to(p) or (p.parent, p.name.partition(".")[0]) == (out.parent, stem)]
    return tuple(path for path in paths if path not in written)


def run_program(command: Sequence[str], out: str | Path) -> None:
    """Run `command`, with no shell, and see that it writes `out`. What it prints goes to `out`'s log."""
    out = Path(out)
    log = out.parent / "log" / f"{out.name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    before = out.stat().st_ctime_ns if out.is_file() else None
    with open(log, "ab") as stream:
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)
    if status:
        raise InputError(f"{command[0]} failed with status {status}; see {log}")
    if not out.exists() or out.stat().st_ctime_ns == before:
        raise InputError(f"{command[0]} did not write {out}; see {log}")
