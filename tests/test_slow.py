"""Whole recipes on real speech, installations, killed runs and Slurm."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import termios
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import unavailable
from helpers import ROOT, assert_tables_close, code_blocks, figures, load, make_network, shell, small_word_corpus

import gslpy
from gslpy.io.audio import Sound, write_samples
from gslpy.io.datadir import read_data_dir, write_data_dir, write_table

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def on_one_thread(monkeypatch):
    """The other cores have tests of their own, and threads that wait for each other there only spin."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def librispeech(data):
    """With two speakers each in dev and test, and as WAV, since Opus would be decoded again and again."""
    source, folder = data / "librispeech", Path("librispeech").absolute()
    for part, count in (("train", None), ("dev", 2), ("test", 2)):
        utterances = read_data_dir(source / part)
        speakers = sorted({u.speaker for u in utterances})[:count]
        kept = {u.id: u for u in utterances if u.speaker in speakers}
        for key, utterance in kept.items():
            gslpy.convert_to_wav(utterance.audio, folder / f"{key}.wav")
        write_data_dir(folder / part, [u._replace(audio=f"{folder}/{key}.wav") for key, u in kept.items()])
        lines = (source / part / "phones.ctm").read_text().splitlines(keepends=True)
        (folder / part / "phones.ctm").write_text("".join(line for line in lines if line.split()[0] in kept))
    (folder / "lang").symlink_to(source / "lang")
    return folder


def recipe(options, exp="exp"):
    shell(f"'{ROOT}/run.sh' --exp {exp} {options}")
    return json.loads(Path(exp, "results.json").read_text())


def test_words_on_a_small_part_of_librispeech(kaldi, data):
    """The longest comes first, so that no core is left to finish it alone."""
    small_word_corpus(data, Path("corpus"))
    text = Path("corpus/train/text")  # one transcript is far more than its audio can hold
    text.write_text(re.sub(r"(?m)^(\S+) (.*)", lambda line: f"{line[1]}{f' {line[2]}' * 9}", text.read_text(), count=1))
    options = "--task words --recipe kaldi-data --corpus corpus --epochs 8 --nj 1"
    results = recipe(options)
    pooled = {row["system"]: row for row in results["pooled"]}
    assert list(figures(results)) == [*pooled, "best"] and pooled["hybrid"]["word_error_rate"] < 55
    assert min(pooled[system]["removed"] for system in ("hybrid+1pass", "hybrid+2pass", "fmllr", "fmllr+2pass")) > 4
    assert "word_error_rate" not in pooled["hybrid+tuned"] and pooled["hybrid+tuned"]["removed_on_test"] > 0
    assert (
        results["missing_words"] == {"woman": 1, "mosques": 1} and results["unaligned"] == text.read_text().split()[:1]
    )
    assert "job(s)" not in shell(f"'{ROOT}/run.sh' --exp exp {options} --stage 3").stderr
    assert json.loads(Path("exp/results.json").read_text()) == results


def test_pitch_accents_of_real_speech(data):
    results = recipe(f"--task prosody --corpus '{data}/emu-ae'")
    majority, peaks, network = results["accents"]
    assert network["accents"] == 29 and majority["hits"] == 0 and min(peaks["hits"], network["hits"]) > 8
    assert "can show very little" in Path("exp/RESULTS.md").read_text()


def test_the_paper_and_the_improved_smoothing_on_the_timit_sample(data):
    printed = shell(f"'{ROOT}/run.sh' --exp exp 2>&1", GSLPY_DATA=str(data)).stdout
    assert len(printed.splitlines()) <= 75 and re.findall("(?m)^## (.*)", printed) == ["The paper's Table 1", "Gains"]
    results = json.loads(Path("exp/results.json").read_text())
    full = figures(results)
    assert full["mlp"] >= 57 and full["mad"] >= full["mlp"] + 0.8
    # Whether two dev speakers show a setting to be clearly better turns on rounding, fold by fold.
    assert full["mlp+auto"] >= full["mlp"] + 2.5 and full["mlp+tuned"] >= full["mlp+auto"]
    assert all(figures(results, fraction=n)["mad"] >= figures(results, fraction=n)["mlp"] - 0.3 for n in (10, 30, 50))
    assert figures(recipe(f"--corpus '{data}/timit-sample' --task landmarks --systems landmark"))["landmark"] >= 84


def test_librispeech_with_a_tenth_of_the_labels(librispeech):
    options = f"--recipe kaldi-data --corpus '{librispeech}' --fractions 10"
    test = figures(recipe(f"{options} --systems 'mlp mlp+auto mlp+tuned'"), fraction=10)
    assert test["mlp"] >= 54 and test["mlp+auto"] >= test["mlp"] + 3.5 and test["mlp+tuned"] >= test["mlp"] + 6
    rates = figures(recipe(f"{options} --task recognition --systems 'hybrid hybrid+graph'"), fraction=10)
    assert rates["hybrid+graph"] <= rates["hybrid"] - 1


def test_killed_runs_and_parallel_jobs_give_the_same_results(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # with one, jobs would take turns in one process
    options = "--recipe synthetic --fractions 100 --systems 'mlp mad mlp+auto' --epochs 5"
    started, expected = time.monotonic(), recipe(options, "calm")
    length, kills = time.monotonic() - started, 0
    for delay in np.random.default_rng(0).uniform(0.15, 0.45, 5) * length:
        command = f"exec '{ROOT}/run.sh' --exp killed {options}"
        with subprocess.Popen(["bash", "-c", command], start_new_session=True, stderr=subprocess.DEVNULL) as process:
            try:
                assert process.wait(delay) == 0
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                kills += 1
    assert kills >= 2 and recipe(options, "killed") == expected == recipe(f"{options} --nj 2", "split")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tmp_path):
    """The new environment borrows this one's dependencies, but not its gslpy."""
    shell(f"git clone -q '{ROOT}' clone && python -m venv --without-pip env")
    if source == "wheel":
        shell("python -m pip wheel -q --no-deps -w dist ./clone")
    package = "dist/gslpy-*.whl" if source == "wheel" else f"git+file://{tmp_path}/clone"
    shell(f"python -m pip --python env/bin/python install -q --no-deps {package}")
    shutil.rmtree("clone")
    (next(Path("env").rglob("site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    bare = {"PATH": "/usr/bin:/bin", "PYTHONPATH": ""}
    assert str(tmp_path) in shell("env/bin/python -c 'import gslpy; print(gslpy.__file__)'", **bare).stdout
    shell(
        "env/bin/gslpy init work && cd work && ./run.sh --recipe synthetic --fractions 100 --systems mlp+auto --epochs 20",
        **bare,
    )
    assert figures(json.loads(Path("work/exp/synthetic/results.json").read_text()))["best"] > 90


def test_the_pipelines_page_runs_as_written(kaldi, librispeech):
    blocks = re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", (ROOT / "docs/pipelines.md").read_text())
    shell("gslpy init .")
    printed = ""
    for language, code in blocks:
        Path("block").write_text(code)
        command = "bash -e -o pipefail block" if language == "sh" else f"'{sys.executable}' block"
        printed += kaldi(f"CORPUS='{librispeech}' {command}")
    rates = [float(rate) for rate in re.findall(r"%WER ([\d.]+)", printed)]
    assert len(rates) == 2 and rates[1] < rates[0] < 60
    assert float(re.findall(r"relative_gain (\S+)", printed)[0]) > 8 and Path("exp/lat.gz").stat().st_size > 10_000
    assert re.search(r"\(\d+, 40\)", printed) and list(Path("exp/new/textgrids").glob("*.TextGrid"))


def test_the_page_on_changing_the_recipe_runs_as_written():
    shell("gslpy init .")
    for block in code_blocks("extending.md", "sh"):
        printed = shell(f"set -e\n{block}").stdout
    exp = Path("exp/synthetic")
    test = figures(json.loads((exp / "results.json").read_text()), fraction=30)
    assert list(test) == ["mine", "mine+auto", "mine+tuned", "mlp", "mlp+wide", "best"] and "mine+tuned" in printed
    assert test["mine+tuned"] > test["mine"] > 60 and test["mlp+wide"] > test["mlp"]
    assert gslpy.SmoothingModel.load(exp / "share30_seed0/mlp/wide/model.npz").options.neighbors == 10
    assert np.load(exp / "share30_seed0/narrow/model.npz")["first.bias"].shape == (64,)
    assert "applying mlp+wide" in shell(f"gslpy apply {exp} {exp}/data/test out").stderr
    shell("echo '# edited' >>local/my_net.py")
    redone = re.findall(
        r"gslpy: (\w+) .*job\(s\)", shell("./run.sh --recipe synthetic --fractions 30 --stop-stage 4").stderr
    )
    assert redone == ["program"]


def test_a_terminal_shows_progress():
    main, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    options = "--recipe", "synthetic", "--systems", "mlp", "--epochs", "2", "--stop-stage", "3"
    subprocess.run([ROOT / "run.sh", *options], stderr=terminal, check=True)
    assert re.search(r"train: +\d+%.*/4 ", os.read(main, 2**16).decode(errors="replace"))


def test_the_first_releases_experiments_and_manual_still_work(tmp_path):
    """That release is run from its commit."""
    if shell(f"mkdir old && git -C '{ROOT}' archive 66b9af4 | tar -x -C old", check=False).returncode:
        unavailable("needs the repository's history")
    options = "--recipe synthetic --fractions 100 --systems 'mlp mad mlp+auto' --epochs 20"
    shell(f"old/run.sh {options} --exp exp && gslpy apply exp exp/data/test before", PYTHONPATH=str(tmp_path / "old"))
    stored = json.loads(Path("exp/results.json").read_text())
    shell("gslpy apply exp exp/data/test after")
    assert_tables_close(load("after/posteriors.scp"), load("before/posteriors.scp"), atol=5e-3)
    shell("gslpy apply exp exp/data/dev before")  # that release's outputs count as gslpy's own
    assert {path.stem for path in Path("before/textgrids").glob("*.TextGrid")} == set(load("before/posteriors.scp"))
    assert "run from --stage 0" in shell(f"'{ROOT}/run.sh' {options} --exp exp --stage 7", check=False).stderr
    now, then = figures(recipe(options)), figures(stored)
    assert [now["mlp"], now["mad"]] == pytest.approx([then["mlp"], then["mad"]], abs=0.3)
    assert now["mlp+auto"] > then["mlp+auto"] - 0.3
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", Path("old/docs/python.md").read_text())), {})


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    if os.geteuid() or not shutil.which("slurmctld"):
        unavailable("needs root, and Debian's slurm-wlm and munge")
    folder = tmp_path_factory.mktemp("slurm")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    try:
        subprocess.run([ROOT / ".ci/slurm.sh", "start", folder], check=True)
        yield
    finally:
        subprocess.run([ROOT / ".ci/slurm.sh", "stop", folder], check=True)


def test_slurm_gives_the_same_archives_and_a_killed_job_is_redone_alone(slurm, corpus):
    shutil.copytree(corpus / "dev", "data")
    Path("data/wav.scp").write_text(  # the second speaker's job waits for as long as `hold` exists
        re.sub(
            r"(?m)^(dev1\S+) (.*)$",
            r"\1 while [ -e hold ]; do mkdir -p held; sleep 1; done; cat '\2' |",
            Path("data/wav.scp").read_text(),
        )
    )
    step = f"'{ROOT}/steps/make_features.sh' --nj 2"
    shell(f"{step} data local")
    Path("hold").mkdir()
    with subprocess.Popen(["bash", "-c", f"{step} --cmd slurm data out"], stderr=subprocess.PIPE, text=True) as process:
        deadline = time.monotonic() + 90
        while (
            not (Path("held").exists() and Path("out/log/features.1.scp.done").exists()) and time.monotonic() < deadline
        ):
            time.sleep(0.2)
        shell("scancel --name gslpy-features")
        assert "1 of 2 job(s) failed" in process.communicate(timeout=90)[1] and process.returncode == 1
    Path("hold").rmdir()
    rerun = shell(f"{step} --cmd slurm data out").stderr
    assert "features.2.scp" in rerun and "features.1.scp" not in rerun
    assert_tables_close(load("out/feats.scp"), load("local/feats.scp"), atol=0)
    shell(f"'{ROOT}/steps/smooth.sh' --nj 2 --cmd slurm --input-type logits out out cluster")
    shell(f"'{ROOT}/steps/smooth.sh' --input-type logits out out here")
    assert_tables_close(load("cluster/feats.scp"), load("here/feats.scp"), atol=0)


def test_the_page_on_pretrained_models_runs_as_written_and_is_safe_elsewhere(data):
    printed = shell(f"set -e\n{code_blocks('pretrained.md', 'sh')[0]}", AN4=str(data / "an4")).stdout
    assert float(re.search(r"word_error_rate (\S+)", printed)[1]) <= 8 and "% before" in printed
    # A minute of other speech in one recording, which is heard in windows.
    sentences = sorted((data / "timit-sample").glob("*/s[ix]*.wrd"))[::6]
    write_samples(
        "talk.wav", np.concatenate([Sound(str(path.with_suffix(".wav"))).read() for path in sentences]), 16_000
    )
    said = {"talk": " ".join(line.split()[2] for path in sentences for line in path.read_text().splitlines())}
    plain, adapted = (
        gslpy.score_words(gslpy.transcribe("an4.npz", "talk.wav", strength=strength), said)["word_error_rate"]
        for strength in (0, 1)
    )
    assert adapted <= plain + 0.3 and plain < 17


def test_words_of_a_pretrained_model_on_a_corpus_without_a_lexicon(corpus):
    shutil.copytree(corpus, "corpus")
    network = make_network("network")
    for part in ("train", "dev", "test"):
        write_table(f"corpus/{part}/text", gslpy.transcribe(network, f"corpus/{part}", strength=0))
    options = "--task words --recipe kaldi-data --corpus corpus --pretrained network --fractions '30 100' --systems all --nj 1"
    results = recipe(options)
    assert list(figures(results)) == ["ctc", "ctc+auto", "ctc+adapted", "ctc+seeds", "best"]
    assert figures(results)["ctc"] < 1 and "minutes transcribed</h2>" in Path("exp/report.html").read_text()
    few, more = (row["minutes"] for row in results["adapted"])
    assert few == pytest.approx(0.3 * more, rel=0.3)
    assert "job(s)" not in shell(f"'{ROOT}/run.sh' --exp exp {options} --stage 5").stderr
