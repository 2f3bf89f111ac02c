import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import accuracy, assert_tables_close, load, make_speech

import gslpy
from gslpy import InputError, SmoothingModel, smooth_posteriors, tune_smoothing, write_archive
from gslpy.arrays import runs
from gslpy.io.model_file import write_model

GRAPH = ["--features", "feats.scp", "--utt2spk", "utt2spk"]


def test_a_tuned_model_helps_other_speakers_and_survives_its_file(speech, run):
    run("tune", *GRAPH, "post.ark", "labels.ark", "model")
    model, other = (
        tune_smoothing(speech.posteriors, speech.labels, speech.features, speech.utt2spk),
        make_speech(seed=1),
    )
    smoothed = smooth_posteriors(other.posteriors, other.features, other.utt2spk, model="model")
    assert_tables_close(smoothed, smooth_posteriors(other.posteriors, other.features, other.utt2spk, model=model), 0)
    assert accuracy(smoothed, other.labels) > accuracy(other.posteriors, other.labels) + 20
    assert model.dev["before"] == pytest.approx(accuracy(speech.posteriors, speech.labels))


def test_the_papers_grid_picks_its_best_point(speech):
    training = {"train_labels": speech.labels, "train_posteriors": speech.posteriors}
    model = tune_smoothing(speech.posteriors, speech.labels, **training, method="mad")
    options = {"method": "mad", "bandwidth": model.options.bandwidth}
    grid = [
        accuracy(
            smooth_posteriors(speech.posteriors, **options, radius=r, bandwidth_scale=s, neighbor_weight=w),
            speech.labels,
        )
        for r in (0.02, 0.05, 0.1, 0.2)
        for s in (1, 1 / 2, 1 / 3)
        for w in (0.001, 0.01, 0.1)
    ]
    assert model.dev["after"] <= max(grid) + 1e-9
    assert accuracy(smooth_posteriors(speech.posteriors, model=model), speech.labels) == pytest.approx(max(grid))


def test_tuning_may_leave_the_input_alone(speech):
    own = {key: matrix.argmax(axis=1) for key, matrix in speech.posteriors.items()}
    model = tune_smoothing(speech.posteriors, own, speech.features)
    assert_tables_close(smooth_posteriors(speech.posteriors, model=model), speech.posteriors)
    overridden = smooth_posteriors(speech.posteriors, model=model, hmm_scale=1)
    assert accuracy(overridden, speech.labels) > accuracy(speech.posteriors, speech.labels) + 5


def test_given_options_stay_fixed_and_their_inputs_are_demanded(speech):
    model = tune_smoothing(
        speech.posteriors, speech.labels, speech.features, speech.utt2spk, graph_weight=2, hmm_scale=0
    )
    assert (model.options.graph_weight, model.options.hmm_scale) == (2, 0)
    with pytest.raises(InputError, match="tuned with --features and --utt2spk"):
        smooth_posteriors(speech.posteriors, speech.features, model=model)
    with pytest.raises(InputError, match="2 columns, but"):
        smooth_posteriors({"u": np.eye(2)}, model=model)


def test_output_for_a_decoder_is_not_smoothed_in_time(speech):
    model = tune_smoothing(speech.posteriors, speech.labels, hmm_scale=1, time_weight=1)
    expected = {key: np.log(matrix / model.counts.priors()) for key, matrix in speech.posteriors.items()}
    assert_tables_close(smooth_posteriors(speech.posteriors, model=model, output_type="loglikes"), expected, 1e-4)


def test_decoding_and_alignment(speech, run):
    run("tune", "--objective", "per", *GRAPH, "post.ark", "labels.ark", "model")
    run("decode", "--model", "model", *GRAPH, "post.ark", "phones.ark")
    errors = json.loads(run("score-phones", "--json", "phones.ark", "labels.ark"))
    assert errors["phones"] == 150 and errors["phone_error_rate"] < 12
    said = {key: [speech.phones[c] for c in runs(labels)[0]] for key, labels in speech.labels.items()}
    Path("said").write_text("".join(f"{key} {' '.join(phones)}\n" for key, phones in said.items()))
    forced = ["--transcripts", "said", "--phones", "phones.txt", "--output-type", "ctm"]
    run("decode", "--model", "model", *GRAPH, *forced, "post.ark", "out.ctm")
    assert Path("out.ctm").read_text().split()[4::5] == [phone for phones in said.values() for phone in phones]
    run("labels", "--phones", "phones.txt", "post.ark", "out.ctm", "timed.ark")
    assert np.mean([np.mean(labels == speech.labels[key]) for key, labels in load("timed.ark", True).items()]) > 0.92


def test_foreign_and_future_models_are_refused(speech, monkeypatch):
    Path("pickled").write_bytes(pickle.dumps({"a": 1}))
    write_model("other", "tracker", {}, {})
    monkeypatch.setattr("gslpy.io.model_file.FORMAT_VERSION", 99)
    SmoothingModel().save("future")
    monkeypatch.setattr("gslpy.io.model_file.FORMAT_VERSION", 98)
    Path("cut").write_bytes(Path("future").read_bytes()[:300])
    for name, message in {
        "pickled": "not a gslpy",
        "cut": "damaged",
        "other": "a tracker model",
        "future": "newer",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            SmoothingModel.load(name)


def test_scores_in_closed_form():
    posteriors, labels = {"u": np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])}, {"u": [0, 1, 1, -1]}
    assert gslpy.score_posteriors(posteriors, labels) == pytest.approx(
        {
            "accuracy": 200 / 3,
            "frames": 3,
            "unscored_frames": 1,
            "cross_entropy": -np.log([0.9, 0.1, 0.7]).mean(),
            "calibration_error": 100 * (2 * 0.4 + 0.3) / 3,
        }
    )


def test_folding_by_sum_or_by_best_column(run):
    write_archive("p.ark", {"u": np.float32([[0.3, 0.3, 0.4]])})
    write_archive("l.ark", {"u": np.int32([2])})
    Path("phones.txt").write_text("<eps> 0\naa 1\nao 2\nb 3\n")
    Path("map").write_text("ao aa\n")
    words = ["score", "--json", "--phones", "phones.txt", "--phone-map", "map", "p.ark", "l.ark"]
    assert [json.loads(run(*words, "--fold", rule))["accuracy"] for rule in ("sum", "best")] == [100, 0]
    write_archive("l.ark", {"u": np.int32([3])})
    with pytest.raises(InputError, match="phone ids need --phones"):
        run("score", "p.ark", "l.ark")


def test_comparing_two_archives(speech, run):
    run("smooth", "post.ark", "out.ark")
    found = json.loads(
        run("score", "--json", "--baseline", "post.ark", "--utt2spk", "utt2spk", "out.ark", "labels.ark")
    )
    gain = accuracy(load("out.ark"), speech.labels) - accuracy(speech.posteriors, speech.labels)
    assert 0 < found["gain_interval"][0] < found["gain"] == pytest.approx(gain)
    assert found["gain"] < found["gain_interval"][1] and found["p_value"] < 1e-6
