"""The record that a finished job leaves. It is redone if its inputs, options, version or outputs differ from that."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gslpy.errors import InputError
from gslpy.io.streams import write_text
from gslpy.jobs.calls import VERSIONS
from gslpy.jobs.data_dirs import TABLE_STEPS
from gslpy.jobs.fingerprints import content_digest, file_state, fingerprint, named_files
from gslpy.jobs.job import Job
from gslpy.jobs.recipe import RecipeRun

_SUFFIX = ".done"


class Record(NamedTuple):
    function: str = ""
    version: int = 0
    arguments: dict[str, Any] = {}  # noqa: RUF012
    inputs: dict[str, str] = {}  # noqa: RUF012  # fingerprints by path
    outputs: dict[str, str] = {}  # noqa: RUF012
    stage: int = 0  # of the recipe, if one ran it, and the options in force there
    settings: dict[str, Any] = {}  # noqa: RUF012
    essence: str = ""  # for a model: a digest of all that it was made from, and one of itself
    model: str = ""
    archive: str = ""  # the state of the archive that it wrote beside its script file, if any

    @classmethod
    def begun(cls, job: Job, look: Callable[[Path], str], run: RecipeRun | None) -> Record:
        """Taken before the job runs, so that an input edited meanwhile is noticed."""
        inputs = {str(path): look(path) for path in job.inputs}
        record = cls(job.function, VERSIONS[job.function], job.call.arguments, inputs)
        return record._replace(stage=run.stage, settings=run.options.in_force(run.stage)) if run else record

    @classmethod
    def read(cls, path: Path) -> Record:
        """A record that is missing, damaged or from another release matches no job."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except OSError, ValueError, TypeError:
            return cls()

    def _with_outputs(self, job: Job) -> Record:
        return self._replace(outputs={str(path): fingerprint(path) for path in job.outputs})

    def with_essence(self, job: Job, digest: Callable[[Path], str]) -> Record:
        """A model is costly, so what it was made from is also recorded by content, which survives a move."""
        if job.output.suffix != ".npz" or job.has_pipe or job.reads:
            return self
        described = json.dumps([self.function, self.version, job.described_by(digest)], default=str)
        return self._replace(essence=hashlib.sha256(described.encode()).hexdigest())

    @classmethod
    def made_archive(cls, job: Job) -> bool:
        return cls.read(job.beside_log(_SUFFIX)).archive == file_state(job.output.with_suffix(".ark"))

    def finish(self, job: Job) -> None:
        record = self._with_outputs(job)._replace(model=content_digest(job.output) if self.essence else "")
        archive = job.output.with_suffix(".ark")
        if (
            job.output.suffix == ".scp"
            and job.function != "subset_table"
            and os.path.abspath(archive) in named_files(job.output)
        ):
            record = record._replace(archive=file_state(archive))
        write_text(job.beside_log(_SUFFIX), json.dumps(record._asdict(), indent=1) + "\n")

    def is_done(self, job: Job) -> bool:
        last = Record.read(job.beside_log(_SUFFIX))
        if job.has_pipe or last[:4] != self[:4] or last.outputs != self._with_outputs(job).outputs:
            return False
        if self.settings and (last.stage, last.settings) != (self.stage, self.settings):
            self._replace(essence=last.essence).finish(job)  # the recipe's options have changed, but not for this job
        return True

    def has_same_model(self, job: Job) -> bool:
        """Whether the model that is there was made from the same content. If so, it counts as this job's."""
        last = Record.read(job.beside_log(_SUFFIX))
        if not self.essence or (last.essence, last.model) != (self.essence, content_digest(job.output)):
            return False
        self.finish(job)
        return True


class Ledger:
    """The records of an experiment folder, by the files that their jobs made."""

    def __init__(self, exp: Path):
        self._exp = exp.absolute()
        self._look = cache(fingerprint)
        self._current: set[int] = set()

    @cached_property
    def _makers(self) -> dict[str, Record]:
        makers: dict[str, Record] = {}
        for path in sorted(self._exp.rglob(f"log/*{_SUFFIX}"), key=os.path.getmtime):
            record = Record.read(path)
            output = path.parents[1] / path.stem
            if record.arguments.get("out") not in (str(output), str(output.parent)):  # the folder was moved
                record = Record()
            makers |= dict.fromkeys([str(output), *record.outputs], record)
            if path.stem in (f"{name}.scp" for name in TABLE_STEPS):
                makers[str(output.with_name("feats.scp"))] = record
        return makers

    def maker(self, path: str | Path) -> Record | None:
        return self._makers.get(str(Path(path).absolute()))

    def _is_current(self, record: Record, run: RecipeRun) -> bool:
        now = run.options.in_force(record.stage)
        return (
            record.version == VERSIONS.get(record.function)
            and all(now[name] == value for name, value in record.settings.items() if name in now)
            and all(self._look(Path(name)) == seen for name, seen in (record.inputs | record.outputs).items())
        )

    def require_current(self, paths: Iterable[str | Path], run: RecipeRun) -> None:
        """With `--stage N`, what the stages before N made must still be what they would make."""
        for path in paths:
            if not os.path.exists(path) and Path(path).is_relative_to(self._exp):
                advice = "run from an earlier --stage" if run.first_stage else "no earlier step of the recipe makes it"
                raise InputError(f"{path} is missing: {advice}")
            record = self.maker(path) if run.first_stage else None
            if record is None or record.stage >= run.first_stage or id(record) in self._current:
                continue
            self._current.add(id(record))
            self.require_current(filter(self.maker, record.inputs), run)
            if not self._is_current(record, run):
                raise InputError(f"{path} was made with other options or inputs; run from --stage {record.stage}")
