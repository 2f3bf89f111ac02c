"""Telling whether a file has changed."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from gslpy.errors import InputError, Problems
from gslpy.io.archive import split_location
from gslpy.io.datadir import visible_files
from gslpy.io.folders import LOCK
from gslpy.io.text import read_lines, read_table
from gslpy.io.wav_pipes import source_of

_READ_WHOLE = 2**24  # bytes


def file_state(path: str | Path) -> str:
    path = os.path.abspath(path)
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return ascii(path)
    return ascii((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def named_files(script: Path) -> list[str]:
    try:
        values = {source_of(line.text.split(None, 1)[-1])[0] for line in read_lines(script)}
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


def _file_digest(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_digest(path: Path) -> str:
    """The same wherever the files are. It reads them whole, so it is only for the jobs that make models."""
    if path.is_dir():
        return ascii([(str(file.relative_to(path)), content_digest(file)) for file in _files_below(path)])
    if not path.is_file():
        return ""
    if path.suffix != ".scp":
        return _file_digest(path)
    digest_of = cache(lambda name: _file_digest(name) if os.path.isfile(name) else name)
    entries = ((key, *split_location(value)) for key, value in read_table(path, None, Problems()).items())
    return hashlib.sha256(ascii([(key, digest_of(name), *place) for key, name, *place in entries]).encode()).hexdigest()


def fingerprint(path: Path) -> str:
    """A small file's content; else the sizes and times of a file or of a folder's. What scripts point to counts too."""
    digest = hashlib.sha256()
    for file in _files_below(path) if path.is_dir() else [path]:
        if file == path and file.is_file() and file.stat().st_size <= _READ_WHOLE:
            digest.update(file.read_bytes())
        else:
            digest.update(file_state(file).encode())
        if file.suffix == ".scp" and file.is_file():
            digest.update("".join(map(file_state, named_files(file))).encode())
    return digest.hexdigest()
