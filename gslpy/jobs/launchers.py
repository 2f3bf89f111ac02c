"""Starting jobs through one of Kaldi's launchers, or on Slurm through submitit."""

import os
import re
import shlex
import shutil
import subprocess
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from gslpy.errors import InputError
from gslpy.io.streams import write_text
from gslpy.jobs.calls import RUN_JOB
from gslpy.jobs.job import Job

_DISK_WAIT = 30  # seconds for which a shared disk may hide what a job has written


class Launcher(ABC):
    cluster = False  # whether its jobs run elsewhere

    def __init__(self) -> None:
        self.cancelled = threading.Event()

    @abstractmethod
    def __call__(self, job: Job, threads: int) -> None:
        """Run a job, and wait for it. On this machine it gets so many threads."""

    def close(self) -> None:
        """Stop every job that is still running."""
        self.cancelled.set()

    def _wait_for_disk(self, job: Job) -> None:
        """Until the job's last word and its output can be seen from here."""
        for _ in range(4 * _DISK_WAIT if self.cluster else 0):
            for folder in (job.log.parent, job.output.parent):
                os.listdir(folder)  # makes NFS look again
            ended = job.beside_log(".ended")
            status = ended.read_text().strip() if ended.exists() else ""
            if (status and status != "0") or job.has_finished() or self.cancelled.wait(0.25):
                return


def _script(job: Job, threads: int) -> Path:
    """Everything the job needs, in a file: launchers pass on little of the environment, and mangle quotes."""
    names = ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR", "HF_HOME", "OPENBLAS_CORETYPE")
    environment = {name: os.environ[name] for name in names if name in os.environ} | {"OMP_NUM_THREADS": str(threads)}
    lines = [
        f"ended={shlex.quote(str(job.beside_log('.ended')))}",
        """trap 'echo $? >"$ended"' EXIT""",
        "trap 'exit 143' TERM",
        "set -e",
        f"cd {shlex.quote(os.getcwd())}",
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.items()),
        shlex.join(["printf", "%s", job.header]),  # a launcher starts the log afresh
        shlex.join([*RUN_JOB, str(job.write_call())]),
    ]
    job.beside_log(".ended").unlink(missing_ok=True)
    write_text(job.beside_log(".sh"), "\n".join(lines) + "\n")
    return job.beside_log(".sh")


def _one_word(path: Path) -> str:
    """A path as one shell word with no spaces, quotes or `JOB`, which Kaldi's launchers would rewrite."""
    escaped = re.sub(rb"[^\w/.-]|J(?=OB)", lambda match: b"\\x%02x" % match[0][0], os.fsencode(path)).decode()
    return escaped if "\\" not in escaped else f"$'{escaped}'"


def _leave_allocation() -> None:
    """Run from inside a Slurm job, its variables would shape every job that is submitted."""
    if "SLURM_JOB_ID" in os.environ:
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SLURMD_", "SRUN_"))]:
            if name not in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"):
                del os.environ[name]


class _Kaldi(Launcher):
    def __init__(self, command: list[str]):
        super().__init__()
        self.cluster = Path(command[0]).name != "run.pl"
        self._command = command
        stated = re.search(r"--num[-_]threads[ =](\d+)", " ".join(command[1:]))
        self._slots = int(stated[1]) if stated else None
        self._running: dict[Path, subprocess.Popen[bytes]] = {}

    def __call__(self, job: Job, threads: int) -> None:
        threads = self._slots or (job.threads if self.cluster else threads)
        slots = [] if self._slots else ["--num-threads", str(threads)]
        script = _one_word(_script(job, threads))
        # Launchers put the log's name into shell commands unquoted, so it gets a plain one if need be.
        plain = _one_word(job.log) == str(job.log)
        log = job.log if plain else Path(f".gslpy-{os.urandom(6).hex()}", "job.log")
        command = [*self._command, *slots, str(log), "bash", script]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._running[job.beside_log(".json")] = process
        said = process.communicate()[0]
        del self._running[job.beside_log(".json")]
        if not process.returncode:
            self._wait_for_disk(job)
        with open(job.log, "ab") as own:
            own.write((log.read_bytes() if not plain and log.is_file() else b"") + said)
        if not plain:
            shutil.rmtree(log.parent, ignore_errors=True)

    def close(self) -> None:
        """These launchers have no way to cancel. But a job ends by itself when its call's file is gone."""
        super().close()
        for call_file, process in list(self._running.items()):
            call_file.unlink(missing_ok=True)
            process.terminate()


class _Slurm(Launcher):
    cluster = True

    def __init__(self, words: list[str]):
        super().__init__()
        matches = [re.fullmatch(r"--([\w-]+)=(.*)", word) for word in words]
        if not all(matches):
            raise InputError(
                "--cmd slurm takes sbatch's options as --name=value, such as 'slurm --partition=cpu --mem=4G'"
            )
        if not shutil.which("sbatch"):
            raise InputError("--cmd slurm needs Slurm's sbatch on PATH")
        self._settings = {"cpus-per-task": "2", "time": "1440"} | {match[1]: match[2] for match in matches if match}
        if not self._settings["cpus-per-task"].isdigit():
            raise InputError(f"--cmd slurm: --cpus-per-task is {self._settings['cpus-per-task']!r}; give a number")
        self._clusters = [
            f"--clusters={self._settings[name]}" for name in ("clusters", "cluster") if name in self._settings
        ]

    def _is_queued(self, number: str) -> bool:
        """submitit would ask `sacct`, and so wait for ever for a killed job on a cluster without accounting."""
        command = ["squeue", *self._clusters, "--noheader", "--format=%i", "--jobs", number]
        answer = subprocess.run(command, capture_output=True, text=True)
        return "Invalid job id" not in answer.stderr if answer.returncode else number in answer.stdout.split()

    def __call__(self, job: Job, threads: int) -> None:
        import submitit

        folder = job.beside_log(".slurm")
        shutil.rmtree(folder, ignore_errors=True)
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(job_name=f"gslpy-{job.step}", additional_parameters=self._settings)
        script = _script(job, int(self._settings["cpus-per-task"]))
        command = ["bash", "-c", 'exec bash "$0" >"$1" 2>&1', str(script), str(job.log)]
        try:
            number = executor.submit(submitit.helpers.CommandFunction(command, verbose=False)).job_id
        except RuntimeError as error:
            job.log.write_text(f"gslpy: error: Slurm refused the job: {' '.join(str(error).split())}\n")
            return
        pause = 0.2
        while self._is_queued(number):
            if self.cancelled.wait(pause := min(1.3 * pause, 30)):
                with suppress(OSError):
                    subprocess.run(["scancel", *self._clusters, number], capture_output=True)
                return
        self._wait_for_disk(job)


def choose_launcher(cmd: str) -> Launcher | None:
    """None means this machine. So does `run.pl` where Kaldi's is not installed."""
    try:
        words = shlex.split(cmd)
    except ValueError as error:
        raise InputError(f"--cmd {cmd!r}: {error}") from None
    if not words:
        raise InputError(
            "--cmd is empty, as when cmd.sh has not been sourced; to run on this machine, give --cmd local"
        )
    found = shutil.which(words[0]) or shutil.which(f"utils/{words[0]}")
    if not found and Path(words[0]).name in ("local", "run.pl"):
        return None
    _leave_allocation()
    if words[0] == "slurm":
        return _Slurm(words[1:])
    if not found:
        raise InputError(f"--cmd {cmd!r}: {words[0]} is not on PATH; without Kaldi, use local or slurm")
    return _Kaldi([found, *words[1:]])
