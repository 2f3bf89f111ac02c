import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import assert_tables_close, load, shell

import gslpy
from gslpy import InputError, smooth_posteriors
from gslpy.errors import JobError
from gslpy.jobs.calls import VERSIONS

# Treats its arguments as Kaldi's launchers do: JOB is replaced, words are joined for a shell, only PATH is kept.
LAUNCHER = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do echo "$1 $2" >>options; shift 2; done
log=${1//JOB/1}; shift; mkdir -p "$(dirname "$log")"
echo "$*" >>launched
if [[ -e sabotage && $* == *smooth.2.* ]]; then exit 0; fi
env -i PATH="$PATH" bash -c "${*//JOB/1}" >"$log" 2>&1
"""


@pytest.fixture
def step(speech, run):
    Path("data").mkdir()
    os.link("utt2spk", "data/utt2spk")
    os.link("feats.scp", "data/feats.scp")
    Path("queue.pl").write_text(LAUNCHER)
    Path("queue.pl").chmod(0o755)
    return lambda out, *options: run("step", "smooth", *options, "data", "post.scp", out)


def test_a_launcher_gives_the_same_archives_whatever_the_path(speech, step, caplog):
    step("my JOB's $(touch x)", "--nj", 9, "--cmd", "./queue.pl --mem 1G")
    expected = smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk)
    assert_tables_close(load("my JOB's $(touch x)/feats.scp"), expected, atol=0)
    assert "--nj lowered from 9 to 2" in caplog.text and not Path("x").exists()


def test_idle_workers_end_even_if_they_miss_the_signal(step):
    command = "trap '' TERM; OMP_NUM_THREADS=2 exec gslpy step smooth --nj 2 data post.scp out"
    subprocess.run(["bash", "-c", command], check=True, timeout=60)
    assert len(load("out/feats.scp")) == 6


def test_a_job_that_leaves_no_output_is_reported_and_redone_alone(step, monkeypatch):
    monkeypatch.setattr("gslpy.jobs.launchers._DISK_WAIT", 0)
    Path("sabotage").touch()
    with pytest.raises(JobError, match=r"1 of 2 job.*smooth.2.scp was not written.*log/smooth.2.scp.log"):
        step("out", "--nj", 2, "--cmd", "./queue.pl")
    assert not Path("out/feats.scp").exists()
    Path("sabotage").unlink()
    step("out", "--nj", 2, "--cmd", "./queue.pl")
    assert Path("launched").read_text().count("smooth.1") == 1 and len(load("out/feats.scp")) == 6


def test_a_launcher_is_asked_for_the_threads_that_its_job_uses(step, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "9")
    Path("queue.pl").write_text(LAUNCHER + "env | grep ^SLURM_ >>options || true\n")
    for out, cmd in (("ours", "./queue.pl"), ("theirs", "./queue.pl --num-threads 7")):
        step(out, "--cmd", cmd)
        asked = Path("options").read_text().split()
        (script,) = Path(out, "log").glob("*.sh")
        assert asked[0] == "--num-threads" and len(asked) == 2 and f"OMP_NUM_THREADS={asked[1]}\n" in script.read_text()
        Path("options").unlink()
    assert asked[1] == "7"
    with pytest.raises(InputError, match="--cmd is empty"):
        step("out", "--cmd", "")


def test_a_step_waits_for_a_disk_that_shows_the_results_late(step):
    Path("queue.pl").write_text(LAUNCHER.replace("2>&1\n", "2>&1 &\n"))
    step("out", "--cmd", "./queue.pl")
    assert len(load("out/feats.scp")) == 6


def test_an_interrupted_step_ends_its_jobs_wherever_they_run(step):
    Path("queue.pl").write_text(LAUNCHER.replace("env -i", "setsid -w env -i"))
    command = [
        "gslpy",
        "step",
        "program",
        "--cmd",
        "./queue.pl",
        "out",
        "--",
        "sh",
        "-c",
        "echo $$ >pid; exec sleep 60",
    ]
    with subprocess.Popen(command) as process:
        while not (Path("pid").exists() and Path("pid").read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    shell(f"timeout 20 tail -s 0.1 --pid={int(Path('pid').read_text())} -f /dev/null")
    assert process.returncode == 143 and not Path("out").exists()


def test_slurm_jobs_are_looked_for_on_their_own_cluster(monkeypatch):
    from gslpy.jobs.launchers import choose_launcher

    for name in ("sbatch", "squeue"):
        Path(name).write_text('#!/bin/sh\n[ "$1" = --clusters=far ] && echo 17\n')
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd())
    assert choose_launcher("slurm --clusters=far")._is_queued("17")


def test_running_out_of_memory_is_said_in_a_line(speech):
    program = "import gslpy, numpy; from gslpy.cli.main import main; "
    program += "gslpy.smooth_posteriors = lambda **given: numpy.ones(2**55); main()"
    result = shell(f"python -c '{program}' smooth post.ark out.ark", check=False)
    assert result.returncode == 1 and result.stderr.startswith("gslpy: error: out of memory;")


def test_long_work_shows_progress_in_a_log(monkeypatch, caplog):
    from gslpy import progress

    monkeypatch.setattr(progress, "_FIRST_LINE", 0.01)
    for _ in progress.progress(range(2), 2, "work"):
        time.sleep(0.2)
    assert "work: 1 of 2" in caplog.text


def test_a_jobs_own_message_is_passed_on(step, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # with one, the jobs would run in this process
    with pytest.raises(JobError, match="needs --priors"):
        step("out", "--nj", 2, "--output-type", "loglikes")


def test_a_step_is_redone_when_its_inputs_options_or_version_change(speech, step, monkeypatch):
    calls = []
    monkeypatch.setattr(gslpy, "smooth_posteriors", lambda **given: calls.append(1) or smooth_posteriors(**given))

    def is_redone(*options):
        calls.clear()
        step("out", *options)
        return bool(calls)

    assert is_redone()
    written = Path("out/feats.scp").stat().st_mtime_ns
    Path("data/utt2spk").touch()
    Path("data/text").write_text("s0-u0 a word\n")
    monkeypatch.setitem(VERSIONS, "tune_smoothing", 99)
    assert (
        not is_redone("--nj", 2) and Path("out/feats.scp").stat().st_mtime_ns == written and Path("out/text").exists()
    )
    monkeypatch.setitem(VERSIONS, "smooth_posteriors", 99)
    assert is_redone() and not is_redone()
    Path("conf").write_text("sweeps=3\n")
    assert is_redone("--config", "conf") and not is_redone("--sweeps=3") and is_redone()
    gslpy.write_archive("feats.scp", {key: -values for key, values in speech.features.items()})
    assert is_redone()
    Path("data/frame_shift").write_text("0.02\n")
    assert is_redone()
    Path("out/smooth.ark").write_bytes(b"")
    assert is_redone() and not is_redone()


def test_an_edit_of_the_source_redoes_nothing(step, tmp_path):
    shutil.copytree(Path(gslpy.__file__).parent, "copy/gslpy")
    command = "gslpy step smooth --method none data post.scp out"
    assert "up to date" not in shell(command, PYTHONPATH=str(tmp_path / "copy")).stderr
    shell("echo '# a comment' >>copy/gslpy/smoothing/api.py")
    assert "up to date" in shell(command, PYTHONPATH=str(tmp_path / "copy")).stderr


def test_a_pipe_is_always_read_again(step, run):
    for _ in range(2):
        run("step", "smooth", "data", "ark:echo >>reads; cat post.ark |", "out")
    assert Path("reads").read_text() == "\n\n"


@pytest.mark.parametrize("span", ["utterance", "speaker", "all"])
def test_a_models_span_gives_the_same_results_for_any_number_of_jobs(speech, step, span):
    given = speech.features, speech.utt2spk
    model = gslpy.tune_smoothing(speech.posteriors, speech.labels, *given, span=span, graph_weight=3, out="model")
    step("out", "--nj", 2, "--model", "model")
    assert_tables_close(load("out/feats.scp"), smooth_posteriors(speech.posteriors, *given, model=model), atol=0)


def test_one_call_serves_many_folders(speech, step):
    step("{method}/{sweeps}.scp", "--for", "method=lp mad", "--for=sweeps=1 9", "--for", "unused=", "--nj", 2,
         "--method", "{method}", "--sweeps", "{sweeps}")  # fmt: skip
    for method, sweeps in (("lp", 1), ("lp", 9), ("mad", 1), ("mad", 9)):
        expected = smooth_posteriors(speech.posteriors, method=method, sweeps=sweeps)
        assert_tables_close(load(f"{method}/{sweeps}.scp"), expected, atol=0)
    with pytest.raises(InputError, match="two jobs would write out.scp"):
        step("out.scp", "--for", "n=1 2", "--sweeps", "{n}")


def test_jobs_run_side_by_side_in_few_processes_and_a_killed_one_is_redone_alone(run, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    Path("job.sh").write_text(
        'echo "${1##*/}" >>started; echo $PPID >>workers\n'
        'for _ in $(seq 200); do [ "$(wc -l <started)" -gt 1 ] && break; sleep 0.05; done\n'
        '[ "$(wc -l <started)" -gt 1 ] || exit 1\n'
        'if [ "$1" = out/5 ] && mkdir killed; then kill -9 $PPID; else echo >"$1"; fi\n'
    )
    words = "step", "program", "--nj", 2, "--for", "n=0 1 2 3 4 5 6 7", "out/{n}", "--", "sh", "job.sh", "out/{n}"
    with pytest.raises(JobError, match="1 of 8 job.*out/5 was not written"):
        run(*words)
    assert len(set(Path("workers").read_text().split())) <= 3
    run(*words)
    assert sorted(Path("started").read_text().split()) == list("012345567")


@pytest.mark.parametrize(("script", "message"), [("echo oops; exit 3", "status 3"), ("echo oops", "did not write")])
def test_a_users_program_that_fails_is_reported_with_its_log(run, script, message):
    with pytest.raises(InputError, match=f"{message}.*log/out.log"):
        run("step", "program", "out", "--", "sh", "-c", script)
    assert "\noops\n" in Path("log/out.log").read_text() and not Path("log/out.done").exists()


def test_a_step_replaces_no_data_directory_but_its_own(step, run):
    shutil.copytree("data", "theirs")
    step("ours")
    for posteriors, out in (("post.scp", "theirs"), ("post.scp", "data"), ("ours", "ours")):
        before = Path(out, "feats.scp").read_text()
        with pytest.raises(InputError, match="choose another directory"):
            run("step", "smooth", "data", posteriors, out)
        assert Path(out, "feats.scp").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", "numpy torch numba"),
        ("score post.ark labels.ark", "torch numba"),
        ("smooth --features feats.ark post.ark o", "torch gslpy.jobs gslpy.report gslpy.tuning gslpy.corpora"),
    ],
)
def test_commands_load_only_what_they_need(speech, arguments, absent):
    imports = shell(f"gslpy {arguments}", PYTHONPROFILEIMPORTTIME="1").stderr.split()
    assert "click" in imports and not set(absent.split()) & set(imports)


def test_unknown_options_are_errors_in_files_too(speech):
    Path("conf").write_text("radios=3\n")
    for options in ("--radios 3", "--config conf"):
        result = shell(f"gslpy smooth {options} post.ark out.ark", check=False)
        assert result.returncode and "radios" in result.stderr and not Path("out.ark").exists()


COMPILES = (
    "import numpy as n; from gslpy.sequence.hmm import viterbi; from gslpy.sequence.topology import chain; "
    "print(viterbi(chain(n.full(3, 0.5), n.arange(3)), n.zeros((3, 3))).states)"
)


def test_many_first_jobs_fill_one_cache_and_a_damaged_one_heals(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    jobs = [
        subprocess.Popen([sys.executable, "-c", COMPILES], env=environment, stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert [job.communicate()[0] for job in jobs] == [b"[0 1 2]\n"] * 3
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:60])
    assert subprocess.check_output([sys.executable, "-c", COMPILES], env=environment) == b"[0 1 2]\n"
    assert index.stat().st_size > 60


def test_no_writable_cache_only_costs_a_compilation():
    Path("file").touch()
    only = {"NUMBA_CACHE_DIR": "file/cache", "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    result = shell(f"python -c '{COMPILES}'", **only)
    assert (result.stdout, result.stderr) == ("[0 1 2]\n", "")
