import json
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import torch
from helpers import accuracy, assert_tables_close, load, make_speech
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gslpy
from gslpy import InputError, smooth_posteriors, write_archive

METHODS = ["anchored", "measure", "lp", "adsorption", "mad"]
GRAPH = ["--features", "feats.scp", "--utt2spk", "utt2spk"]


def test_the_default_helps_with_whatever_it_is_given(speech):
    before = accuracy(speech.posteriors, speech.labels)
    alone, with_features, with_speakers = (
        accuracy(smooth_posteriors(speech.posteriors, *given), speech.labels)
        for given in ((), (speech.features,), (speech.features, speech.utt2spk))
    )
    assert before + 15 < min(alone, with_features, with_speakers)
    by_graph = smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk, hmm_scale=0, graph_weight=4)
    assert accuracy(by_graph, speech.labels) > before + 8


@pytest.mark.parametrize("step", [1, 3])
def test_the_default_leaves_a_perfect_first_pass_right(speech, step):
    labels = {key: values[::step] for key, values in speech.labels.items()}
    perfect = {key: 0.94 * np.eye(6)[values] + 0.01 for key, values in labels.items()}
    features = {key: values[::step] for key, values in speech.features.items()}
    assert accuracy(smooth_posteriors(perfect, features, speech.utt2spk), labels) == 100


def test_the_papers_graph_is_what_the_paper_says(speech):
    posteriors = speech.posteriors["s0-u0"][:60]
    nodes = np.vstack([posteriors, np.eye(6)]).astype(float)
    divergences, is_seed = np.nan_to_num(cdist(nodes, nodes, "jensenshannon")) ** 2, np.arange(66) >= 60
    linked = (is_seed[:, None] != is_seed) | (
        ~is_seed[:, None] & ~is_seed & (divergences <= 0.2) & ~np.eye(66, dtype=bool)
    )
    scores = gslpy.modified_adsorption(linked * np.exp(-((divergences / 0.3) ** 2)), np.eye(66, 6, -60)).scores[:60]
    found = smooth_posteriors({"u": posteriors}, method="mad", radius=0.2, bandwidth=0.6, bandwidth_scale=0.5)["u"]
    np.testing.assert_allclose(found, scores / scores.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth_rule": "minimum"},
        {"bandwidth_rule": "entropy"},
        {"neighbors": 5},
        {"graph": "euclidean"},
        {"span": "all"},
    ],
)
def test_each_variant_of_the_papers_graph_has_its_own_effect(speech, options):
    usual, found = (smooth_posteriors(speech.posteriors, speech.features, method="lp", **o) for o in ({}, options))
    assert abs(found["s0-u0"] - usual["s0-u0"]).max() > 0.01
    assert accuracy(found, speech.labels) > accuracy(speech.posteriors, speech.labels) - 10


@pytest.mark.parametrize("method", METHODS)
def test_awkward_utterances_pass_through(method):
    posteriors = {
        "empty": np.zeros((0, 0)),
        "one": np.array([[0.2, 0.8, 0.0]]),
        "same": np.tile([0.5, 0.5, 0.0], (40, 1)),
        "sharp": np.eye(3)[[0, 0, 1, 1, 0]],
    }
    smoothed = smooth_posteriors(
        posteriors, {key: np.ones((len(p), 4)) for key, p in posteriors.items()}, method=method
    )
    assert [m.shape for m in smoothed.values()] == [m.shape for m in posteriors.values()]
    np.testing.assert_allclose(smoothed["one"], posteriors["one"], atol=1e-6)
    for matrix in smoothed.values():
        assert matrix.dtype == np.float32
        np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from(METHODS), st.integers(1, 20), st.integers(1, 60))
def test_outputs_are_distributions(seed, method, classes, frames):
    rng = np.random.default_rng(seed)
    posteriors = {
        key: np.repeat(rng.dirichlet(np.full(classes, 0.1), frames), rng.integers(1, 9, frames), 0) for key in "ab"
    }
    features = {key: rng.standard_normal((len(values), 3)) for key, values in posteriors.items()}
    for matrix in smooth_posteriors(posteriors, features, {"a": "s", "b": "s"}, method=method).values():
        assert matrix.min() >= 0
        np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("method", ["anchored", "mad"])
def test_order_splitting_and_threads_change_nothing(monkeypatch, method):
    speech = make_speech(utterances=20)  # long enough for the search to use cells
    whole = smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk, method=method)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    part = {key: speech.posteriors[key] for key in reversed(whole) if key.startswith("s1")}
    found = smooth_posteriors(part, speech.features, speech.utt2spk, method=method)
    assert_tables_close(found, {key: whole[key] for key in part}, atol=0)


@pytest.mark.parametrize("method", METHODS)
def test_the_kernels_and_tensors_agree(speech, method, device):
    tables = speech.posteriors, speech.features
    tensors = [{key: torch.from_numpy(m).to(device) for key, m in table.items()} for table in tables]
    found = smooth_posteriors(*tensors, speech.utt2spk, method=method, device=device)
    assert_tables_close(
        found, smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk, method=method), 2e-3
    )


def test_interleaved_speakers_in_a_pipe_keep_their_order(speech, run):
    mixed = {key: speech.posteriors[key] for key in sorted(speech.posteriors, key=lambda key: key[::-1])}
    write_archive("mixed.ark", mixed)
    run("smooth", *GRAPH, "ark:cat mixed.ark |", "out.ark")
    assert_tables_close(load("out.ark"), smooth_posteriors(mixed, speech.features, speech.utt2spk), atol=0)


COUNTS = np.array([5, 1, 9, 2, 3, 30.0])
FORMS = {
    "probs": lambda p: p,
    "logprobs": np.log,
    "logits": lambda p: np.log(p) + 7 * p[:, :1],
    "loglikes": lambda p: np.log(p / COUNTS * COUNTS.sum()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_input_type_gives_the_same_result_and_returns_at_zero_strength(speech, run, form):
    given = {key: FORMS[form](matrix) for key, matrix in speech.posteriors.items()}
    write_archive("in.ark", given)
    Path("counts").write_text(" [ 5 1 9 2 3 30 ]\n")
    flags = ["--priors", "counts", *(["--input-type", form] if form in ("logits", "loglikes") else [])]
    run("smooth", *flags, "in.ark", "out.ark")
    assert_tables_close(load("out.ark"), smooth_posteriors(speech.posteriors), atol=1e-4)
    run("smooth", *flags, *GRAPH, "--strength=0", "--output_type", form, "in.ark", "out.ark")
    assert_tables_close(load("out.ark"), given, atol=1e-5)
    run("smooth", *flags, "--output-type", "loglikes", "in.ark", "out.ark")  # no graph, so nothing to do for a decoder
    assert_tables_close(load("out.ark"), {key: FORMS["loglikes"](m) for key, m in speech.posteriors.items()}, 1e-4)


@pytest.mark.parametrize("method", [2, 3, 5])
def test_compressed_posteriors_are_clipped_and_rescaled(speech, run, method):
    kaldiio.save_ark("small.ark", speech.posteriors, compression_method=method)
    run("smooth", "--method", "none", "small.ark", "out.ark")
    assert_tables_close(load("out.ark"), speech.posteriors, atol=0.02)
    assert all(m.min() >= 0 and np.allclose(m.sum(axis=1), 1, atol=1e-5) for m in load("out.ark").values())


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (FORMS["logits"], [], "--input-type"),
        (np.log, [], "not probs, as earlier utterances'"),
        (lambda p: p * np.nan, [], "utterance s1-u0: NaN or infinity"),
        (lambda p: p[:, :5], [], "utterance s1-u0: 5 columns"),
        (lambda p: p[:-3], GRAPH, "feats.scp: utterance s1-u0: .*--length-tolerance"),
        (lambda p: p[::3], GRAPH, "--frame-subsampling-factor 3"),
        (lambda p: p, ["--input-type", "loglikes"], "needs the --priors"),
        (lambda p: p, ["--output-type", "loglikes"], "needs --priors"),
        (lambda p: p, ["--neighbors", "0"], "--neighbors is 0"),
        (lambda p: p, ["--device", "cuda:99"], "GPU"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(speech, run, spoil, options, message):
    write_archive("in.ark", speech.posteriors | {"s1-u0": spoil(speech.posteriors["s1-u0"])})
    with pytest.raises(InputError, match=message):
        run("smooth", *options, "in.ark", "out.ark")
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize("table", ["features", "utt2spk", "labels"])
def test_missing_keys_are_counted_and_named(speech, table):
    setattr(speech, table, dict(list(getattr(speech, table).items())[2:]))
    with pytest.raises(InputError, match=rf"{table}: 2 utterance\(s\) missing: s0-u0, s0-u1"):
        gslpy.tune_smoothing(speech.posteriors, speech.labels, speech.features, speech.utt2spk)


def test_subsampled_posteriors_and_small_length_differences(speech, run, caplog):
    third = {key: matrix[::3] for key, matrix in speech.posteriors.items()}
    write_archive("third.ark", third)
    run("smooth", *GRAPH, "--frame-subsampling-factor", 3, "third.ark", "out.ark")
    scored = json.loads(run("score", "--json", "--frame-subsampling-factor", 3, "out.ark", "labels.ark"))
    assert scored["accuracy"] > accuracy(third, {key: values[::3] for key, values in speech.labels.items()})
    shorter = {key: matrix[:-2] for key, matrix in speech.features.items()}
    assert smooth_posteriors(speech.posteriors, shorter)["s0-u0"].shape == speech.posteriors["s0-u0"].shape
    assert "6 utterance(s): lengths differed" in caplog.text


@pytest.mark.parametrize("method", ["anchored", "mad"])
def test_sparse_posteriors_of_thousands_of_tied_states(speech, run, method):
    wide = {key: np.zeros((len(matrix), 3000), np.float32) for key, matrix in speech.posteriors.items()}
    for key, matrix in wide.items():
        matrix[:, 0:2900:500], matrix[:, 1:2900:500] = 0.6 * speech.posteriors[key], 0.4 * speech.posteriors[key]
    write_archive("wide.ark", wide, sparse=True)
    Path("map").write_text("".join(f"{pdf} {speech.phones[pdf // 500]}\n" for pdf in range(3000)))
    write_archive("ids.ark", {key: labels + 1 for key, labels in speech.labels.items()})
    names = ["--phones", "phones.txt", "--pdf-map", "map"]
    before = json.loads(run("score", "--json", *names, "wide.ark", "ids.ark"))["accuracy"]
    assert before == pytest.approx(accuracy(speech.posteriors, speech.labels))
    run("smooth", *GRAPH, *names, "--method", method, "--output-type", "post", "wide.ark", "out.ark")
    after = json.loads(run("score", "--json", *names, "out.ark", "ids.ark"))["accuracy"]
    assert after > before + (1 if method == "anchored" else -2)
    run("smooth", *names, "--output-type", "textgrid", "wide.ark", "grids")
    assert '"iy"' in Path("grids/s0-u0.TextGrid").read_text()


def test_labelled_frames_are_kept_and_help_their_speaker():
    speech = make_speech(noise=2.5)
    seeds, given = {"s0-u0": speech.labels["s0-u0"]}, (speech.posteriors, speech.features, speech.utt2spk)
    plain, seeded = (smooth_posteriors(*given, hmm_scale=0, graph_weight=4, seed_labels=s) for s in (None, seeds))
    np.testing.assert_array_equal(seeded["s0-u0"], np.eye(6)[seeds["s0-u0"]])
    others = [{key: table[key] for key in ("s0-u1", "s0-u2")} for table in (plain, seeded)]
    assert accuracy(others[1], speech.labels) > accuracy(others[0], speech.labels) + 3


def test_a_long_speaker_is_cut_into_bounded_spans(speech, monkeypatch):
    from gslpy.io.options import ReadingOptions
    from gslpy.smoothing.inputs import Inputs
    from gslpy.smoothing.options import AcousticOptions

    monkeypatch.setattr("gslpy.smoothing.inputs.SPAN_FRAMES", 450)
    inputs = Inputs.open(speech.posteriors, None, dict.fromkeys(speech.posteriors, "one"), ReadingOptions())
    groups = inputs.groups(AcousticOptions())
    assert len(groups) == 3 and [key for group in groups for key in group] == list(speech.posteriors)


def test_unknown_options_are_errors(speech):
    with pytest.raises(InputError, match="unknown option.*radios"):
        smooth_posteriors(speech.posteriors, radios=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 0.1}, "--radius is an option of --method lp, adsorption, mad, but the method is anchored"),
        ({"method": "mad", "hmm_scale": 1}, "--hmm-scale is an option of --method anchored, measure"),
        ({"method": "lp", "neighbor_weight": 1}, "--neighbor-weight is an option of --method mad,"),
        ({"method": "none", "sweeps": 3}, "but the method is none"),
    ],
)
def test_each_method_has_its_own_options(speech, options, message):
    with pytest.raises(InputError, match=message):
        smooth_posteriors(speech.posteriors, **options)
    with pytest.raises(InputError, match=message):
        gslpy.tune_smoothing(speech.posteriors, speech.labels, **options)


def test_python_reads_and_writes_what_the_command_does(speech, run):
    run("smooth", *GRAPH, "--phones", "phones.txt", "--output-type", "ctm", "post.scp", "command.ctm")
    given = {"phones": "phones.txt", "output_type": "ctm"}
    assert smooth_posteriors("scp:post.scp", "feats.ark", Path("utt2spk"), **given, out="python.ctm") == {}
    assert Path("python.ctm").read_text() == Path("command.ctm").read_text()
    timed = smooth_posteriors(speech.posteriors, speech.features, speech.utt2spk, **given)
    assert [label for key in timed for *_, label in timed[key]] == Path("command.ctm").read_text().split()[4::5]


def test_one_search_serves_a_whole_grid(speech, monkeypatch):
    from gslpy.graph.cosine_search import CosineIndex

    searches, search = [], CosineIndex.search_own
    monkeypatch.setattr(CosineIndex, "search_own", lambda *args: searches.append(1) or search(*args))
    gslpy.tune_smoothing(speech.posteriors, speech.labels, speech.features, speech.utt2spk, seed_vote_weight=0)
    assert len(searches) == 4  # the poll's and propagation's, for each speaker


def test_smoothing_does_not_add_to_the_first_passs_confidence(speech):
    smoothed = smooth_posteriors(speech.posteriors, hmm_scale=2)["s0-u0"]
    assert smoothed.max(axis=1).mean() == pytest.approx(speech.posteriors["s0-u0"].max(axis=1).mean(), abs=0.01)


def test_a_long_utterance_passes_through_the_hmm_in_pieces_that_leave_no_trace(monkeypatch):
    posteriors = make_speech(speakers=1, utterances=2, phones=400).posteriors
    whole = smooth_posteriors(posteriors, span="all")
    monkeypatch.setattr("gslpy.smoothing.time_model._PIECE", 700)
    monkeypatch.setattr("gslpy.limits.MAX_TRELLIS", 1700 * 18)
    assert_tables_close(smooth_posteriors(posteriors, span="all"), whole, atol=1e-5)


@pytest.mark.parametrize(("frames", "has_graph"), [(127, False), (128, True)])
def test_a_tiny_span_gets_a_graph_only_if_one_is_asked_for(speech, frames, has_graph):
    posteriors, features = ({"u": table["s0-u0"][:frames]} for table in (speech.posteriors, speech.features))
    alone, default, asked = (
        smooth_posteriors(posteriors, *given, units="phones", graph_weight=weight)["u"]
        for given, weight in (([], None), ([features], None), ([features], 2))
    )
    assert (default != alone).any() == has_graph and (asked != alone).any()
