import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gslpy
from gslpy.graph import bandwidth
from gslpy.graph.cosine_search import CosineIndex, euclidean_neighbors
from gslpy.graph.embedding import Embedding, Projection, unit_rows


def brute_force(posteriors):
    divergences = np.nan_to_num(cdist(posteriors.astype(float), posteriors.astype(float), "jensenshannon")) ** 2
    np.fill_diagonal(divergences, np.inf)
    return divergences


def awkward_posteriors(seed, frames, classes, sharpness):
    """With exact zeros, duplicates, one-hot rows and so ties."""
    rng = np.random.default_rng(seed)
    posteriors = rng.dirichlet(np.full(classes, sharpness), frames)
    posteriors[posteriors < min(0.01, 0.5 / classes)] = 0
    posteriors[rng.integers(frames, size=frames // 4)] = posteriors[0]
    posteriors[rng.integers(frames, size=frames // 8)] = np.eye(classes)[rng.integers(classes, size=frames // 8)]
    return (posteriors / posteriors.sum(axis=1, keepdims=True)).astype(np.float32)


cases = st.tuples(st.integers(0, 99), st.integers(2, 400), st.integers(1, 70), st.sampled_from([0.03, 0.3, 3.0]))


@given(cases, st.integers(1, 40))
def test_nearest_match_brute_force(device, case, k):
    posteriors = awkward_posteriors(*case)
    indices, divergences = gslpy.nearest_neighbors(posteriors, k, device)
    truth = brute_force(posteriors)
    np.testing.assert_allclose(divergences, np.sort(truth)[:, : min(k, len(truth) - 1)], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(truth, indices, 1), divergences, atol=1e-5)
    assert all(len(set(row)) == len(row) for row in indices)


@given(cases, st.sampled_from([0.0, 0.02, 0.2, 1.0]))
def test_radius_matches_brute_force(device, case, radius):
    posteriors = awkward_posteriors(*case)
    pairs, divergences = gslpy.radius_neighbors(posteriors, radius, device)
    truth, found = brute_force(posteriors), np.zeros((len(posteriors),) * 2, int)
    np.add.at(found, tuple(pairs.T), 1)
    found = found + found.T
    assert found.max() <= 1 and found[truth < radius - 1e-5].all() and not found[truth > radius + 1e-5].any()
    np.testing.assert_allclose(divergences, truth[tuple(pairs.T)], atol=1e-5)


def test_a_large_search_is_exact_and_the_same_on_any_number_of_threads(monkeypatch):
    posteriors, results = awkward_posteriors(0, 9000, 12, 0.1), []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(gslpy.nearest_neighbors(posteriors))
    np.testing.assert_array_equal(results[0], results[1])
    truth = np.sort(np.nan_to_num(cdist(posteriors[::60], posteriors, "jensenshannon")) ** 2)[:, 1:11]
    np.testing.assert_allclose(results[0][1][::60], truth, atol=1e-5)


def test_tensors_and_a_single_frame():
    posteriors = awkward_posteriors(1, 50, 5, 1.0)
    from_tensor = gslpy.nearest_neighbors(torch.tensor(posteriors, requires_grad=True), 3)
    np.testing.assert_array_equal(from_tensor, gslpy.nearest_neighbors(posteriors, 3))
    assert gslpy.nearest_neighbors(posteriors[:1])[0].shape == (1, 0)


@pytest.mark.parametrize(("bad", "message"), [([[np.nan, 1]], "NaN"), ([[-3.0, -0.05]], "negative"), ([1.0], "matrix")])
def test_bad_posteriors_are_refused(bad, message):
    with pytest.raises(gslpy.InputError, match=message):
        gslpy.nearest_neighbors(bad)


def test_too_many_edges_are_refused(monkeypatch):
    monkeypatch.setattr("gslpy.limits.MAX_EDGES", 10_000)
    with pytest.raises(gslpy.InputError, match="--radius"):
        gslpy.radius_neighbors(np.full((500, 4), 0.25), 0.1)


@given(st.integers(1, 300), st.integers(1, 20), st.integers(0, 6))
def test_small_cosine_searches_are_exact(device, count, width, gap):
    points = unit_rows(np.random.default_rng(count).standard_normal((count, width)))
    found, cosines = CosineIndex(points, device).search_own(5, np.arange(count), gap)
    truth = np.where(abs(np.arange(count)[:, None] - np.arange(count)) > gap, points @ points.T, -np.inf)
    truth = np.column_stack([truth, np.full((count, 5), -np.inf)])
    np.testing.assert_allclose(cosines, -np.sort(-truth)[:, :5], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(truth, found, 1), cosines, atol=1e-4)


def test_cells_find_most_neighbours_and_both_kernels_agree():
    rng = np.random.default_rng(0)
    points = unit_rows(rng.standard_normal((40, 24))[rng.integers(40, size=6000)] + rng.standard_normal((6000, 24)))
    compiled, pytorch = (
        CosineIndex(points, device).search_own(5, np.arange(6000)).indices for device in ("cpu", "cpu:0")
    )
    truth = np.argsort(-points[:500] @ points.T)[:, 1:6]
    assert np.mean([len(set(a) & set(b)) for a, b in zip(compiled, truth)]) > 0.85 * 5
    assert (compiled == pytorch).mean() > 0.99


@pytest.mark.parametrize(("count", "asked", "least"), [(200, 300, 1), (6000, 300, 0.85), (6000, 1, 0.6)])
def test_an_index_answers_queries_from_elsewhere(device, count, asked, least):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((40, 24))[rng.integers(40, size=count + asked)]
    points, queries = np.split(unit_rows(vectors + rng.standard_normal(vectors.shape)), [count])
    found, cosines = CosineIndex(points, device).search(queries, 5)
    np.testing.assert_allclose(cosines, np.take_along_axis(queries @ points.T, found, 1), atol=1e-4)
    assert np.mean([len(set(a) & set(b)) for a, b in zip(found, np.argsort(-queries @ points.T)[:, :5])]) >= 5 * least


def test_an_embedding_applies_its_own_axes_to_other_frames():
    from sklearn.decomposition import PCA

    rng = np.random.default_rng(0)
    fitted, other = np.split((rng.standard_normal((900, 12)) @ rng.standard_normal((12, 12))).astype(np.float32), [600])
    other = 2 * other + 3
    points = Embedding.fit(fitted, np.zeros(1, int), 5, whitening=1.0)(other)
    scaled = [(frames - fitted.mean(axis=0)) / fitted.std(axis=0) for frames in (fitted, other)]
    expected = unit_rows(PCA(5, whiten=True).fit(scaled[0]).transform(scaled[1]))
    np.testing.assert_allclose(points @ points.T, expected @ expected.T, atol=1e-3)


def test_euclidean_neighbours():
    points = np.random.default_rng(0).standard_normal((200, 7)).astype(np.float32)
    np.testing.assert_allclose(euclidean_neighbors(points, 4)[1], np.sort(cdist(points, points))[:, 1:5], atol=1e-4)


def test_bandwidth_rules_against_all_pairs():
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 600, p=[0.55, 0.25, 0.15, 0.05])
    posteriors = np.array([rng.dirichlet(0.5 + 4 * np.eye(4)[label]) for label in labels], np.float32)
    truth, same = brute_force(posteriors), labels[:, None] == labels
    expected = (truth[~same].mean() + truth[same & np.isfinite(truth)].mean()) / (2 * np.sqrt(np.log(2)))
    assert bandwidth.mean_bandwidth(posteriors, labels) == pytest.approx(expected, rel=0.03)
    apart = np.float32([[0.9, 0.1], [0.2, 0.8]])[labels % 2]
    assert bandwidth.minimum_bandwidth(apart, labels % 2) == pytest.approx(
        brute_force(apart)[:, :20][np.ix_(labels % 2 == 0, labels[:20] % 2 == 1)].min() / 3, rel=1e-4
    )
    sharpest_at_a_quarter = lambda alpha: np.array([[0.5, 0.5]]) if alpha != 0.25 else np.array([[0.9, 0.1]])  # noqa: E731
    assert bandwidth.entropy_bandwidth(sharpest_at_a_quarter) == 0.25


def test_divergence_to_a_seed():
    posteriors = awkward_posteriors(0, 30, 5, 0.3)
    expected = np.nan_to_num(cdist(posteriors.astype(float), np.eye(5), "jensenshannon")) ** 2
    np.testing.assert_allclose(bandwidth.divergence_to_seed(posteriors), expected, atol=1e-6)


@pytest.mark.parametrize("k", [1, 16, 17, 32, 33, 70])
def test_lists_of_any_length_hold_the_nearest_in_order(k):
    points = np.random.default_rng(k).standard_normal((150, 7)).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    found, lengths = euclidean_neighbors(points, k)
    np.testing.assert_allclose(lengths, np.sort(distances)[:, 1 : k + 1], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), lengths, atol=1e-4)


def test_an_index_with_stored_cells_finds_the_same_without_clustering(monkeypatch):
    points = unit_rows(np.random.default_rng(0).standard_normal((4000, 9))).astype(np.float16)
    index, queries = CosineIndex(points), points[:50].astype(np.float32)
    monkeypatch.setattr("gslpy.graph.cosine_search._centres", None)
    assert (CosineIndex(points, "cpu", index.cells).search(queries, 5)[0] == index.search(queries, 5)[0]).all()


def test_few_frames_get_the_axes_that_an_svd_gives():
    frames = np.random.default_rng(0).standard_normal((20, 50)).astype(np.float32)
    leading = np.linalg.svd(frames)[2][:5]
    axes = Projection.fit(frames, np.zeros(1, int), 5).axes
    np.testing.assert_allclose(axes @ axes.T, leading.T @ leading, atol=1e-4)


def test_the_lanes_exponential_and_logarithm_are_numpys():
    from gslpy.compute.lanes import exponential, load, logarithm, store

    @numba.njit
    def apply(values, out):
        for at in range(0, len(values), 16):
            store(out, at, exponential(load(values, at)))
            store(out, len(values) + at, logarithm(load(out, at)))

    values, out = np.linspace(-86, 80, 1600, dtype=np.float32), np.empty((2, 1600), np.float32)
    apply(values, out)
    np.testing.assert_allclose(out[0], np.exp(values, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(out[1], values, atol=2e-5)
