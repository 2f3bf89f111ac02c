import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_tables_close, load, shell

from gslpy import smooth_posteriors
from gslpy.errors import JobError

# Treats its arguments as Kaldi's launchers do: JOB is replaced, words are joined for a shell, only PATH is kept.
LAUNCHER = """#!/usr/bin/env bash
[[ $1 == --mem ]] && shift 2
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


def test_a_job_that_leaves_no_output_is_reported_and_redone_alone(step):
    Path("sabotage").touch()
    with pytest.raises(JobError, match=r"1 of 2 job.*smooth.2.scp was not written.*log/smooth.2.scp.log"):
        step("out", "--nj", 2, "--cmd", "./queue.pl")
    assert not Path("out/feats.scp").exists()
    Path("sabotage").unlink()
    step("out", "--nj", 2, "--cmd", "./queue.pl")
    assert Path("launched").read_text().count("smooth.1") == 1 and len(load("out/feats.scp")) == 6


def test_a_jobs_own_message_is_passed_on(step):
    with pytest.raises(JobError, match="needs --priors"):
        step("out", "--nj", 2, "--output-type", "loglikes")


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", "numpy torch numba"),
        ("score post.ark labels.ark", "torch numba"),
        ("smooth --features feats.ark post.ark o", "torch"),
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
