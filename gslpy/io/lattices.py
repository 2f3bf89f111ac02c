"""A decoding's folder, as Kaldi's scoring scripts expect it: lat.JOB.gz and num_jobs. Beside them go the best paths."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from gslpy.errors import InputError, first_few, require_keys
from gslpy.io.datadir import write_table
from gslpy.io.streams import is_pipe, open_output, write_text
from gslpy.io.tables import job_of
from gslpy.io.text import read_table

_MARK = ".gslpy-lattices"
_OWN = re.compile(r"lat\.(\d+)\.gz|text\.(\d+)|text|num_jobs")


def is_by_job(posteriors: object) -> bool:
    """Whether they come from a pipe with JOB in it, which as in Kaldi gives that job's utterances alone."""
    return isinstance(posteriors, str) and is_pipe(posteriors) and "JOB" in posteriors


class LatticeFolder(NamedTuple):
    """`num_jobs` is written last, so a folder that has it is whole."""

    path: Path

    def _present(self) -> list[re.Match[str]]:
        return [match for file in sorted(self.path.glob("*")) if (match := _OWN.fullmatch(file.name))]

    def files(self, shard: str | None) -> list[Path]:
        """Those of one job; or, with no shard, all that are there and all that must be."""
        if shard is None:
            names = {"text", "num_jobs", *(match[0] for match in self._present() if match[1])}
            return [self.path / name for name in sorted(names)]
        return [self.path / f"text.{job_of(shard)[0]}", self.path / f"lat.{job_of(shard)[0]}.gz"]

    def check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file; name a folder to write")
        if (taken := [match[0] for match in self._present()]) and not (self.path / _MARK).exists():
            raise InputError(f"{self.path}: gslpy did not make its {first_few(taken)}; choose another folder")

    @contextmanager
    def writing(self, shard: str | None) -> Iterator[tuple[IO[bytes], dict[str, str]]]:
        """The block writes one job's lattices, and fills in its best paths. If it fails, all stays as it was."""
        job, jobs = job_of(shard)
        paths: dict[str, str] = {}
        with open_output(self.path / f"lat.{job}.gz") as stream:
            yield stream, paths
            (self.path / _MARK).touch()
            for match in self._present():
                if not (number := match[1] or match[2]) or int(number) > jobs or (match[2] and shard is None):
                    (self.path / match[0]).unlink(missing_ok=True)
        if shard is None:
            self._finish(paths, 1)
        else:
            write_table(self.path / f"text.{job}", paths)

    def gather(self, jobs: int, expected: Iterable[str] = ()) -> None:
        """The jobs must have decoded the `expected` utterances between them, and none twice."""
        paths: dict[str, str] = {}
        for table in (read_table(self.path / f"text.{job + 1}", empty=True) for job in range(jobs)):
            if twice := sorted(paths.keys() & table.keys()):
                raise InputError(f"{self.path}: {len(twice)} utterance(s) are in two jobs: {first_few(twice)}")
            paths |= table
        require_keys(expected, paths, f"the posteriors of {jobs} jobs")
        self._finish(paths, jobs)

    def _finish(self, paths: Mapping[str, str], jobs: int) -> None:
        write_table(self.path / "text", paths)
        write_text(self.path / "num_jobs", f"{jobs}\n")
