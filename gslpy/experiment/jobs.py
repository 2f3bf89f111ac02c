"""A job is one gslpy command line. It is redone unless its record shows that nothing has changed since."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from gslpy.errors import InputError
from gslpy.io.archive import split_location
from gslpy.io.datadir import visible_files
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import write_text
from gslpy.io.text import read_lines
from gslpy.options import flag

LOCK = ".gslpy.lock"  # marks an experiment folder, and keeps two runs out of it


@dataclass(frozen=True)
class Out:
    """An argument that names something the job writes. Any other `Path` argument is an input."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Job:
    words: tuple[Any, ...]
    stage: int = 0
    speakers: Path | None = None  # an utt2spk, if the job can be split by speaker
    reads: tuple[Path, ...] = ()  # inputs and outputs that the command line does not name
    writes: tuple[Path, ...] = ()
    threads: int = 1  # the least that it needs to run at full speed
    light: bool = False  # too quick to be worth a process of its own

    @property
    def argv(self) -> list[str]:
        return [str(word) for word in self.words]

    @property
    def inputs(self) -> list[Path]:
        return [word for word in self.words if isinstance(word, Path)] + list(self.reads)

    @property
    def output(self) -> Path:
        return next(word.path for word in self.words if isinstance(word, Out))

    @property
    def outputs(self) -> list[Path]:
        return list(self.writes) or [self.output]

    @property
    def log(self) -> Path:
        return self.output.parent / "log" / f"{self.output.name}.log"

    def shard(self, number: int, count: int) -> "Job":
        part = self.output.with_name(f"{self.output.stem}.{number}.scp")
        words = [Out(part) if isinstance(word, Out) else word for word in self.words]
        return replace(self, words=(*words, "--shard", f"{number}/{count}"), speakers=None)

    def cause(self) -> str:
        """A digest of the command, its inputs and the code."""
        return _digest([_code_digest(), self.argv, [list(_states(path)) for path in self.inputs]])

    def _effect(self) -> str:
        return _digest([list(_states(path)) for path in self.outputs])

    def is_done(self) -> bool:
        stamp = self.log.with_suffix(".done")
        if any(word.rstrip().endswith("|") for word in self.argv):  # nobody can tell what a pipe will give
            return False
        return stamp.is_file() and stamp.read_text(errors="replace") == self.cause() + self._effect()

    def mark_done(self, cause: str) -> None:
        """`cause` is from before the job ran, so that an input edited meanwhile is noticed."""
        write_text(self.log.with_suffix(".done"), cause + self._effect())


def flags(**options: Any) -> list[Any]:
    """Command-line words for the options that are not None."""
    words: list[Any] = []
    for name, value in options.items():
        words += [] if value is None else [flag(name), str(value).lower() if isinstance(value, bool) else value]
    return words


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


@cache
def _code_digest() -> str:
    return _digest([path.read_text("utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _state(path: str | Path) -> tuple[Any, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return (str(path),)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _states(path: Path) -> Iterator[tuple[Any, ...]]:
    """The size and times of a file, of all files in a folder, and of those that script files point to."""
    for file in visible_files(path) if path.is_dir() else [path]:
        if "log" in file.relative_to(path).parts[:-1] or (file != path and _in_experiment(file, path)):
            continue
        yield _state(file)
        if file.suffix == ".scp" and file.is_file():
            yield from map(_state, _named_files(file))


def _in_experiment(file: Path, root: Path) -> bool:
    """An experiment may be kept inside its corpus's folder, and is no part of the corpus."""
    return any((parent / LOCK).exists() for parent in file.parents if root in parent.parents)


def _named_files(script: Path) -> list[str]:
    try:
        values = {line.text.split(None, 1)[-1] for line in read_lines(script)}
    except InputError:  # the job that reads it will say what is wrong
        return []
    names = {word.strip("'\"") for value in values for word in value.split() if value.endswith("|")}
    names |= {split_location(value)[0] for value in values}
    paths = (os.path.join(root, name) for name in names for root in ("", script.parent.parent))
    return sorted(filter(os.path.isfile, paths))


def files_of(specifier: str | None) -> tuple[Path, ...]:
    """The file behind an argument that may be a specifier, to be watched as an input."""
    if not specifier:
        return ()
    source = parse_specifier(specifier)
    name = str(source.scp or source.ark)
    return (Path(name).absolute(),) if os.path.exists(name) else ()
