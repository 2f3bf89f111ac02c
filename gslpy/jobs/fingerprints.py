"""Telling whether a file has changed."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from gslpy.errors import InputError
from gslpy.io.archive import split_location
from gslpy.io.datadir import visible_files
from gslpy.io.text import read_lines
from gslpy.jobs.recipe import LOCK

_READ_WHOLE = 2**24  # bytes


def _state(path: str | Path) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return (str(path),)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _named_files(script: Path) -> list[str]:
    try:
        values = {line.text.split(None, 1)[-1] for line in read_lines(script)}
    except InputError:  # the job that reads it will say what is wrong
        return []
    names = {word.strip("'\"") for value in values for word in value.split() if value.endswith("|")}
    names |= {split_location(value)[0] for value in values}
    paths = (os.path.join(root, name) for name in names for root in ("", script.parent.parent))
    return sorted(set(map(os.path.abspath, filter(os.path.isfile, paths))))


def _files_below(folder: Path) -> Iterator[Path]:
    """Less logs, and less any experiment that is kept inside its corpus's folder."""
    for file in visible_files(folder):
        inner = file.relative_to(folder).parents[:-1]
        if not any(parent.name == "log" or (folder / parent / LOCK).exists() for parent in inner):
            yield file


def fingerprint(path: Path) -> str:
    """A small file's content; else the sizes and times of a file or of a folder's. What scripts point to counts too."""
    digest = hashlib.sha256()
    for file in _files_below(path) if path.is_dir() else [path]:
        if file == path and file.is_file() and file.stat().st_size <= _READ_WHOLE:
            digest.update(file.read_bytes())
        else:
            digest.update(ascii(_state(file)).encode())
        if file.suffix == ".scp" and file.is_file():
            digest.update(ascii(list(map(_state, _named_files(file)))).encode())
    return digest.hexdigest()
