"""The poll, a decoder's votes, a model's seeds, and tuning for a decoder."""

import itertools
import logging
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import accuracy, assert_tables_close, load, make_speech, make_states
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.special import softmax

from gslpy import InputError, SmoothingModel, smooth_posteriors, tune_smoothing, write_archive
from gslpy.arrays import leading, one_hot, raised
from gslpy.graph.affinity import along_time
from gslpy.graph.embedding import Projection
from gslpy.io.units import Units
from gslpy.sequence.state_bigram import StateBigram, count_pairs
from gslpy.smoothing import inputs
from gslpy.smoothing.embed import discriminant_points, poll_taps


@pytest.fixture(scope="module")
def made():
    return make_states()


def loglikes(made, given=None, **options):
    options = {"priors": made.counts, "units": "states"} | options
    return smooth_posteriors(*(given or made.given), output_type="loglikes", **options)


def centred(table):
    """A decoder does not feel a constant added to a frame."""
    return {key: rows - rows.mean(axis=1, keepdims=True) for key, rows in table.items()}


def logged(caplog, name):
    return float(re.findall(rf"--{name} (?:\S+ to )?([\d.]+)", caplog.text)[-1])


def test_the_poll_is_its_equation():
    """With every neighbour found by brute force."""
    made = make_states(speakers=1, utterances=4, frames=400)
    first, features = (np.concatenate(list(table.values())).astype(float) for table in made.given[:2])
    lengths = [len(rows) for rows in made.posteriors.values()]
    span = inputs.Inputs.open(*made.given, inputs.ReadingOptions(units="states")).load(list(made.posteriors))
    points = discriminant_points(span, leading(span.posteriors), None, 48).astype(float)
    points = np.rint(32767 * points) / 32767  # as the search holds them
    times = np.arange(len(first)) + 15 * np.repeat(np.arange(4), lengths)
    cosines = np.where(abs(times[:, None] - times) > 15, points @ points.T, -np.inf)
    nearest = np.where(cosines >= np.sort(cosines, axis=1)[:, [-20]], cosines, -np.inf)
    links = softmax(nearest / 0.05, axis=1)
    heard = (links + links.T) / (links + links.T).sum(axis=1, keepdims=True) @ np.where(first > 0.002, first, 0)
    priors = made.counts / made.counts.sum()
    shares = (heard.sum(axis=0) + 3000 * priors) / (heard.sum() + 3000)
    weight = 8 * (len(features) / 28_000) ** 0.5
    odds = np.log(heard + 0.002 + 0.4 / 60) - 0.62 * np.log(shares + 0.04 / 60)
    expected = (np.log(first / priors) + weight * odds) / (0.8 + 0.47 * weight) - 1.3 * np.log(shares / priors)
    found = np.concatenate(list(centred(loglikes(made, vote_weight=8, bias_weight=1.3)).values()))
    assert np.quantile(abs(found - centred({"": expected})[""]), 0.999) < 2e-3


def test_discriminant_axes_are_those_of_the_generalised_eigenproblem():
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=3000)
    frames = (rng.standard_normal((20, 12)) * np.linspace(0, 2, 12))[labels] + rng.standard_normal((3000, 12))
    frames -= frames.mean(axis=0)
    within = np.cov((frames - np.array([frames[labels == c].mean(axis=0) for c in range(20)])[labels]).T, bias=True)
    expected = linalg.eigh(np.cov(frames.T, bias=True) - within, within + 0.05 * np.eye(12))[1][:, -4:]
    axes = Projection.discriminant(frames.astype("f"), np.zeros(1, int), 4, one_hot(labels, 20)).axes
    np.testing.assert_allclose(abs(axes), abs(expected), atol=2e-3)


@given(st.integers(0, 99), st.integers(1, 5))
def test_links_are_lent_along_time_within_utterances(seed, lag):
    rng = np.random.default_rng(seed)
    links, utterances = rng.random((12, 12)) * (rng.random((12, 12)) < 0.1), np.sort(rng.integers(3, size=12))
    expected = np.zeros((12, 12))
    for a, b, step in itertools.product(range(12), range(12), (-lag, 0, lag)):
        if all(0 <= end + step < 12 and utterances[end + step] == utterances[end] for end in (a, b)):
            expected[a + step, b + step] += links[a, b]
    expected /= np.maximum(expected.sum(axis=1, keepdims=True), 1e-9)
    np.testing.assert_allclose(along_time(sparse.csr_array(links), utterances, lag).toarray(), expected, atol=1e-6)


def test_a_phones_unclear_frames_are_polled_through_those_around_them():
    """Every third frame's features are noise, so its own neighbours know nothing of it."""
    speech = make_speech(speakers=1, utterances=12, noise=2)
    for rows in speech.features.values():
        rows[::3] = np.random.default_rng(len(rows)).standard_normal(rows[::3].shape)
    given, options = (speech.posteriors, speech.features, speech.utt2spk), {"hmm_scale": 0, "graph_weight": 0}
    labels = {key: own[::3] for key, own in speech.labels.items()}
    phones, classes = (
        accuracy({key: rows[::3] for key, rows in found.items()}, labels)
        for found in (
            smooth_posteriors(*given, units=kind, vote_weight=8, context=0, neighbors=8, **options)
            for kind in ("phones", "classes")
        )
    )
    assert phones > classes + 3


def test_features_with_derivatives_are_spliced_less():
    still = np.cumsum(np.random.default_rng(0).standard_normal((4000, 5)), axis=0).astype("f")
    sloped = np.hstack([still, np.roll(still, -2, 0) - np.roll(still, 2, 0)])[2:-2]
    assert [len(poll_taps(features, Units())) for features in (still, sloped, np.tile(still, 30))] == [5, 3, 1]


def test_each_part_helps_a_decoder(made):
    parts = {"strength": 0}, {"vote_weight": 0, "bias_weight": 1.5}, {"bias_weight": 0}, {}
    plain, bias, poll, both = (accuracy(loglikes(made, **options), made.labels) for options in parts)
    assert bias > plain + 0.5 and poll > plain + 3 and both > poll + 0.3
    assert accuracy(loglikes(made, votes=made.labels), made.labels) > both + 1


def test_the_poll_helps_the_frames_of_states_and_of_phones_that_hardly_flicker(made):
    assert (
        accuracy(smooth_posteriors(*made.given, units="states"), made.labels)
        > accuracy(made.posteriors, made.labels) + 1
    )
    polled, alone = (smooth_posteriors(*made.given, units="phones", graph_weight=w) for w in (None, 0))
    assert accuracy(polled, made.labels) > accuracy(alone, made.labels) + 1


def test_votes_of_every_form_give_the_same(made, run):
    write_archive("post.scp", made.posteriors)
    write_archive("feats.scp", made.features)
    write_archive("ali.ark", made.labels)
    write_archive("ark,t:ali.txt", made.labels)
    sure = {key: np.eye(60)[labels] for key, labels in made.labels.items()}
    write_archive("dense.scp", sure)
    write_archive("post.gz", sure, sparse=True)
    write_archive("ark,t:post.txt", dict(reversed(sure.items())), sparse=True)
    write_archive("logs.ark", {key: np.log(rows + 1e-9) for key, rows in sure.items()})
    Path("utt2spk").write_text("".join(f"{key} {speaker}\n" for key, speaker in made.utt2spk.items()))
    expected = smooth_posteriors(*made.given, units="states", votes=made.labels)
    assert accuracy(expected, made.labels) > accuracy(smooth_posteriors(*made.given, units="states"), made.labels)
    piped = "ark:cat ali.ark |", "ark:gunzip -c post.gz |", "scp:cat dense.scp |"
    for votes in ("ali.ark", "ark,t:ali.txt", "dense.scp", "post.gz", "post.txt", "logs.ark", *piped):
        run("smooth", "--units=states", "--features=feats.scp", "--utt2spk=utt2spk", "--votes", votes, "post.scp", "o")
        assert_tables_close(load("o"), expected, atol=1e-4)


def test_where_a_decoder_says_nothing_the_first_pass_votes(made, caplog):
    own = {key: labels for key, labels in made.labels.items() if key.startswith("s0")}
    unvoted = loglikes(made)["s1-u0"]
    np.testing.assert_allclose(loglikes(made, votes=own)["s1-u0"], unvoted, atol=1e-3)
    assert "no votes for 8 utterance(s): s1-u0" in caplog.text
    blank = {key: np.eye(60)[labels] * (key in own) for key, labels in made.labels.items()}
    np.testing.assert_allclose(loglikes(made, votes=blank)["s1-u0"], unvoted, atol=1e-3)


def test_bad_votes_are_named(made):
    write_archive("ids.ark", {key: np.eye(130)[2 * labels + 2] for key, labels in made.labels.items()}, sparse=True)
    write_archive("ok.ark", {key: np.eye(60)[labels] for key, labels in made.labels.items()}, sparse=True)
    Path("cut.ark").write_bytes(Path("ok.ark").read_bytes()[:-99])
    for votes, message in (
        ("ids.ark", "ids.ark: index .*post-to-pdf-post"),
        ("cut.ark", "cut.ark: utterance s1-u7: .*cut short"),
        ("ark:false |", "pipe `false` failed"),
        ({key: labels + 60 for key, labels in made.labels.items()}, "ali-to-pdf"),
        ({key: labels[:-9] for key, labels in made.labels.items()}, "s0-u0: .*--length-tolerance"),
        ({key: rows[:-9] for key, rows in made.posteriors.items()}, "utterance s0-u0: .*--length-tolerance"),
        ({key: rows[:, :9] for key, rows in made.posteriors.items()}, "9 columns"),
        ({"other": made.labels["s0-u0"]}, "no votes for 16"),
    ):
        with pytest.raises(InputError, match=message):
            loglikes(made, votes=votes)
    for tables, options in ((made.given[:1], {}), (made.given, {"method": "mad"}), (made.given, {"vote_weight": 0})):
        with pytest.raises(InputError, match="--votes would do nothing"):
            loglikes(made, tables, votes=made.labels, **options)


def test_sure_lattices_and_a_sharp_or_flat_first_pass_get_a_lighter_poll(made, caplog):
    def weight(posteriors=made.posteriors, **options):
        loglikes(made, (posteriors, *made.given[1:]), **options)
        return logged(caplog, "vote-weight")

    def lattices(sure):
        return {key: sure * np.eye(60)[c] + (1 - sure) * np.eye(60)[c - 1] for key, c in made.labels.items()}

    usual = weight()
    assert weight(votes=made.labels) == weight(votes=lattices(0.9)) == usual > 3 * weight(votes=lattices(0.995))
    for power in (4, 0.4):
        assert weight({key: raised(rows, power) for key, rows in made.posteriors.items()}) < usual / 3
    flat = {key: raised(rows, 0.4) for key, rows in made.posteriors.items()}
    assert weight(flat, votes=lattices(0.9)) > 2 * weight(flat)
    assert weight(priors="uniform") == usual and logged(caplog, "bias-weight") == 0.3


def test_features_that_say_nothing_get_no_vote(made):
    noise = {key: np.random.default_rng(len(rows)).standard_normal(rows.shape) for key, rows in made.features.items()}
    found = loglikes(made, (made.posteriors, noise, made.utt2spk), bias_weight=0)
    assert_tables_close(centred(found), centred(loglikes(made, strength=0)), atol=0.02)


def test_long_pauses_do_not_count_against_silence(made):
    def with_pause(rows, pause):
        return np.vstack([rows, np.random.default_rng(len(rows)).normal(1, 0.01, (1500, 1)) * pause]).astype("f")

    silent = softmax(9 * np.eye(60)[0])
    posteriors = {key: with_pause(rows, silent) for key, rows in made.posteriors.items()}
    features = {key: with_pause(rows, np.full(12, 3)) for key, rows in made.features.items()}
    counts = made.counts + 0.2 * made.counts.sum() * np.eye(60)[0]
    plain, found = (
        centred(loglikes(made, (posteriors, features, made.utt2spk), priors=counts, **options))
        for options in ({"strength": 0}, {"vote_weight": 0, "bias_weight": 1.5})
    )
    assert abs(found["s0-u0"][-1, 0] - plain["s0-u0"][-1, 0]) < 0.3


def test_a_pdf_that_was_never_seen_gets_no_boost(made):
    posteriors = {key: np.pad(rows, ((0, 0), (0, 1)), constant_values=1e-7) for key, rows in made.posteriors.items()}
    found = loglikes(made, (posteriors, *made.given[1:]), priors=np.append(made.counts, 0))["s0-u0"]
    assert np.isfinite(found).all() and (found[:, -1] < np.median(found, axis=1)).all()


@pytest.mark.parametrize("output_type", ["loglikes", "probs"])
def test_a_graph_covers_a_speaker_whatever_the_width(made, monkeypatch, caplog, output_type):
    options = {"priors": made.counts, "units": "states", "output_type": output_type, "vote_weight": 2}
    whole = smooth_posteriors(*made.given, **options)
    monkeypatch.setattr(inputs, "SPAN_VALUES", 72 * 1500)
    parts = smooth_posteriors(*made.given, **options)
    assert "smoothing of 2 span(s)" in caplog.messages[-1]
    assert all((parts[key].argmax(axis=1) == whole[key].argmax(axis=1)).mean() > 0.999 for key in whole)
    assert_tables_close(parts, whole, atol=0.02 if output_type == "loglikes" else 0.2)


def test_a_wide_speaker_is_never_held_whole(monkeypatch):
    made = make_states(2000, speakers=1, utterances=24, frames=400)
    monkeypatch.setattr(inputs, "SPAN_VALUES", 2**20)
    loglikes(made, ({"s0-u0": made.posteriors["s0-u0"]}, *made.given[1:]))  # compiles
    tracemalloc.start()
    loglikes(made, out="out.ark")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.9 * sum(rows.nbytes for rows in made.posteriors.values())


@given(st.integers(0, 99), st.lists(st.integers(0, 40), min_size=1, max_size=4), st.integers(1, 7), st.booleans())
def test_any_small_input_gives_a_decoder_finite_scores(seed, lengths, columns, repeated):
    rng = np.random.default_rng(seed)
    posteriors = {f"u{n}": rng.dirichlet(np.full(columns, 0.1), size).round(3) for n, size in enumerate(lengths)}
    features = {key: rng.standard_normal((len(rows), 3)) * (not repeated) for key, rows in posteriors.items()}
    given = posteriors, features, dict.fromkeys(posteriors, "s")
    counts = rng.integers(0, 3, columns) + np.eye(columns)[0]
    options = {"units": "states", "vote_weight": 1, "bias_weight": 1}
    found = smooth_posteriors(*given, priors=counts, output_type="loglikes", **options)
    assert all(np.isfinite(found[key]).all() and found[key].shape == rows.shape for key, rows in posteriors.items())


@given(st.integers(0, 999))
def test_the_best_path_through_a_state_bigram_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    counts = count_pairs([rng.integers(-1, 4, 9)], 4).toarray() + 0.5 * np.eye(4)
    totals = counts.sum(axis=1, keepdims=True) + 0.1
    unigram = totals[:, 0] / totals.sum()
    steps = np.log(np.maximum(counts, 0.1 * unigram) / totals)
    scores = 2 * rng.standard_normal((5, 4))

    def worth(path):
        return np.log(unigram[path[0]]) + steps[path[:-1], path[1:]].sum() + scores[range(5), path].sum()

    found = StateBigram(sparse.csr_array(counts - 0.5 * np.eye(4))).best_path(scores, beam=99.0)
    assert worth(found) == pytest.approx(max(map(worth, itertools.product(range(4), repeat=5))), abs=1e-4)


def test_tuning_for_a_decoder_tunes_what_it_gets(caplog):
    dev, test = make_states(speakers=4, utterances=4), make_states(seed=1)
    for own in (dev, test):  # far too sure, which the default takes for a good first pass
        own.posteriors |= {key: raised(rows, 4) for key, rows in own.posteriors.items()}
    model = tune_smoothing(dev.posteriors, dev.labels, *dev.given[1:], objective="decoder", units="states", out="model")
    assert model.dev["after"] < model.dev["untuned"] < model.dev["before"] and "dev alone" in caplog.text
    np.testing.assert_allclose(model.priors(), dev.counts / dev.counts.sum())
    tuned = smooth_posteriors(*test.given, model="model", output_type="loglikes")
    assert_tables_close(tuned, smooth_posteriors(*test.given, model=model, output_type="loglikes"), atol=0)
    assert accuracy(tuned, test.labels) > accuracy(loglikes(test), test.labels) + 1


def test_a_model_keeps_the_priors_that_it_was_tuned_with(made):
    chain = {key: np.log(rows) for key, rows in made.posteriors.items()}
    options = {"input_type": "loglikes", "units": "states"}
    tune_smoothing(chain, made.labels, objective="decoder", priors="uniform", out="model", **options)
    assert_tables_close(smooth_posteriors(chain, model="model", output_type="loglikes", **options), chain, 1e-5)


def test_settings_for_frames_are_not_a_decoders():
    speech = make_speech()
    given = speech.posteriors, speech.features, speech.utt2spk
    model = tune_smoothing(speech.posteriors, speech.labels, *given[1:], graph_weight=6, vote_weight=0)
    untuned = smooth_posteriors(*given, priors=model.priors(), output_type="loglikes")
    assert_tables_close(smooth_posteriors(*given, model=model, output_type="loglikes"), untuned, atol=1e-5)


def confused(made):
    """The first pass takes every state for its neighbour half of the time. Only labels can show which is right."""
    return {key: (rows + rows[:, np.arange(60) ^ 1] * 1.1) / 2.1 for key, rows in made.posteriors.items()}


@pytest.mark.parametrize("source", ["dev", "train"])
def test_seeds_are_kept_where_they_help(source):
    dev, train, test = (make_states(speakers=3, utterances=3, seed=seed) for seed in range(3))
    training = {"train_labels": train.labels, "train_features": train.features, "train_utt2spk": train.utt2spk}
    for table in training.values():  # other utterances than dev's
        table |= {f"t{key}": table.pop(key) for key in list(table)}
    options = {"units": "states", "objective": "decoder"} | (training if source == "train" else {})
    tune_smoothing(confused(dev), dev.labels, *dev.given[1:], out="model", **options)
    seeds = SmoothingModel.load("model").seeds
    assert set(seeds.keys) == set((train if source == "train" else dev).labels)
    renamed = [
        {f"x{key}": value for key, value in table.items()} for table in (confused(test), *test.given[1:], test.labels)
    ]
    with_seeds, without = (
        accuracy(smooth_posteriors(*renamed[:3], model="model", output_type="loglikes", seed_vote_weight=w), renamed[3])
        for w in (None, 0)
    )
    assert with_seeds > without + 25
    narrow = {key: rows[:, :5] for key, rows in renamed[1].items()}
    with pytest.raises(InputError, match="5 columns, but the model's seeds had 12"):
        smooth_posteriors(renamed[0], narrow, renamed[2], model="model")


def test_beside_training_labels_devs_only_choose():
    dev, train = (make_states(speakers=3, utterances=3, seed=seed) for seed in range(2))
    model = tune_smoothing(confused(dev), dev.labels, *dev.given[1:], units="states", train_labels=train.labels)
    assert model.seeds is None


def test_no_frame_hears_its_own_label_and_useless_seeds_are_dropped(caplog):
    """Each speaker's features are unrelated to the others', so only a leak could make seeds look good."""
    dev = make_states(speakers=3, utterances=3)
    turns = {
        speaker: linalg.qr(np.random.default_rng(n).standard_normal((12, 12)))[0]
        for n, speaker in enumerate(["s0", "s1", "s2"])
    }
    features = {key: rows @ turns[dev.utt2spk[key]] for key, rows in dev.features.items()}
    caplog.set_level(logging.INFO)
    model = tune_smoothing(confused(dev), dev.labels, features, dev.utt2spk, units="states")
    assert model.seeds is None and "keeping no seeds" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "decoder", "acoustic_scale": 1}, "--acoustic-scale would do nothing"),
        ({"objective": "decoder", "units": "ctc"}, "a hybrid's columns"),
        ({"bias_weight": 1}, "--bias-weight would do nothing"),
        ({"train_features": {}}, "need --train-labels"),
        ({"train_utt2spk": {}}, "--train-utt2spk would do nothing"),
        ({"seed_vote_weight": 1}, "two speakers"),
    ],
)
def test_options_of_tuning_that_cannot_act(made, options, message):
    with pytest.raises(InputError, match=message):
        tune_smoothing(made.posteriors, made.labels, made.features, **{"units": "states"} | options)
