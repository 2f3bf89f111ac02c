from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from gslpy import InputError
from gslpy.sequence.decoding import align, decode
from gslpy.sequence.hmm import forward_backward, viterbi
from gslpy.sequence.phone_loop import PhoneLoop, count_phones
from gslpy.sequence.topology import chain, ergodic


def random_hmm(kind, rng):
    if kind == "ergodic":
        return ergodic(rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(3)))
    if kind == "chain":
        return chain(rng.uniform(0.1, 0.9, 3), np.array([1, 0, 1]))
    return PhoneLoop(rng.dirichlet(np.ones(2), 3), rng.uniform(0.1, 0.9, (2, 2))).hmm(penalty=0.3)


def all_paths(hmm, scores):
    """Every state sequence and its log weight."""
    moves = np.diag(hmm.stay) + np.diag(hmm.advance[:-1], 1)
    moves[np.ix_(hmm.bounds[1:] - 1, hmm.bounds[:-1])] += hmm.switch
    paths = np.array(list(product(range(len(moves)), repeat=len(scores))))
    with np.errstate(divide="ignore"):
        weights = np.log(
            hmm.initial[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1) * hmm.final[paths[:, -1]]
        )
    return paths, weights + scores[np.arange(len(scores)), hmm.column[paths]].sum(axis=1)


@given(st.sampled_from(["ergodic", "chain", "loop"]), st.integers(0, 999), st.integers(3, 6))
def test_forward_backward_and_viterbi_match_enumeration(kind, seed, frames):
    rng = np.random.default_rng(seed)
    hmm = random_hmm(kind, rng)
    scores = 3 * rng.standard_normal((frames, hmm.column.max() + 1)) - 50
    paths, weights = all_paths(hmm, scores)
    shares, found = np.exp(weights - logsumexp(weights)), forward_backward(hmm, scores, counts=True)
    assert found.log_likelihood == pytest.approx(logsumexp(weights))
    expected = np.einsum("p,ptc->tc", shares, np.eye(scores.shape[1])[hmm.column[paths]])
    np.testing.assert_allclose(found.occupancy, expected, atol=1e-6)
    pairs = np.zeros((len(hmm.stay),) * 2)
    np.add.at(pairs, (paths[:, :-1], paths[:, 1:]), shares[:, None])
    np.testing.assert_allclose(found.stays, np.diag(pairs) * (hmm.stay > 0), atol=1e-9)
    np.testing.assert_allclose(found.switches, pairs[np.ix_(hmm.bounds[1:] - 1, hmm.bounds[:-1])], atol=1e-9)
    best = viterbi(hmm, scores)
    assert best.log_score == pytest.approx(weights.max(), abs=1e-4)
    assert weights[(paths == best.states).all(axis=1)] == pytest.approx(weights.max(), abs=1e-4)


def test_sequences_in_one_call_are_independent():
    rng = np.random.default_rng(0)
    hmm, scores = random_hmm("loop", rng), rng.standard_normal((30, 2))
    apart = [forward_backward(hmm, part) for part in (scores[:11], scores[11:])]
    together = forward_backward(hmm, scores, np.array([0, 11, 11, 30]))
    np.testing.assert_array_equal(together.occupancy, np.vstack([part.occupancy for part in apart]))
    assert together.log_likelihood == pytest.approx(sum(part.log_likelihood for part in apart))


def test_an_hour_of_extreme_scores_stays_finite():
    rng = np.random.default_rng(0)
    loop = PhoneLoop(rng.dirichlet(np.ones(4), 5), np.full((4, 3), 0.6))
    occupancy = forward_backward(loop.hmm(), 1000 * rng.standard_normal((360_000, 4))).occupancy
    np.testing.assert_allclose(occupancy.sum(axis=1), 1, atol=1e-5)


def test_decoding_and_alignment_recover_clean_labels():
    labels = np.repeat([2, 0, 1, 0, 2], [5, 4, 3, 7, 6])
    loop, scores = count_phones([np.array([2, 0, 1, 0, 2])], [labels], 3).loop(), 9 * np.eye(3)[labels]
    for phones, bounds in (decode(loop, scores), align(loop, scores, np.array([0, 1, 0]), silence=2)):
        np.testing.assert_array_equal(np.repeat(phones, np.diff(bounds)), labels)
    assert align(loop, scores[5:19], np.array([0, 1, 0, 0]), silence=2).phones.tolist() == [0, 1, 0, 0]
    with pytest.raises(InputError, match="cannot fill 4 frames"):
        align(loop, scores[:4], np.array([0, 1]))


def test_a_phone_lasts_its_mean_duration():
    labels = np.tile(np.repeat([0, 1], [6, 12]), 500)
    stay = count_phones([np.tile([0, 1], 500)], [labels], 2).loop().stay
    np.testing.assert_allclose((1 / (1 - stay)).sum(axis=1), [6, 12], rtol=0.01)
