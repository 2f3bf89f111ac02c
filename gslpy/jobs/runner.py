"""Running a step's jobs: those that are not done, split by speaker, here or through a launcher."""

import glob
import itertools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple, TextIO

from gslpy.compute.threads import thread_count
from gslpy.errors import InputError, JobError
from gslpy.io.text import read_utt2spk
from gslpy.io.writer import is_own_pair
from gslpy.jobs.calls import finished_marker
from gslpy.jobs.fingerprints import content_digest, fingerprint
from gslpy.jobs.job import Job
from gslpy.jobs.launchers import Launcher, choose_launcher
from gslpy.jobs.options import LaunchOptions
from gslpy.jobs.recipe import RecipeRun
from gslpy.jobs.records import Ledger, Record
from gslpy.jobs.workers import Workers
from gslpy.progress import progress

_QUEUED = 64  # jobs handed to a cluster at once, unless --nj asks for more
_LONG = 4  # seconds, after which a job's log lines are shown as well

log = logging.getLogger(__name__)


def _remove_results(job: Job) -> None:
    """An earlier run's script file, and its archive if it had one of its own."""
    archive = job.output.with_suffix(".ark")
    if archive.exists() and (Record.made_archive(job) or is_own_pair(str(job.output), str(archive))):
        archive.unlink()
    job.output.unlink(missing_ok=True)


def _remove_shards(job: Job, kept: int) -> None:
    """Those of an earlier run with more jobs."""
    for number in itertools.count(kept + 1):
        shard = job.shard(number, number)
        if not shard.beside_log(".done").exists():
            return
        _remove_results(shard)
        shard.beside_log(".done").unlink()


def _check_output(job: Job) -> None:
    if job.data_dir:
        job.data_dir.check(job.inputs)
    if job.output.resolve() in {path.resolve() for path in job.inputs}:
        raise InputError(f"{job.output}: the output would replace one of the inputs; choose another name")
    made_here = job.log.exists() or job.beside_log(".done").exists() or RecipeRun.current()
    if job.implied and job.output.exists() and not made_here:
        raise InputError(f"{job.output} would be replaced, but no step made it; choose another folder")


class _Part(NamedTuple):
    """A whole job, or one shard of it."""

    job: Job
    record: Record
    whole: Job

    def begin(self) -> None:
        self.job.log.parent.mkdir(parents=True, exist_ok=True)
        leftovers = self.job.output.parent.glob(f".{glob.escape(self.job.output.stem)}.???.*.part")
        for leftover in (finished_marker(self.job.log), *leftovers):
            leftover.unlink(missing_ok=True)
        if self.job.output.suffix == ".scp" and not self.job.output.exists():
            _remove_results(self.job)
        self.job.log.write_text(self.job.header, errors="backslashreplace")

    def finish(self) -> None:
        """Until the whole job is done, no script file may show old and new results as one."""
        if self.whole.data_dir:
            self.whole.data_dir.script.unlink(missing_ok=True)
        if self.job is not self.whole:
            _remove_results(self.whole)
        self.record.finish(self.job)


@contextmanager
def _logging_to(stream: TextIO, shown_too: bool) -> Iterator[None]:
    """Details go to a job's log. Warnings, and any news from a long job, are shown as well."""
    package = logging.getLogger("gslpy")
    shown = list(package.handlers)
    recorded = logging.StreamHandler(stream)
    started = time.monotonic()

    def worth_showing(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or (shown_too and time.monotonic() - started > _LONG)

    for handler in shown:
        handler.addFilter(worth_showing)
    package.addHandler(recorded)
    try:
        yield
        print(f"# finished in {time.monotonic() - started:.1f} s", file=stream)
    except (InputError, OSError) as error:
        print(f"gslpy: error: {error}", file=stream)
        raise
    finally:
        package.removeHandler(recorded)
        for handler in shown:
            handler.removeFilter(worth_showing)


def _run_here(part: _Part, alone: bool) -> None:
    part.begin()
    with open(part.job.log, "a", encoding="utf-8", errors="replace") as stream, _logging_to(stream, alone):
        part.job.call.perform()
    part.finish()


def _launch(part: _Part, launcher: Launcher, threads: int) -> str | None:
    """Returns what went wrong, if anything did."""
    job = part.job
    part.begin()
    launcher(job, threads)
    if job.has_finished():
        part.finish()
        return None
    lines = job.log.read_text(errors="replace").splitlines() if job.log.is_file() else []
    said = [line.removeprefix("gslpy: error: ") for line in lines if line.startswith("gslpy: error: ")]
    return f"{said[-1] if said else f'{job.output} was not written: the job was killed or never ran'}; see {job.log}"


def _run_parts(parts: list[_Part], launcher: Launcher | None, options: LaunchOptions) -> None:
    label = parts[0].job.step
    cluster = launcher is not None and launcher.cluster
    room = max(1, thread_count() // max(part.job.threads for part in parts))
    count = min(len(parts), max(_QUEUED, options.nj) if cluster else min(options.nj, room))
    if parts[0].job.light or (count == 1 and launcher is None):
        for part in progress(parts, len(parts), label, jobs=True):
            _run_here(part, len(parts) == 1)
        return
    threads = max(1, thread_count() // count)
    starter = launcher or Workers()
    with ThreadPoolExecutor(count) as pool:
        try:
            outcomes = pool.map(lambda part: _launch(part, starter, threads), parts)
            failures = [failure for failure in progress(outcomes, len(parts), label, jobs=True) if failure]
        finally:  # after Ctrl-C too
            pool.shutdown(wait=False, cancel_futures=True)
            starter.close()
    if failures:
        raise JobError(f"{len(failures)} of {len(parts)} job(s) failed; a rerun redoes only those. {failures[0]}")


def _shards(job: Job, wanted: int) -> list[Job]:
    if job.speakers is None or wanted == 1:
        return [job]
    count = min(wanted, len(set(read_utt2spk(job.speakers).values())))
    if count < wanted:
        log.info("--nj lowered from %d to %d, the number of speakers in %s", wanted, count, job.speakers)
    return [job.shard(number, count) for number in range(1, count + 1)] if count > 1 else [job]


def _distinct(jobs: Sequence[Job]) -> list[Job]:
    by_output: dict[Path, Job] = {}
    for job in jobs:
        if by_output.setdefault(job.output.absolute(), job).call != job.call:
            raise InputError(f"two jobs would write {job.output}; put the name of each --for into the output's path")
    return list(by_output.values())


def _announce(jobs: list[Job], parts: list[_Part]) -> None:
    label = jobs[0].step
    if jobs[0].light:
        return
    if len(jobs) == 1 and parts:
        for part in parts:
            log.info("%s %s", label, part.job.output)
        return
    # What the outputs' paths share, with a star where they differ.
    pieces = zip(*(job.output.parts for job in jobs))
    pattern = os.path.join(*(names[0] if len(set(names)) == 1 else "*" for names in pieces))
    log.info("%s %s: %s", label, pattern, f"{len(parts)} job(s)" if parts else "up to date")


def run_jobs(jobs: Sequence[Job], options: LaunchOptions) -> None:
    """`jobs` are independent. Each is split only as far as it takes to keep `nj` of them going."""
    launcher = choose_launcher(options.cmd)
    jobs = _distinct(jobs)
    run = RecipeRun.current()
    if run:
        Ledger(Path(run.options.exp)).require_current((path for job in jobs for path in job.inputs), run)
    for job in jobs:
        _check_output(job)
    look = cache(fingerprint)
    records = [Record.begun(job, look, run) for job in jobs]
    digest = cache(content_digest)
    undone = [(job, record.with_essence(job, digest)) for job, record in zip(jobs, records) if not record.is_done(job)]
    undone = [(job, record) for job, record in undone if not record.has_same_model(job)]
    splits = [_shards(job, -(-options.nj // len(jobs))) for job, _ in undone]
    parts = [
        _Part(shard, record._replace(arguments=shard.call.arguments), job)
        for (job, record), shards in zip(undone, splits)
        for shard in shards
    ]
    parts = [part for part in parts if part.job is part.whole or not part.record.is_done(part.job)]
    _announce(jobs, parts)
    if parts:
        _run_parts(parts, launcher, options)
    for (job, record), shards in zip(undone, splits):
        if len(shards) > 1:
            job.gather(shards)
            record.finish(job)
        if job.speakers:
            _remove_shards(job, len(shards) if len(shards) > 1 else 0)
    for job in jobs:
        if job.data_dir:
            job.data_dir.write(job.output)
