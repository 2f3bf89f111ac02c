import fcntl
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, accuracy, assert_tables_close, figures, load, run_recipe, run_sh, shell

from gslpy import InputError
from gslpy.report.page import Section, as_html, as_markdown


@pytest.fixture
def small(corpus):
    return ["--corpus", corpus, "--fractions", "100", "--epochs", "12"]


def refusal(*options):
    result = run_sh("--recipe", "kaldi-data", "--exp", "exp", *options, check=False)
    assert result.returncode and "Traceback" not in result.stderr
    return result.stderr


def test_run_sh_falls_back_to_synthetic_only_when_nothing_was_asked_for(tmp_path):
    Path("bin").mkdir()
    Path("bin/gslpy").write_text(f'#!/bin/sh\n[ "$1" = fetch-sample ] && exit 1\nexec {shutil.which("gslpy")} "$@"\n')
    Path("bin/gslpy").chmod(0o755)
    path = f"{tmp_path}/bin:{os.environ['PATH']}"
    for options in (
        "--recipe timit",
        "--corpus nowhere",
        "--recipe=kaldi-data",
        "--recipe x",
        "--bogus 1",
        "--stage 9",
    ):
        result = shell(f"'{ROOT}/run.sh' {options}", check=False, PATH=path)
        assert result.returncode and "Traceback" not in result.stderr and not list(Path().rglob("*.json"))
    result = shell(f"'{ROOT}/run.sh' --fractions=30 --systems 'mlp lp mad' --epochs 20", PATH=path)
    results = json.loads(Path("exp/synthetic/results.json").read_text())
    assert results["synthetic"] and [row["system"] for row in results["rows"]] == ["mlp", "lp", "mad", "best"]
    assert "Paper's MAD (full TIMIT)" in result.stdout and "63.38" in result.stdout
    for text in (result.stdout, *(Path("exp/synthetic", name).read_text() for name in ("RESULTS.md", "report.html"))):
        assert "SYNTHETIC" in text


def test_the_frames_task_and_applying_it(run, corpus, small):
    results = run_recipe(*small, "--fractions", "30 100", "--seeds", 2)
    test, dev = figures(results), figures(results, "dev")
    assert len(results["rows"]) == 2 * 6 and dev["best"] == max(dev.values()) and test["mlp+tuned"] > test["mlp"] > 80
    labels = {key: ids - 1 for key, ids in load("exp/data/test/ali.ark", True).items()}
    by_seed = [accuracy(load(f"exp/share100_seed{seed}/mlp/mad/test.scp"), labels) for seed in (0, 1)]
    assert test["mad"] == pytest.approx(np.mean(by_seed)) and by_seed[0] != by_seed[1]
    shares = [set(Path(f"exp/share{n}_seed0/utt2spk").read_text().splitlines()) for n in (30, 100)]
    assert len(shares[0]) == 9 and shares[0] < shares[1]
    page = Path("exp/report.html").read_text()
    assert page.count("data:image/png") == 5 and "each part adds" in page and not re.search(r"https?:|<script", page)
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["Findings", "Key"] and "Added to this recipe" not in page
    assert f"of mad is {test['mad']:.2f}%, against {test['mlp']:.2f}% for mlp" in page
    assert "<td>&lt; 0.001</td>" in page and "<td>0.000</td>" not in page
    Path("new/test0").mkdir(parents=True)
    for sound in corpus.glob("audio/test0-*"):
        shutil.copy(sound, "new/test0")
    shutil.move("exp", "moved")
    run("apply", "moved", "new", "out")
    applied = {key.removeprefix("test0-"): matrix for key, matrix in load("out/posteriors.scp").items()}
    assert accuracy(applied, labels) > 90 and len(list(Path("out/textgrids").glob("*.TextGrid"))) == 5


@pytest.mark.slow
def test_a_rerun_redoes_exactly_what_changed(corpus):
    mine, made = shutil.copytree(corpus, "mine"), lambda: {p: p.stat().st_mtime_ns for p in Path("exp").rglob("*.ark")}
    options = ["--corpus", mine, "--fractions", "100", "--systems", "mlp mad", "--epochs", 5]
    first, before = run_recipe(*options), made()
    assert run_recipe(*options) == first == run_recipe(*options, exp="other") and made() == before
    Path("exp/share100_seed0/mlp/mad/test.ark").write_bytes(b"")
    assert run_recipe(*options) == first
    assert [str(path) for path, time in made().items() if time != before[path]] == [
        "exp/share100_seed0/mlp/mad/test.ark"
    ]
    assert "other options or inputs; run from --stage 3" in refusal(*options, "--epochs", 6, "--stage", 7)
    assert "is missing: run from an earlier --stage" in refusal(*options, "--fractions", 50, "--stage", 5)
    assert figures(run_recipe(*options, "--systems", "lp", "--stage", 5))["lp"] > 50
    assert figures(run_recipe(*options, "--epochs", 6, "--stage", 3)) != figures(first)
    ctm = Path("mine/test/phones.ctm")
    ctm.write_text(ctm.read_text().replace(" aa\n", " iy\n"))
    assert "run from --stage 0" in refusal(*options, "--epochs", 6, "--stage", 6)
    changed = run_recipe(*options)
    assert figures(changed)["mlp"] < figures(first)["mlp"] and figures(changed, "dev") == figures(first, "dev")


@pytest.mark.slow
def test_a_moved_experiment_is_mended_without_training_again(corpus):
    options = ["--corpus", corpus, "--fractions", "100", "--systems", "mlp mad", "--epochs", 5]
    first = run_recipe(*options, exp="old")
    shutil.move("old", "exp")
    models = {path: path.stat().st_mtime_ns for path in Path("exp").glob("share*/**/model.npz")}
    assert run_recipe(*options) == first and len(load("exp/share100_seed0/mlp/mad/test.scp")) == 15
    assert len(models) == 2 and models == {path: path.stat().st_mtime_ns for path in models}


@pytest.mark.slow
def test_self_training_uses_no_label_outside_its_share(corpus):
    mine = shutil.copytree(corpus, "mine")
    options = ["--corpus", mine, "--fractions", 30, "--systems", "self-trained mad", "--epochs", 3]
    first, ctm = run_recipe(*options), Path("mine/train/phones.ctm")
    share = Path("exp/share30_seed0/utt2spk").read_text().split()
    lines = (
        line if line.split()[0] in share else line.rpartition(" ")[0] + " aa" for line in ctm.read_text().splitlines()
    )
    ctm.write_text("\n".join(lines))
    assert run_recipe(*options)["rows"] == first["rows"]
    assert len(load("exp/share30_seed0/augmented/tuned/train.scp")) == 30


def test_the_recognition_and_landmark_tasks(small):
    results = run_recipe(*small, "--task", "recognition", "--mixtures", 2, "--telephone")
    assert list(figures(results)) == [
        "gmm-ml",
        "gmm-map",
        "gmm-maxent",
        "landmark-hmm",
        "manner-hmm",
        "hybrid",
        "hybrid+graph",
        "best",
    ]
    assert max(figures(results).values()) < 45 and figures(results, "dev")["best"] == min(
        figures(results, "dev").values()
    )
    results = run_recipe(*small, "--task", "landmarks", "--telephone")
    each = [row["test"] for row in results["detectors"][:10]]
    assert figures(results)["landmark"] == pytest.approx(np.mean(each)) and np.mean(each) > 75


def test_a_corpus_without_times_is_aligned_first(corpus):
    mine = Path(shutil.copytree(corpus, "mine"))
    for ctm in mine.glob("*/phones.ctm"):
        shell(
            f"awk '{{said[$1] = said[$1] \" \" $5}} END {{for (key in said) print key said[key]}}' {ctm} >{ctm.with_suffix('.text')}"
        )
        ctm.unlink()
    results = run_recipe("--corpus", mine, "--task", "recognition", "--systems", "gmm-ml", "--mixtures", 1)
    assert figures(results)["gmm-ml"] < 15


def test_the_tracking_task_needs_no_labels(corpus):
    mine = shutil.copytree(corpus, "mine", ignore=shutil.ignore_patterns("*.ctm"))
    results = run_recipe("--corpus", mine, "--task", "tracking", "--epochs", 2)
    targets, design, truth = load("exp/features/high-band.scp"), {}, {}
    for part in ("train", "test"):
        features = load(f"exp/data/telephone/{part}/feats.scp")
        design[part] = np.pad(np.concatenate(list(features.values())), ((0, 0), (0, 1)), constant_values=1)
        truth[part] = np.concatenate([targets[key] for key in features])
    errors = design["test"] @ np.linalg.lstsq(design["train"], truth["train"])[0] - truth["test"]
    assert len(figures(results)) == 6 and figures(results)["linear"] == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-3)
    assert (
        len(results["channels"]["linear"]["channel_correlation"])
        == load("exp/features/high-band.scp")["dev0-0"].shape[1]
    )
    results = run_recipe(
        "--corpus",
        mine,
        "--task",
        "tracking",
        "--systems",
        "linear",
        "--targets",
        "scp:exp/features/telephone.scp",
    )
    assert len(results["channels"]["linear"]["channel_rmse"]) == 26


@pytest.mark.slow
def test_the_prosody_task_on_generated_contours():
    results = run_recipe("--task", "prosody", "--epochs", 25)
    assert results["synthetic"] and figures(results)["rnn"] > figures(results)["majority"] + 3
    assert results["accents"][0]["accents"] == 32


def test_unknown_systems_and_fractions_are_refused_before_any_work(small):
    for option, message in (("--systems", "lq not known.*mlp"), ("--fractions", "percentages"), ("--task", "prosody")):
        assert re.search(message, refusal(*small, option, "lq"))
    assert "a name that --for fills in" in refusal(*small, "--exp", "exp/{part}")
    assert not Path("exp").exists()


def test_two_runs_cannot_share_a_folder(small):
    Path("exp").mkdir()
    with open("exp/.gslpy.lock", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is using this folder" in refusal(*small)


def test_a_tasks_script_runs_by_itself_and_hands_over_to_another():
    options = "--recipe", "synthetic", "--exp", "a b's $(x) é", "--stop-stage", 0
    assert "run_tracking.sh: stage 0" in run_sh(*options, script=ROOT / "local/run_tracking.sh").stderr
    Path("conf").write_text("task=frames\n")
    handed = run_sh(*options, "--config", "conf", script=ROOT / "local/run_tracking.sh").stderr
    assert "run.sh: stage 0" in handed and "a b's $(x) é/manifests: up to date" in handed
    assert "--pretrained" in run_sh("--help").stdout


def test_names_from_a_corpus_stay_text():
    sections = [Section("<b>", "[x](y)", [["a|b", "<script>"], ["*", "c"]])]
    assert "<script>" not in as_html("<i>", sections) and "&lt;i&gt;" in as_html("<i>", sections)
    assert r"| a\|b | \<script\> |" in as_markdown("t", sections) and r"[x\](y)" in as_markdown("t", sections)


def test_init_never_overwrites(run):
    run("init", "copy")
    assert os.access("copy/steps/smooth.sh", os.X_OK) and Path("copy/local/librispeech/dev.spk").exists()
    Path("copy/cmd.sh").write_text("mine")
    with pytest.raises(InputError, match="copy/cmd.sh"):
        run("init", "copy")


def test_steps_work_when_linked_into_an_egs_directory(corpus):
    Path("local").mkdir()
    for script in (ROOT / "steps").glob("*.sh"):
        Path("local", f"gsl_{script.name}").symlink_to(script)
    Path("path.sh").write_text("export LC_ALL=C\n")
    Path("smooth.conf").write_text("--output-type=loglikes\nmodel=exp/tuned/model.npz\n")
    shell(
        f"""set -e; gslpy prepare --corpus '{corpus}' lang; phones='--phones lang/phones.txt'
        for part in train dev; do local/gsl_make_features.sh --nj 2 --cmd run.pl '{corpus}'/$part data/$part; done
        local/gsl_train.sh $phones --epochs 9 data/train data/dev exp/mlp
        local/gsl_forward.sh data/dev exp/mlp/model.npz data/dev_post
        local/gsl_tune.sh $phones data/dev data/dev_post data/dev/phones.ctm exp/tuned
        local/gsl_smooth.sh --nj 2 --config smooth.conf data/dev data/dev_post data/dev_smooth
        local/gsl_decode.sh --model exp/tuned/model.npz data/dev data/dev_post exp/decode
        gslpy smooth --config smooth.conf --features data/dev/feats.scp --utt2spk data/dev/utt2spk data/dev_post/feats.scp whole.ark
        gslpy validate data/dev_smooth"""
    )
    assert_tables_close(load("data/dev_smooth/feats.scp"), load("whole.ark"), atol=0)
    assert Path("data/dev_smooth/log/smooth.2.scp.log").exists() and len(load("exp/decode/phones.scp", True)) == 10


def test_the_recipe_never_writes_over_somebody_elses_folder(corpus):
    shutil.copytree(corpus, "data")
    before = Path("data/train/wav.scp").stat().st_mtime_ns
    for exp, message in ((".", "not made by this recipe"), ("data", "would write into the corpus")):
        assert message in refusal("--corpus", "data", "--exp", exp)
    assert Path("data/train/wav.scp").stat().st_mtime_ns == before and not Path("data/log").exists()


@pytest.mark.slow
def test_tracking_takes_the_corpus_own_articulograph_files(corpus):
    for sound in Path(shutil.copytree(corpus, "mine")).glob("audio/*.wav"):
        samples = soundfile.read(sound)[0]
        loudness = np.log(np.convolve(samples**2, np.ones(400), "same")[::32])
        np.savetxt(sound.with_suffix(".ema"), [(n / 500, n % 300 > 5, level, 1) for n, level in enumerate(loudness)])
    channels = run_recipe("--corpus", "mine", "--task", "tracking", "--systems", "linear")["channels"]["linear"]
    assert channels["channel_correlation"][0] > 0.9 and channels["channel_rmse"][1] < 1e-3
