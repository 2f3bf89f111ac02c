"""The default smoothing on posteriors of other shapes than a phone MLP's, and the numbers that it hands a decoder."""

from pathlib import Path

import numpy as np
import pytest
from helpers import accuracy, assert_tables_close, load, make_speech
from scipy.special import softmax

import gslpy
from gslpy import InputError, smooth_posteriors, write_archive
from gslpy.arrays import runs
from gslpy.smoothing.calibrate import unsharpened


def raised(posteriors, power):
    return {key: softmax(power * np.log(rows), axis=1) for key, rows in posteriors.items()}


def test_flat_posteriors_gain_as_others_do(speech):
    flat = raised(speech.posteriors, 1 / 16)
    usual, found, as_given = (
        accuracy(smooth_posteriors(given, **options), speech.labels)
        for given, options in ((speech.posteriors, {}), (flat, {}), (flat, {"sharpness": 1}))
    )
    assert found > usual - 6 and found > as_given + 10
    assert smooth_posteriors(flat)["s0-u0"].max() < 0.3  # and stay as flat as they came


def test_a_decoder_gets_a_somewhat_flat_first_pass_unsharpened(speech):
    given = raised(speech.posteriors, 0.4), speech.features, speech.utt2spk
    found, expected = (
        smooth_posteriors(*given, output_type="loglikes", priors="uniform", sharpness=power) for power in (None, 1)
    )
    assert_tables_close(found, expected, atol=0)
    assert abs(smooth_posteriors(*given)["s0-u0"] - smooth_posteriors(*given, sharpness=1)["s0-u0"]).max() > 0.01


def test_flat_posteriors_keep_their_unlikely_columns_unlikely():
    """Else a class that is scored as the sum of many columns, like TIMIT's silence, would win everywhere."""
    sharp, smoothed = np.array([[1, 1e-8, 1e-8]]), np.array([[0.39, 0.6, 0.01]])
    found = unsharpened(sharp, smoothed, 8)[0]
    assert found[1] / found[0] == pytest.approx((0.6 / 0.39) ** (1 / 8)) and found[2] < 0.2 * found[1]


@pytest.mark.parametrize("power", [1, 1 / 8])
def test_a_steady_first_pass_at_20_ms_is_not_taken_for_one_at_10(caplog, power):
    from scipy.ndimage import gaussian_filter1d

    rng = np.random.default_rng(0)
    labels = np.repeat(rng.integers(30, size=3000), rng.geometric(1 / 7, 3000) + 2)
    logits = gaussian_filter1d(6 * np.eye(30)[labels] + 3 * rng.standard_normal((len(labels), 30)), 2, axis=0)
    for step, kind in ((1, "phones"), (2, "classes")):
        caplog.clear()
        smooth_posteriors({"u": softmax(power * logits[::step], axis=1)}, method="none")
        assert f"units: {kind}" in caplog.text


@pytest.mark.parametrize("speakers", [False, True])
def test_ctc_spikes_are_kept(speakers):
    rng = np.random.default_rng(0)
    logits = {}
    for number, length in enumerate(rng.integers(8, 200, 30)):
        tokens = np.where(rng.random(length) < rng.uniform(0.2, 0.8), rng.integers(1, 30, length), 0)
        logits[f"u{number}"] = 5 * np.eye(30)[tokens] + rng.standard_normal((length, 30))
    features = {key: rng.standard_normal((len(rows), 8)) for key, rows in logits.items()}
    found = smooth_posteriors(logits, features, dict.fromkeys(logits, "s") if speakers else None, input_type="logits")
    assert all((found[key].argmax(axis=1) == logits[key].argmax(axis=1)).all() for key in logits)


def test_a_rare_short_event_survives():
    rng = np.random.default_rng(0)
    happens = np.repeat(rng.random(3000) < 0.02, 2)
    posteriors = softmax(np.eye(2)[happens.astype(int)] * [4, 1.5] + 0.5 * rng.standard_normal((6000, 2)), axis=1)
    features = rng.standard_normal((6000, 10)) + 0.5 * happens[:, None]
    found = smooth_posteriors({"u": posteriors}, {"u": features})["u"].argmax(axis=1)
    assert found[happens].sum() >= posteriors.argmax(axis=1)[happens].sum() > 100


def test_an_appended_vector_for_each_utterance_changes_nothing(speech):
    rng = np.random.default_rng(0)
    wide = {k: np.hstack([m, np.tile(rng.standard_normal(100), (len(m), 1))]) for k, m in speech.features.items()}
    found, expected = (smooth_posteriors(speech.posteriors, f, speech.utt2spk) for f in (wide, speech.features))
    assert_tables_close(found, expected, atol=1e-4)


def test_one_column_is_refused_with_what_to_write():
    for options in ({}, {"input_type": "logits"}):
        with pytest.raises(InputError, match="write 1 - p and p"):
            smooth_posteriors({"u": np.array([[0.2], [0.9]])}, **options)


def test_seeding_one_speaker_leaves_the_others_as_they_were(speech):
    seeds = {key: labels for key, labels in speech.labels.items() if key in ("s0-u0", "s0-u1")}
    for options in ({}, {"output_type": "loglikes", "priors": "uniform"}):
        plain, seeded = (
            smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk, seed_labels=given, **options)
            for given in (None, seeds)
        )
        np.testing.assert_array_equal(seeded["s1-u0"], plain["s1-u0"])
        assert np.ptp(seeded["s0-u2"], axis=1).mean() == pytest.approx(np.ptp(plain["s0-u2"], axis=1).mean(), rel=0.2)


@pytest.fixture
def states(speech):
    """Three pdfs for each phone, which take 20, 30 and 50% of it."""
    Path("map").write_text("".join(f"{pdf} {speech.phones[pdf // 3]}\n" for pdf in range(18)))
    posteriors = {key: np.kron(rows, [0.2, 0.3, 0.5]) for key, rows in speech.posteriors.items()}
    return posteriors, {key: labels + 1 for key, labels in speech.labels.items()}


def test_a_phones_count_is_shared_among_its_pdfs(speech, states):
    model = gslpy.tune_smoothing(*states, phones="phones.txt", pdf_map="map")
    frames = np.bincount(np.concatenate(list(speech.labels.values())))
    np.testing.assert_allclose(model.counts.priors(), np.kron(frames / frames.sum(), [0.2, 0.3, 0.5]), rtol=0.03)


def test_a_seed_keeps_all_the_pdfs_of_its_phone(speech, states):
    posteriors, ids = states
    found = smooth_posteriors(posteriors, seed_labels={"s0-u0": ids["s0-u0"]}, phones="phones.txt", pdf_map="map")
    np.testing.assert_allclose(found["s0-u0"], np.kron(np.eye(6)[speech.labels["s0-u0"]], [0.2, 0.3, 0.5]), atol=1e-4)


def test_a_model_refuses_phones_in_another_order(speech):
    ids = {key: labels + 1 for key, labels in speech.labels.items()}
    model = gslpy.tune_smoothing(speech.posteriors, ids, phones="phones.txt")
    Path("other.txt").write_text("".join(f"{name} {n}\n" for n, name in enumerate(["<eps>", *speech.phones[::-1]])))
    with pytest.raises(InputError, match="model"):
        smooth_posteriors(speech.posteriors, model=model, phones="other.txt")


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("smooth --output-type loglikes --priors uniform --time-weight 1 post.ark o", "time-weight"),
        ("smooth --output-type loglikes --priors uniform --temperature 2 post.ark o", "temperature"),
        ("smooth --neighbors 7 post.ark o", "neighbors"),
        ("smooth --hmm-scale 0 --prior-weight 1 post.ark o", "prior-weight"),
        ("smooth --first-index 1 post.ark o", "first-index"),
        ("tune --train-labels labels.ark --train-posteriors post.ark post.ark labels.ark o", "train-posteriors"),
        ("train --first-pass gmm --epochs 3 feats.ark labels.ark o", "epochs"),
        ("train --layers 9 feats.ark labels.ark o", "layers"),
        ("features --layer 3 . o", "layer"),
    ],
)
def test_an_option_that_cannot_act_is_an_error(speech, run, command, option):
    with pytest.raises(InputError, match=f"--{option} would do nothing here"):
        run(*command.split())


def test_the_log_says_when_missing_features_leave_nothing_to_do(speech, caplog):
    smooth_posteriors(speech.posteriors, output_type="loglikes", priors="uniform")
    assert "no graph without --features; so nothing was changed" in caplog.text


def test_a_permissive_script_file_passes_over_a_lost_entry(speech, run, caplog):
    Path("some.scp").write_text(Path("post.scp").read_text() + "s9-u0 gone.ark:5\n")
    with pytest.raises(InputError, match="s9-u0.*gone.ark"):
        run("smooth", "scp:some.scp", "out.ark")
    run("smooth", "scp,p:some.scp", "out.ark")
    assert list(load("out.ark")) == list(speech.posteriors) and "1 fault(s) passed over" in caplog.text


def test_posteriors_at_the_features_rate_are_not_given_tripled_times(speech):
    options = {"frame_subsampling_factor": 3, "output_type": "ctm", "phones": "phones.txt"}
    with pytest.raises(InputError, match="nnet3-compute wrote every frame"):
        smooth_posteriors(speech.posteriors, speech.features, **options)
    third = {key: rows[::3] for key, rows in speech.posteriors.items()}
    end = smooth_posteriors(third, speech.features, **options)["s0-u0"][-1].end
    assert end == pytest.approx(len(speech.labels["s0-u0"]) / 100, abs=0.03)


def test_one_speakers_labels_promise_no_more_than_others_get():
    """With 30 phones and a few seconds of them, an HMM that was counted on the scored labels knows the answers."""
    rng = np.random.default_rng(0)

    def speaker(name, utterances):
        labels = {f"{name}{n}": np.repeat(rng.permutation(30)[:12], rng.integers(3, 7, 12)) for n in range(utterances)}
        noisy = (2.5 * np.eye(30)[values] + 1.4 * rng.standard_normal((len(values), 30)) for values in labels.values())
        return dict(zip(labels, (softmax(rows, axis=1) for rows in noisy))), labels

    dev, (posteriors, labels) = speaker("dev", 4), speaker("test", 60)
    model = gslpy.tune_smoothing(*dev, utt2spk=dict.fromkeys(dev[0], "dev"))
    tuned, untuned = (
        accuracy(smooth_posteriors(posteriors, None, dict.fromkeys(labels, "test"), model=given), labels)
        for given in (model, None)
    )
    assert tuned >= untuned - 0.2 and model.dev["after"] < model.dev["untuned"] + 2


@pytest.mark.parametrize("named", [False, True])
def test_a_speaker_who_repeats_one_phrase_does_not_set_the_model(speech, named):
    rng = np.random.default_rng(0)
    labels = {f"u{n}": np.repeat(np.tile([1, 3, 2], 8), rng.integers(4, 13, 24)) for n in range(12)}
    noisy = {key: softmax(2.2 * np.eye(6)[y] + 2 * rng.standard_normal((len(y), 6)), 1) for key, y in labels.items()}
    model = gslpy.tune_smoothing(noisy, labels, utt2spk=dict.fromkeys(labels, "s") if named else None)
    tuned, untuned = (accuracy(smooth_posteriors(speech.posteriors, model=m), speech.labels) for m in (model, None))
    assert tuned >= untuned - 0.2


def test_a_dev_set_too_small_to_tell_leaves_the_units_open(speech):
    model = gslpy.tune_smoothing({"u": speech.posteriors["s0-u0"][::9]}, {"u": speech.labels["s0-u0"][::9]})
    assert_tables_close(smooth_posteriors(speech.posteriors, model=model), smooth_posteriors(speech.posteriors), 0)


def test_tuning_keeps_the_untuned_settings_unless_others_are_clearly_better(caplog):
    from gslpy.tuning.cross_validation import Folds, choose, held_out_errors

    rng = np.random.default_rng(0)
    keys = [f"u{n}" for n in range(40)]
    folds = Folds.of(keys, {key: f"s{n % 5}" for n, key in enumerate(keys)})
    draws = [rng.poisson(50, (40, 200, 1)) for _ in range(20)]  # no setting is truly better than another
    assert sum(choose(errors, folds) == (199, 0) for errors in draws) >= 15
    assert np.mean([held_out_errors(errors, folds) for errors in draws]) == pytest.approx(2000, abs=25)
    draws[0][:, 7] -= 12
    assert choose(draws[0], folds) == (7, 0)
    brief = make_speech(speakers=1, utterances=2)
    gslpy.tune_smoothing(brief.posteriors, brief.labels)
    assert "kept the untuned settings" in caplog.text and "held-out" in caplog.text


def test_times_follow_a_data_directorys_frame_shift(speech, run):
    write_archive("data/feats.scp", speech.posteriors)
    Path("data/frame_shift").write_text("0.02\n")
    timed = smooth_posteriors("data/feats.scp", method="none", output_type="ctm")["s0-u0"]
    np.testing.assert_allclose([i.end for i in timed], 0.02 * runs(speech.posteriors["s0-u0"].argmax(axis=1))[1][1:])
