"""Jobs side by side on this machine. A worker process takes one after another, so Python starts once a core."""

import json
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from gslpy.jobs.calls import RUN_JOB, perform_file
from gslpy.jobs.job import Job
from gslpy.jobs.launchers import Launcher


def serve() -> None:
    """Perform the call named by each line of standard input, and answer with an empty line. A failure ends it."""
    with open(os.dup(0)) as requests, open(os.dup(1), "wb", 0) as answers, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        for request in requests:
            call_file, log = json.loads(request)
            with open(log, "ab") as stream:
                os.dup2(stream.fileno(), 1)
                os.dup2(stream.fileno(), 2)
            perform_file(Path(call_file))
            answers.write(b"\n")


class Workers(Launcher):
    """Keeps a worker for each thread that calls it, and replaces one that has died."""

    def __init__(self) -> None:
        super().__init__()
        self._own = threading.local()
        self._started: list[subprocess.Popen[bytes]] = []

    def __call__(self, job: Job, threads: int) -> None:
        worker = getattr(self._own, "worker", None)
        if worker is None or worker.poll() is not None:
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            worker = subprocess.Popen(
                [*RUN_JOB, "-"], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            self._own.worker = worker
            self._started.append(worker)
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps([str(job.write_call()), str(job.log)]).encode() + b"\n")
        if not worker.stdout.readline():
            worker.wait()

    def close(self) -> None:
        super().close()
        for worker in self._started:
            worker.terminate()
            assert worker.stdin
            worker.stdin.close()  # Python misses a signal that comes just before it waits for a line
        for worker in self._started:
            worker.wait()
