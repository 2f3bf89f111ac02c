import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import entr, rel_entr, softmax

import gslpy

SOLVERS = {"lp": gslpy.label_propagation, "adsorption": gslpy.adsorption, "mad": gslpy.modified_adsorption}
SETTLE = {"sweeps": 20_000, "tolerance": 1e-8}


def random_graph(seed, nodes=14, classes=3):
    """Connected, with one seed node a class."""
    rng = np.random.default_rng(seed)
    upper = (
        np.triu(rng.uniform(0.2, 1, (nodes, nodes)) * (rng.random((nodes, nodes)) < 0.3), 1) + np.eye(nodes, k=1) / 2
    )
    return upper + upper.T, np.eye(nodes, classes)


def walk(weights, seeds, rule="junto"):
    """The walk's probabilities, node by node, as the papers give them."""
    rows = []
    for edges, seeded in zip(weights, seeds.any(axis=1)):
        entropy = entr(edges / edges.sum()).sum() / (np.log(2) if rule == "junto" else 1)
        c = np.log(2) / np.log(2 + (entropy if rule == "junto" else np.exp(entropy)))
        d = (1 - c) * np.sqrt(entropy) * seeded
        c, d = (0.01, 0.99) if seeded and d == 0 else (c, d)
        rows.append(np.array([c, d, max(c + d, 1) - c - d]) / max(c + d, 1))
    return np.transpose(rows)


@pytest.mark.parametrize("name", SOLVERS)
def test_scores_match_junto(data, name, device):
    edges, seeded = np.loadtxt(data / "junto/edges.tsv"), np.loadtxt(data / "junto/seeds.tsv", int)
    expected = np.loadtxt(data / f"junto/{name}.tsv")[:, :-1]
    half = sparse.coo_array((edges[:, 2], edges[:, :2].T.astype(int)), (len(expected),) * 2)
    seeds = np.zeros(expected.shape)
    seeds[tuple(seeded.T)] = 1
    solution = SOLVERS[name](half + half.T, seeds, device=device)
    np.testing.assert_allclose(solution.scores, expected, atol=1e-5)
    assert solution.iterations == 10


def test_juntos_own_example():
    half = sparse.coo_array(([0.18, 0.08, 0.89, 0.5, 0.5], ([0, 0, 1, 2, 1], [1, 2, 2, 3, 3])), (4, 4))
    scores = gslpy.modified_adsorption(half + half.T, [[1, 0], [0, 0], [0, 0], [0, 1]]).scores
    np.testing.assert_allclose(scores[:, 0], [0.96210084, 0.10159959, 0.07391686, 0.00272329], atol=1e-6)


@given(st.integers(0, 999))
def test_label_propagation_reaches_the_harmonic_solution(seed):
    weights, seeds = random_graph(seed)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    solution = gslpy.label_propagation(sparse.csr_array(weights), seeds, **SETTLE)
    np.testing.assert_allclose(solution.scores[3:], np.linalg.solve(laplacian[3:, 3:], weights[3:, :3]), atol=1e-5)
    np.testing.assert_array_equal(solution.scores[:3], np.eye(3))


@given(st.integers(0, 999), st.sampled_from(["junto", "paper"]), st.sampled_from([3, 17, 50, 70]))
def test_modified_adsorption_solves_its_linear_system(seed, rule, classes):
    weights, seeds = random_graph(seed, 75, classes)
    go_on, inject, _ = walk(weights, seeds, rule)
    links = go_on[:, None] * weights + (go_on[:, None] * weights).T
    system = np.diag(0.7 * inject + 0.05 * links.sum(axis=1) + 0.02) - 0.05 * links
    options = {"seed_weight": 0.7, "neighbor_weight": 0.05, "abandon_weight": 0.02, "entropy_rule": rule}
    scores = gslpy.modified_adsorption(sparse.csr_array(weights), seeds, **options, sweeps=600).scores
    np.testing.assert_allclose(scores, np.linalg.solve(system, 0.7 * inject[:, None] * seeds), atol=1e-5)


@given(st.integers(0, 999))
def test_adsorption_solves_its_linear_system(seed):
    weights, seeds = random_graph(seed)
    _, inject, abandon = walk(weights, seeds)
    system = np.diag(1 + inject + 0.01 * abandon) - weights / weights.sum(axis=1, keepdims=True)
    scores = gslpy.adsorption(sparse.csr_array(weights), seeds, sweeps=2000).scores
    np.testing.assert_allclose(scores, np.linalg.solve(system, inject[:, None] * seeds), atol=1e-5)


def test_anchored_propagation_solves_its_linear_system(device):
    weights, prior = random_graph(0)[0], np.random.default_rng(0).dirichlet(np.ones(4), 14)
    clamped = np.arange(14) < 2
    free = weights * ~clamped[:, None]
    solution = gslpy.anchored_propagation(weights, prior, clamped=clamped, sweeps=999, tolerance=1e-7, device=device)
    np.testing.assert_allclose(solution.scores, np.linalg.solve(np.diag(1 + free.sum(axis=1)) - free, prior), atol=1e-5)
    assert solution.converged and solution.iterations < 999


def test_measure_propagation_minimises_its_objective():
    weights, prior = random_graph(1, nodes=5)[0], np.random.default_rng(1).dirichlet(np.ones(3), 5)
    tied, clamped = weights + np.eye(5), np.arange(5) == 0

    def objective(logits):
        p, q = softmax(logits.reshape(2, 5, 3), axis=2)
        smoothness = (tied * rel_entr(p[:, None], q[None]).sum(axis=2)).sum()
        return rel_entr(prior[0], q[0]).sum() + smoothness + rel_entr(p, prior).sum()

    expected = softmax(minimize(objective, np.zeros(30), tol=1e-10).x.reshape(2, 5, 3), axis=2)[0]
    np.testing.assert_allclose(
        gslpy.measure_propagation(weights, prior, clamped=clamped, sweeps=200).scores, expected, atol=1e-4
    )


@pytest.mark.parametrize("solver", SOLVERS.values())
def test_inputs_are_unchanged_tensors_work_and_isolated_nodes_stay_finite(solver):
    weights, seeds = random_graph(2)
    weights[[0, 7]] = weights[:, [0, 7]] = 0
    affinity, seeds = sparse.csr_array(weights, dtype=np.float32), seeds.astype(np.float32)
    before = affinity.data.copy(), seeds.copy()
    solution = solver(affinity, seeds)
    assert np.isfinite(solution.scores).all() and not solution.scores[7].any() and not solution.converged
    assert (affinity.data == before[0]).all() and (seeds == before[1]).all()
    np.testing.assert_array_equal(
        solver(torch.tensor(weights).to_sparse(), torch.tensor(seeds)).scores, solution.scores
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([[0, 1], [0, 0]], "symmetric"),
        ([[0, -1], [-1, 0]], "negative"),
        ([[0, np.nan], [np.nan, 0]], "finite"),
        ([[1]], "affinity is"),
    ],
)
def test_bad_graphs_are_refused(weights, message):
    with pytest.raises(gslpy.InputError, match=message):
        gslpy.modified_adsorption(sparse.csr_array(weights), np.eye(2))
