"""Running jobs in the order that their files demand, skipping those that are done."""

import glob
import logging
import shlex
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gslpy.compute.threads import thread_count
from gslpy.errors import InputError, JobError
from gslpy.experiment.jobs import Job
from gslpy.experiment.launchers import choose_launcher, finished_marker, run_locally
from gslpy.experiment.options import LaunchOptions
from gslpy.io.text import read_utt2spk

_QUEUED = 64  # jobs handed to a cluster at once, unless --nj asks for more

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, options: LaunchOptions, execute: Callable[[list[str]], None]):
        """`execute` runs one gslpy command line in this process, which saves starting Python for each."""
        self._nj, self._execute, self._launcher = options.nj, execute, choose_launcher(options.cmd)
        self._cluster = self._launcher is not None and "run.pl" not in options.cmd
        self._lowered: set[int] = set()

    def run(self, jobs: Sequence[Job]) -> None:
        waiting = list(jobs)
        while waiting:
            unmade = {path: job for job in waiting for path in job.outputs}
            ready = [job for job in waiting if all(unmade.get(path, job) is job for path in job.inputs)]
            waiting = [job for job in waiting if job not in ready]
            for job in ready:
                if job.light and not job.is_done():
                    self._run_here(job)
            self._run_wave([job for job in ready if not job.light and not job.is_done()])

    def _shards(self, job: Job) -> list[Job]:
        speakers = len(set(read_utt2spk(job.speakers).values())) if job.speakers and self._nj > 1 else 1
        if job.speakers and speakers < self._nj and speakers not in self._lowered:
            self._lowered.add(speakers)
            log.info("--nj lowered from %d to %d, the number of speakers in %s", self._nj, speakers, job.speakers)
        count = min(speakers, self._nj)
        return [job.shard(number, count) for number in range(1, count + 1)] if count > 1 else [job]

    def _run_wave(self, jobs: list[Job]) -> None:
        causes, shards = [job.cause() for job in jobs], [self._shards(job) for job in jobs]
        pending = [shard for parts in shards for shard in parts if not shard.is_done()]
        room = max(1, thread_count() // max((job.threads for job in pending), default=1))
        workers = min(len(pending), max(_QUEUED, self._nj) if self._cluster else min(self._nj, room))
        if workers > 1 or (pending and self._launcher):
            threads = 0 if self._cluster else max(1, thread_count() // workers)
            with ThreadPoolExecutor(workers) as pool:
                failures = [failure for failure in pool.map(lambda job: self._launch(job, threads), pending) if failure]
            if failures:
                raise JobError(
                    f"{len(failures)} of {len(pending)} job(s) failed; a rerun redoes only those. {failures[0]}"
                )
        else:
            for job in pending:
                self._run_here(job)
        for job, cause, parts in zip(jobs, causes, shards):
            if len(parts) > 1:
                self._execute(["combine", *(str(part.output) for part in parts), str(job.output)])
                job.mark_done(cause)

    def _begin(self, job: Job) -> str:
        job.log.parent.mkdir(parents=True, exist_ok=True)
        for leftover in (finished_marker(job), *job.output.parent.glob(f".{glob.escape(job.output.stem)}.???.*.part")):
            leftover.unlink(missing_ok=True)
        job.log.write_bytes(b"")
        log.log(logging.DEBUG if job.light else logging.INFO, "%s %s", job.argv[0], _brief(job.output))
        return job.cause()

    def _run_here(self, job: Job) -> None:
        cause, started, package = self._begin(job), time.monotonic(), logging.getLogger("gslpy")
        with open(job.log, "w", encoding="utf-8", errors="replace") as stream:
            print(f"# gslpy {shlex.join(job.argv)}", file=stream, flush=True)
            shown, recorded = list(package.handlers), logging.StreamHandler(stream)

            # Details go to the job's log. Warnings, and any news from a long job, are shown as well.
            def worth_showing(record: logging.LogRecord) -> bool:
                return record.levelno > logging.INFO or time.monotonic() - started > 20

            for handler in shown:
                handler.addFilter(worth_showing)
            package.addHandler(recorded)
            try:
                self._execute(job.argv)
            except (InputError, OSError) as error:
                print(f"gslpy: error: {error}", file=stream)
                raise
            finally:
                package.removeHandler(recorded)
                for handler in shown:
                    handler.removeFilter(worth_showing)
            print(f"# finished in {time.monotonic() - started:.1f} s", file=stream)
        job.mark_done(cause)

    def _launch(self, job: Job, threads: int) -> str | None:
        """Returns what went wrong, if anything did."""
        cause = self._begin(job)
        (self._launcher or run_locally)(job, threads)
        if finished_marker(job).exists() and all(path.exists() for path in job.outputs):
            job.mark_done(cause)
            return None
        lines = job.log.read_text(errors="replace").splitlines() if job.log.is_file() else []
        said = [line.removeprefix("gslpy: error: ") for line in lines if line.startswith("gslpy: error: ")]
        return (
            f"{said[-1] if said else f'{job.output} was not written: the job was killed or never ran'}; see {job.log}"
        )


def _brief(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
