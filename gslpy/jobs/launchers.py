"""Starting jobs through one of Kaldi's launchers, or on Slurm through submitit."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from gslpy.errors import InputError
from gslpy.io.streams import write_text
from gslpy.jobs.job import Job
from gslpy.jobs.workers import RUN_JOB

Launcher = Callable[[Job, int], None]  # runs a job with so many threads (0: as its machine allows), and waits


def _script(job: Job, threads: int) -> Path:
    """Everything the job needs, in a file: launchers pass on little of the environment, and mangle quotes."""
    names = ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR", "HF_HOME", "OPENBLAS_CORETYPE")
    environment = {name: os.environ[name] for name in names if name in os.environ}
    environment |= {"OMP_NUM_THREADS": str(threads)} if threads else {}
    lines = [
        "set -e",
        f"cd {shlex.quote(os.getcwd())}",
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.items()),
        shlex.join(["printf", "%s", job.header]),  # a launcher starts the log afresh
        shlex.join([*RUN_JOB, str(job.write_call())]),
    ]
    path = job.beside_log(".sh")
    write_text(path, "\n".join(lines) + "\n")
    return path


def _one_word(path: Path) -> str:
    """A path as one shell word with no spaces, quotes or `JOB`, which Kaldi's launchers would rewrite."""
    escaped = re.sub(rb"[^\w/.-]|J(?=OB)", lambda match: b"\\x%02x" % match[0][0], os.fsencode(path)).decode()
    return escaped if "\\" not in escaped else f"$'{escaped}'"


def _kaldi(command: list[str]) -> Launcher:
    def launch(job: Job, threads: int) -> None:
        script = _one_word(_script(job, threads))
        # Launchers put the log's name into shell commands unquoted, so it gets a plain one if need be.
        plain = _one_word(job.log) == str(job.log)
        log = job.log if plain else Path(f".gslpy-{os.urandom(6).hex()}", "job.log")
        result = subprocess.run([*command, str(log), "bash", script], stdin=subprocess.DEVNULL, capture_output=True)
        with open(job.log, "ab") as own:
            own.write((log.read_bytes() if not plain and log.is_file() else b"") + result.stdout + result.stderr)
        if not plain:
            shutil.rmtree(log.parent, ignore_errors=True)

    return launch


def _is_queued(number: str) -> bool:
    """submitit would ask `sacct`, and so wait for ever for a killed job on a cluster without accounting."""
    answer = subprocess.run(["squeue", "--noheader", "--jobs", number], capture_output=True, text=True)
    return "Invalid job id" not in answer.stderr if answer.returncode else bool(answer.stdout.strip())


def _slurm(words: list[str]) -> Launcher:
    import submitit

    matches = [re.fullmatch(r"--([\w-]+)=(.*)", word) for word in words]
    if not all(matches):
        raise InputError("--cmd slurm takes sbatch's options as --name=value, such as 'slurm --partition=cpu --mem=4G'")
    if not shutil.which("sbatch"):
        raise InputError("--cmd slurm needs Slurm's sbatch on PATH")
    settings = {"cpus-per-task": "2", "time": "1440"} | {match[1]: match[2] for match in matches if match}

    def launch(job: Job, threads: int) -> None:
        folder = job.beside_log(".slurm")
        shutil.rmtree(folder, ignore_errors=True)
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(job_name=f"gslpy-{job.step}", additional_parameters=settings)
        command = ["bash", "-c", 'exec bash "$0" >"$1" 2>&1', str(_script(job, threads)), str(job.log)]
        try:
            number = executor.submit(submitit.helpers.CommandFunction(command, verbose=False)).job_id
        except RuntimeError as error:
            job.log.write_text(f"gslpy: error: Slurm refused the job: {' '.join(str(error).split())}\n")
            return
        pause = 0.2
        while _is_queued(number):
            time.sleep(pause := min(1.3 * pause, 30))

    return launch


def choose_launcher(cmd: str) -> Launcher | None:
    """None means this machine. So does `run.pl` where Kaldi's is not installed."""
    try:
        words = shlex.split(cmd) or ["local"]
    except ValueError as error:
        raise InputError(f"--cmd {cmd!r}: {error}") from None
    if words[0] == "slurm":
        return _slurm(words[1:])
    if found := shutil.which(words[0]) or shutil.which(f"utils/{words[0]}"):
        return _kaldi([found, *words[1:]])
    if Path(words[0]).name in ("local", "run.pl"):
        return None
    raise InputError(f"--cmd {cmd!r}: {words[0]} is not on PATH; without Kaldi, use local or slurm")
