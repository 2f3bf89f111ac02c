import logging
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, make_speech
from hypothesis import settings

from gslpy import write_archive
from gslpy.cli.main import cli

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def unavailable(reason, excused=False):
    (pytest.fail if os.environ.get("GSLPY_REQUIRE_ALL") and not excused else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("GSLPY_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable("needs real speech and reference outputs: set GSLPY_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def kaldi():
    """Runs a shell command with Kaldi's programs on PATH, and returns its standard output."""
    path = os.pathsep.join([os.environ["PATH"], str(ROOT / ".kaldi" / "bin")])
    if not shutil.which("copy-feats", path=path):
        unavailable("needs Kaldi's programs on PATH or in .kaldi/bin", excused=platform.machine() != "x86_64")

    def run(command, cwd=None):
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        result = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True, text=True, cwd=cwd)
        assert result.returncode == 0, result.stderr[-3000:]
        return result.stdout

    return run


@pytest.fixture(scope="session")
def gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", params=["cpu", "cpu:0", "cuda"])
def device(request):
    """Numba's kernels, then PyTorch's on the CPU and on a GPU."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "gslpy")


@pytest.fixture
def run(capsys):
    """Runs a gslpy command in this process, and returns what it printed."""

    def invoke(*words):
        capsys.readouterr()
        cli.main([str(word) for word in words], "gslpy", standalone_mode=False)
        return capsys.readouterr().out

    return invoke


@pytest.fixture
def speech():
    """Small tables, also written to post.ark, feats.ark, labels.ark, utt2spk and phones.txt."""
    made = make_speech()
    for name, table in (("post", made.posteriors), ("feats", made.features), ("labels", made.labels)):
        write_archive(f"{name}.scp", table)
    Path("utt2spk").write_text("".join(f"{key} {speaker}\n" for key, speaker in made.utt2spk.items()))
    Path("phones.txt").write_text("".join(f"{p} {i}\n" for i, p in enumerate(["<eps>", *made.phones, "#0"])))
    return made


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """The synthetic corpus, as train, dev and test data directories. Tests copy it before they change it."""
    from gslpy.corpora.synthetic import generate_phones

    folder = tmp_path_factory.mktemp("corpus")
    generate_phones(folder)
    return folder
