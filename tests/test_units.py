"""What the columns are: where that comes from, and what it decides."""

from pathlib import Path

import numpy as np
import pytest
from helpers import accuracy, assert_tables_close, load, make_speech
from scipy.special import softmax

import gslpy
from gslpy import InputError, SmoothingModel, smooth_posteriors, tune_smoothing, write_archive
from gslpy.acoustic.feature_kind import feature_kind
from gslpy.acoustic.mfcc import deltas, log_mel
from gslpy.io.audio import Sound


def noisy(labels, columns, sureness=2.2, noise=1.3):
    rng = np.random.default_rng(0)
    logits = {
        key: sureness * np.eye(columns)[y] + noise * rng.standard_normal((len(y), columns)) for key, y in labels.items()
    }
    return {key: softmax(values, axis=1).astype(np.float32) for key, values in logits.items()}


def ctc_labels(blank, columns=12):
    rng = np.random.default_rng(0)
    tokens = np.delete(np.arange(columns), blank)
    return {
        f"u{n}": np.concatenate([[t] + [blank] * rng.integers(4) for t in rng.choice(tokens, 60)]) for n in range(6)
    }


def changes(posteriors, *given, **options):
    smoothed = smooth_posteriors(posteriors, *given, **options)
    return any(not np.allclose(smoothed[key], posteriors[key], atol=1e-6) for key in posteriors)


def test_the_kind_is_decided_once_and_logged(speech, caplog):
    rare = {key: (labels == 0).astype(int) for key, labels in speech.labels.items()}
    for posteriors, expected in (
        (speech.posteriors, "phones, 6 columns, every 10 ms (decided"),
        ({key: matrix[::3] for key, matrix in speech.posteriors.items()}, "classes"),
        (noisy(ctc_labels(0), 12, 6), "ctc, 12 columns, the blank in column 0"),
        (noisy(ctc_labels(499, 500), 500, 12), "ctc, 500 columns, the blank in column 499"),
        (noisy(rare, 2), "classes"),
        (noisy(speech.labels, 600, 9), "states"),
    ):
        caplog.clear()
        assert changes(posteriors) == expected.startswith("phones")
        assert caplog.text.count("units: ") == 1 and f"units: {expected}" in caplog.text


@pytest.mark.parametrize("kind", ["states", "ctc", "classes"])
def test_only_phones_get_the_hmm_untuned_and_only_classes_too_when_tuned(speech, kind):
    assert not changes(speech.posteriors, units=kind)
    model = tune_smoothing(speech.posteriors, speech.labels, units=kind, out="model")
    assert changes(speech.posteriors, model="model") == (kind == "classes")
    assert SmoothingModel.load("model").units.kind == model.units.kind == kind
    tuned_on_phones = tune_smoothing(speech.posteriors, speech.labels, hmm_scale=1)
    assert changes(speech.posteriors, model=tuned_on_phones, units=kind) == (kind == "classes")


def test_hundreds_of_phones_get_their_hmm_when_that_is_known(speech):
    labels = {key: 50 * values for key, values in speech.labels.items()}
    wide = noisy(labels, 300, 4.5)
    Path("wide.txt").write_text("".join(f"p{n} {n + 1}\n" for n in range(300)))
    assert not changes(wide)
    for options in ({"units": "phones"}, {"phones": "wide.txt"}):
        assert accuracy(smooth_posteriors(wide, **options), labels) > accuracy(wide, labels) + 10
    model = tune_smoothing(wide, labels, units="phones", objective="per", acoustic_scale=0.5, prior_power=0.5)
    assert gslpy.score_phones(gslpy.decode_phones(wide, model=model), labels)["phone_error_rate"] < 15
    with pytest.raises(InputError, match="limit of 1,024"):
        smooth_posteriors({"u": np.eye(1025)[:5]}, units="phones")
    with pytest.raises(InputError, match="decodes phones, but these units are states"):
        tune_smoothing(speech.posteriors, speech.labels, units="states", objective="per")


def test_no_job_decides_for_itself():
    speech = make_speech(speakers=4)
    mixed = {key: matrix[:: 3 if key.startswith("s0") else 1] for key, matrix in speech.posteriors.items()}
    alone = {key: matrix for key, matrix in mixed.items() if key.startswith("s0")}
    whole = smooth_posteriors(mixed, None, speech.utt2spk)
    assert not changes(alone) and not np.allclose(whole["s0-u0"], mixed["s0-u0"], atol=0.01)
    jobs = [smooth_posteriors(mixed, None, speech.utt2spk, shard=f"{job}/4") for job in (1, 2, 3, 4)]
    assert_tables_close({key: matrix for job in jobs for key, matrix in job.items()}, whole, atol=0)


def ends(*given, **options):
    """When the first utterance ends, in a CTM."""
    return smooth_posteriors(*given, output_type="ctm", **options)["s0-u0"][-1].end


def test_the_frame_shift_times_the_output_and_the_labels(speech, run):
    halved = {key: matrix[::2] for key, matrix in speech.posteriors.items()}
    assert ends(halved, speech.features, frame_shift=0.02) == pytest.approx(0.02 * len(halved["s0-u0"]))
    certain = {key: np.eye(6)[labels] for key, labels in speech.labels.items()}
    smooth_posteriors(certain, method="none", phones="phones.txt", output_type="ctm", out="true.ctm")
    scored = gslpy.score_posteriors(halved, "true.ctm", phones="phones.txt", frame_shift=0.02)
    assert scored["accuracy"] == pytest.approx(accuracy(halved, {key: y[::2] for key, y in speech.labels.items()}))
    with pytest.raises(InputError, match="--frame-shift is 20"):
        run("smooth", "--frame-shift", 20, "post.ark", "out.ark")
    model = tune_smoothing(halved, speech.labels, frame_shift=0.02)
    assert ends(halved, model=model) == ends(halved, frame_shift=0.02)
    with pytest.raises(InputError, match="frame shift of 0.02 s, but these posteriors have 0.01"):
        smooth_posteriors(halved, model=model, frame_shift=0.01)


def test_data_directories_state_the_frame_shift_and_the_kind(speech, run, caplog):
    third = {key: matrix[::3] for key, matrix in speech.posteriors.items()}
    write_archive("data/feats.scp", speech.features)
    write_archive("post/feats.scp", third)
    Path("data/utt2spk").write_text(Path("utt2spk").read_text())
    for folder in ("data", "post"):  # as Kaldi's copy_data_dir.sh leaves them
        Path(folder, "frame_shift").write_text("0.02\r\n")
    Path("post/units").write_text("states\n")
    run("step", "smooth", "--frame-subsampling-factor", 3, "data", "post", "out")
    assert [Path("out", name).read_text() for name in ("frame_shift", "units")] == ["0.06\n", "states\n"]
    expected = pytest.approx(0.06 * len(third["s0-u0"]))
    assert ends("scp:out/feats.scp") == expected == ends("out/feats.scp", "data/feats.scp", frame_subsampling_factor=3)
    assert "units: states, 6 columns, every 60 ms\n" in caplog.text
    for name, text in (("units", "pdfs"), ("frame_shift", "10")):
        Path("post", name).write_text(text)
        with pytest.raises(InputError, match=f"post/{name}:1: expected"):
            smooth_posteriors("post/feats.scp")


def test_a_model_refuses_its_phones_in_another_order(speech):
    ids = {key: labels + 1 for key, labels in speech.labels.items()}
    model = tune_smoothing(speech.posteriors, ids, phones="phones.txt")
    Path("other.txt").write_text("".join(f"{phone} {n + 1}\n" for n, phone in enumerate(reversed(speech.phones))))
    with pytest.raises(InputError, match="other.txt: the phones are in another order"):
        smooth_posteriors(speech.posteriors, model=model, phones="other.txt")


def test_mfccs_are_known_by_their_values_and_not_their_width(corpus, run):
    mfcc = gslpy.compute_features(corpus / "dev")
    filters = {key: log_mel(Sound(str(corpus / f"audio/{key}.wav")).read())[0] for key in mfcc}
    with_slopes = {key: np.hstack([mel[:, :13], deltas(mel[:, :13])]) for key, mel in filters.items()}
    shuffled = {key: values[:, ::-1] for key, values in mfcc.items()}
    assert [feature_kind(table) for table in (mfcc, with_slopes, shuffled)] == ["mfcc", "other", "other"]
    gslpy.prepare_corpus("manifests", corpus=str(corpus))
    options = {"phones": "manifests/phones.txt", "mixtures": 1, "iterations": 1}
    labels = corpus / "dev/phones.ctm"
    for table, kind, columns in ((mfcc, None, 39), (shuffled, None, 52), (mfcc, "other", 52)):
        gslpy.train_gmm(table, labels, dev=(table, labels), feature_kind=kind, out="model", **options)
        assert np.load("model")["means"].shape[2] == columns
        write_archive("in.ark", table)
        run("decode-gmm", "model", "in.ark", "out.ark")
        assert gslpy.score_phones(load("out.ark", True), labels, phones=options["phones"])["phone_error_rate"] < 20
