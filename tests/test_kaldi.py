"""Against Kaldi's own programs."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, assert_tables_close, load, read_ctm, run_recipe

from gslpy import InputError, write_archive
from gslpy.arrays import runs
from gslpy.io.archive import read_vector

GRAPH = f"'{ROOT}/local/kaldi_phone_graph.sh'"


def test_features_agree(kaldi, run, data):
    Path("d").mkdir()
    sounds = sorted((data / "timit-sample/dr2-faem0").glob("s[ix]*.wav"))
    Path("d/wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in sounds))
    Path("d/utt2spk").write_text("".join(f"{path.stem} s\n" for path in sounds))
    kaldi("compute-mfcc-feats --dither=0 scp:d/wav.scp ark:- | add-deltas --delta-order=1 ark:- ark:theirs")
    run("features", "d", "ours")
    assert_tables_close(load("ours"), load("theirs"), atol=2e-3)
    kaldi("wav-copy scp:d/wav.scp ark,scp:wav.ark,copied.scp && mv copied.scp d/wav.scp")
    run("features", "d", "again")
    assert_tables_close(load("again"), load("ours"), atol=0)


@pytest.mark.parametrize("options", ["", "--compress", *(f"--compress --compression-method={n}" for n in (3, 5))])
def test_what_copy_feats_writes_is_read(kaldi, speech, options):
    write_archive("in.ark", speech.features | {"empty": np.zeros((0, 0)), "last": np.ones((1, 10))})
    kaldi(f"copy-feats {options} ark:in.ark ark,scp:x.ark,x.scp && copy-feats scp:x.scp ark,t:x.txt")
    for name in ("x.ark", "x.scp"):
        assert_tables_close(load(name), load("x.txt"), atol=1e-5)
    assert_tables_close(load("x.txt"), load("in.ark"), atol=0.05)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_what_prob_to_post_writes_is_read(kaldi, speech, run, mode):
    kaldi(f"prob-to-post --min-post=0.001 --random-prune=false ark:post.ark {mode}:x")
    run("smooth", "--method", "none", "x", "out.ark")
    assert_tables_close(load("out.ark"), speech.posteriors, atol=0.005)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_kaldi_reads_every_output(kaldi, speech, run, mode):
    for form in ("probs", "logprobs", "loglikes", "post", "ali", "ids"):
        run("smooth", "--priors", "uniform", "--output-type", form, "post.ark", f"{mode},scp:{form},{form}.scp")
    for form in ("probs", "logprobs", "loglikes"):
        kaldi(f"copy-matrix scp:{form}.scp ark:back")
        assert_tables_close(load("back"), load(form))
    kaldi("copy-post scp:post.scp ark:- | post-to-feats --post-dim=6 ark:- ark:back")
    assert_tables_close(load("back"), load("probs"), atol=1e-3)
    kaldi("copy-int-vector scp:ids.scp ark:back && analyze-counts --binary=true scp:ali.scp counts")
    assert_tables_close(load("back", True), {key: matrix.argmax(axis=1) + 1 for key, matrix in load("probs").items()})
    np.testing.assert_array_equal(
        read_vector("counts") - 0.5, np.bincount(np.concatenate(list(load("ali", True).values())))
    )


def test_alignments_from_kaldi(kaldi, speech, run):
    run("smooth", "--method", "none", "--output-type", "ctm", "--phones", "phones.txt", "post.ark", "any.ctm")
    write_archive("ark,t:said", {key: runs(labels)[0] + 1 for key, labels in speech.labels.items()})
    write_archive("sure.ark", {key: 20.0 * np.eye(6)[labels] for key, labels in speech.labels.items()})
    kaldi(
        f"""{GRAPH} phones.txt any.ctm g
        align-mapped g/tree g/final.mdl g/L.fst ark:sure.ark ark:said 'ark:|gzip >ali.1.gz'
        ali-to-phones --per-frame g/final.mdl 'ark:gunzip -c ali.1.gz|' ark:ids
        ali-to-pdf g/final.mdl 'ark:gunzip -c ali.1.gz|' ark,t:pdfs"""
    )
    expected = run("score", "--json", "post.ark", "labels.ark")
    assert run("score", "--json", "--phones", "phones.txt", "post.ark", "ids") == expected
    assert run("score", "--json", "post.ark", "pdfs") == expected
    with pytest.raises(InputError, match="ali-to-phones --per-frame"):
        run("score", "post.ark", "ali.1.gz")


@pytest.mark.parametrize("shift", [0.01, 0.03])
def test_kaldis_ctm_and_phone_posteriors_are_the_labels_that_it_aligned(kaldi, speech, run, shift):
    run("smooth", "--method", "none", "--output-type", "ctm", "--phones", "phones.txt", "post.ark", "any.ctm")
    write_archive("ark,t:said", {key: runs(labels)[0] + 1 for key, labels in speech.labels.items()})
    write_archive("sure.ark", {key: 20.0 * np.eye(6)[labels] for key, labels in speech.labels.items()})
    kaldi(
        f"""{GRAPH} phones.txt any.ctm g
        align-mapped g/tree g/final.mdl g/L.fst ark:sure.ark ark:said ark:ali
        ali-to-phones --ctm-output --frame-shift={shift} g/final.mdl ark:ali kaldi.ctm
        ali-to-post ark:ali ark:- | post-to-phone-post g/final.mdl ark:- ark:phone.post"""
    )
    named = "--phones", "phones.txt", "--frame-shift", shift
    run("labels", *named, "post.ark", "kaldi.ctm", "read.ark")
    assert_tables_close(load("read.ark", True), speech.labels, atol=0)
    assert json.loads(run("score", "--json", *named, "phone.post", "kaldi.ctm"))["accuracy"] == 100
    with pytest.raises(InputError, match="post-to-phone-post's phone ids"):
        run("score", "phone.post", "labels.ark")
    run("smooth", *named, "--output-type", "ctm", "phone.post", "ours.ctm")
    ours, theirs = (np.loadtxt(name, usecols=(2, 3)) for name in ("ours.ctm", "kaldi.ctm"))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_what_nnet3_compute_writes_gets_the_audios_times(kaldi, speech, run):
    Path("config").write_text(
        "input-node name=input dim=6\ncomponent name=soft type=LogSoftmaxComponent dim=6\n"
        "component-node name=soft component=soft input=input\noutput-node name=output input=soft\n"
    )
    write_archive("logits.ark", {key: np.log(rows) for key, rows in speech.posteriors.items()})
    kaldi(
        """nnet3-init config net
        nnet3-compute net ark:logits.ark ark:every
        nnet3-compute --frame-subsampling-factor=3 net ark:logits.ark ark:third"""
    )
    run("smooth", "--method", "none", "every", "out.ark")
    assert_tables_close(load("out.ark"), speech.posteriors, atol=1e-5)
    chain = "smooth", "--features", "feats.scp", "--frame-subsampling-factor", 3, "--output-type", "ctm"
    with pytest.raises(InputError, match="nnet3-compute wrote every frame"):
        run(*chain, "every", "out.ctm")
    run(*chain, "third", "out.ctm")
    for key, timed in read_ctm("out.ctm").items():
        assert timed[-1].end == pytest.approx(len(speech.labels[key]) / 100, abs=0.03)


def test_kaldi_reads_our_data_directories_whatever_the_audio(kaldi, run):
    left, right = np.random.default_rng(0).integers(-3000, 3000, (2, 16_000)).astype(np.int16)
    Path("in").mkdir()
    soundfile.write("in/a sphere.WAV", left, 16_000, format="NIST")
    soundfile.write("in/call.flac", np.column_stack([left, right]), 16_000)
    soundfile.write("in/plain.wav", right, 16_000)
    Path("in/wav.scp").write_text("sphere a sphere.WAV\ncall call.flac\nplain plain.wav\n")
    Path("in/segments").write_text("a sphere 0 -1\nb call 0.25 0.75\nc call 0.5 1\nd plain 0 1\n")
    Path("in/utt2channel").write_text("b 0\nc 1\n")
    Path("in/utt2spk").write_text("a a\nb b\nc c\nd d\n")
    run("step", "make-features", "in", "data")
    kaldi(
        """extract-segments scp:data/wav.scp data/segments ark:- | compute-mfcc-feats --dither=0 ark:- ark:- |
        add-deltas --delta-order=1 ark:- ark:theirs
        compute-cmvn-stats --spk2utt=ark:data/spk2utt scp:data/feats.scp ark:/dev/null"""
    )
    assert_tables_close(load("theirs"), load("data/feats.scp"), atol=2e-3)
    run("features", "data", "again.ark")
    assert_tables_close(load("again.ark"), load("data/feats.scp"), atol=0)


def test_error_counts_match_compute_wer(kaldi, run):
    rng = np.random.default_rng(0)
    reference = {f"u{n}": np.cumsum(rng.integers(1, 5, rng.integers(1, 30))) % 5 for n in range(200)}
    write_archive("ark,t:ref", reference)
    write_archive("ark,t:hyp", {key: rng.integers(5, size=rng.integers(30)) for key in reference})
    theirs = re.search(r"/ (\d+), (\d+) ins, (\d+) del, (\d+) sub", kaldi("compute-wer --text ark:ref ark:hyp"))
    ours = json.loads(run("score-phones", "--json", "hyp", "ref"))
    assert [ours[name] for name in ("phones", "insertions", "deletions", "substitutions")] == list(
        map(int, theirs.groups())
    )


@pytest.mark.slow
def test_kaldi_decodes_our_log_likelihoods_of_real_speech(kaldi, run, data):
    run_recipe(
        "--layout",
        "timit-sample",
        "--corpus",
        data / "timit-sample",
        "--fractions",
        100,
        "--systems",
        "mlp",
        "--epochs",
        20,
    )
    test, names = "exp/data/fold0/test", ["--phones", "exp/manifests/phones.txt"]
    kaldi(
        f"""{GRAPH} {names[1]} exp/data/fold0/train/phones.ctm g
        gslpy tune {" ".join(names)} exp/fold0/share100_seed0/mlp/dev.scp exp/data/fold0/dev/ali.ark model
        gslpy smooth --model model --graph-weight 1 --output-type loglikes --features {test}/feats.scp \
            --utt2spk {test}/utt2spk exp/fold0/share100_seed0/mlp/test.scp ark:- |
          latgen-faster-mapped --acoustic-scale=0.6 --determinize-lattice=false g/final.mdl g/HCLG.fst ark:- ark:/dev/null ark:ids"""
    )
    write_archive("decoded", {key: ids - 1 for key, ids in load("ids", True).items()})
    assert json.loads(run("score-phones", "--json", *names, "decoded", f"{test}/phones.ctm"))["phone_error_rate"] < 55
