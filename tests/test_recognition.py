import json
from pathlib import Path

import numpy as np
import pytest
from helpers import load, make_speech
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

from gslpy import InputError
from gslpy.acoustic.frames import Examples, Frames
from gslpy.arrays import runs
from gslpy.recognition import baum_welch as em
from gslpy.recognition.gmm_hmm import Recognizer
from gslpy.recognition.landmarks import MANNERS, balanced_sets, detector_rules, manner_classes
from gslpy.sequence.decoding import Segments


def tokens_of(speech):
    return [
        em.gather_examples((speech.features[k].astype(float), Segments(*runs(v))) for k, v in speech.labels.items())
    ]


@pytest.mark.parametrize(("name", "weight"), [("ml", 0), ("map", 5.0), ("maxent", 0.5), ("maxent", 30.0)])
@pytest.mark.parametrize("seed", range(2))
def test_em_never_lowers_its_objective(name, weight, seed):
    data, model = tokens_of(make_speech(utterances=8, seed=seed)), em.GmmHmm.flat(7, 10)  # one phone is never seen
    criterion = em.Criterion(name, weight, model.mixtures if name == "map" else None)
    for size in (2, 3, 6):
        values = []
        for _ in range(6):
            counts = em.expect(model, data)
            values.append(em.objective(model, counts, criterion))
            model = em.maximize(model, counts, criterion)
        assert np.diff(values).min() > -1e-3 and values[-1] > values[0]
        model = em.split(model, counts, size)
    assert (model.mixtures.weights[:18] > 0).sum() > 36


def test_updates_in_closed_form():
    frames = np.random.default_rng(0).normal(1, 0.7, (40, 3, 1))  # three frames a token: the states are known
    data = [em.gather_examples([(frames.reshape(-1, 1), Segments(np.zeros(40, int), 3 * np.arange(41)))])]
    flat = em.GmmHmm.flat(1, 1)
    ml, pulled, spread = (
        em.maximize(flat, em.expect(flat, data), criterion).mixtures
        for criterion in (em.Criterion(), em.Criterion("map", 10, flat.mixtures), em.Criterion("maxent", 8))
    )
    np.testing.assert_allclose([ml.means[:, 0], ml.variances[:, 0]], [frames.mean(axis=0), frames.var(axis=0)])
    np.testing.assert_allclose(pulled.means[:, 0], frames.sum(axis=0) / 50)
    np.testing.assert_allclose(spread.variances[:, 0], frames.var(axis=0) * 40 / 32)


@given(st.lists(st.sampled_from([0, 0.3, 2, 50]), min_size=2, max_size=5), st.sampled_from([0.1, 1, 20]))
def test_maxent_rows_maximise_their_objective(counts, weight):
    def loss(row):
        return -(counts @ np.log(row) - weight * row @ np.log(row))

    best = minimize(lambda logits: loss(softmax(logits) + 1e-300), np.zeros(len(counts))).fun
    assert loss(em.maxent_rows(np.array([counts], float), weight, np.ones(len(counts)))[0]) <= best + 1e-6


@pytest.fixture
def spoken(corpus, run):
    run("prepare", "--corpus", corpus, "manifests")
    for part in ("train", "dev", "test"):
        run("features", corpus / part, f"{part}.ark")
    Path("utt2spk").write_text("".join((corpus / part / "utt2spk").read_text() for part in ("train", "dev", "test")))
    return ["--phones", "manifests/phones.txt", "--utt2spk", "utt2spk"]


@pytest.mark.parametrize("criterion", ["ml", "map", "maxent"])
def test_a_gmm_hmm_recognises_unseen_speakers(corpus, run, spoken, criterion):
    data = "--dev", "dev.ark", corpus / "dev/phones.ctm", "train.ark", corpus / "train/phones.ctm"
    run("train-gmm", *spoken, "--criterion", criterion, "--mixtures", 2, "--iterations", 3, *data, "model")
    run("decode-gmm", *spoken, "model", "test.ark", "out.ark")
    errors = json.loads(run("score-phones", "--json", *spoken[:2], "out.ark", corpus / "test/phones.ctm"))
    assert errors["phones"] == 300 and errors["phone_error_rate"] < 10
    model, frames = Recognizer.load("model"), Frames(load("test.ark"))
    assert [record["mixtures"] for record in model.history] == [1, 2] and model.adapt == (criterion == "map")
    fits = [
        m.scores(frames["test0-0"]).max(axis=1).sum()
        for m in (model, model.adapted(frames, ["test0-1", "test0-2", "test0-3"]))
    ]
    assert fits[1] > fits[0]


def test_flat_start_alignment_finds_the_times(corpus, run, spoken):
    said = {}
    for key, *_, phone in map(str.split, (corpus / "train/phones.ctm").read_text().splitlines()):
        said[key] = f"{said.get(key, key)} {phone if phone != 'sil' else ''}"  # the pauses are not transcribed
    Path("said").write_text("\n".join(said.values()))
    run("align", *spoken, "--output-type", "ali", "train.ark", "said", "found.ark")
    run("labels", *spoken[:2], "train.ark", corpus / "train/phones.ctm", "true.ark")
    truth = load("true.ark", True)
    assert np.mean([np.mean(labels == truth[key]) for key, labels in load("found.ark", True).items()]) > 0.8


def test_landmarks_follow_the_feature_table():
    before, after = manner_classes(["s", "aa"])
    firing = {name for name, rule in detector_rules("landmark").items() if rule[before, after]}
    assert firing == {"-+sonorant", "-+syllabic", "+-consonantal"}
    assert [name for name, rule in detector_rules("manner").items() if rule[before, after]] == ["vowel onset"]
    assert len(detector_rules("landmark")) == 10 and len(detector_rules("manner")) == len(MANNERS)
    with pytest.raises(InputError, match="lacks: ʃ, xx"):
        manner_classes(["aa", "ʃ", "xx"])


def test_balanced_sets_are_centred_and_half_of_the_others_are_boundaries(speech):
    labelled = Frames({key: labels[:, None] for key, labels in speech.labels.items()}, normalize=False)
    part = balanced_sets(Examples(labelled, speech.labels), manner_classes(speech.phones), "landmark", 0)["-+silence"]
    before, centre = part.windows[:, 4], part.windows[:, 5]
    assert part.windows.shape[1] == 11 and part.truth.mean() == 0.5
    np.testing.assert_array_equal((before != 5) & (centre == 5), part.truth)
    assert part.truth.sum() == sum((runs(labels)[0][1:] == 5).sum() for labels in speech.labels.values())
    assert (before != centre)[~part.truth].sum() == part.truth.sum() // 2
