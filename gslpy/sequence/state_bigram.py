"""A bigram over tied states, counted from alignments. It stands in for a decoding graph: it knows which states can
follow which, but no words."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from gslpy.arrays import Array
from gslpy.compute.jit import kernel

_UNSEEN = 0.1  # a count for each state, which all successors share by their priors
_STAY = 0.5  # and one for its self-loop
_BEAM = 12.0


def count_pairs(alignments: Iterable[Array], states: int) -> sparse.csr_array:
    """How often each state follows each other, from one frame to the next."""
    pairs = np.concatenate([np.zeros((2, 0), int), *(np.stack([own[:-1], own[1:]]) for own in alignments)], axis=1)
    pairs = pairs[:, (pairs >= 0).all(axis=0)]
    return sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (states, states)).tocsr()


@kernel
def _viterbi(
    scores: Array, indptr: Array, successors: Array, weights: Array, backoff: Array, unigram: Array, beam: float
) -> Array:
    frames, states = scores.shape
    sources = np.empty((frames, states), np.uint16)
    best = unigram + scores[0]
    for frame in range(1, frames):
        leaving = best + backoff
        source = leaving.argmax()
        arriving = unigram + leaving[source]
        sources[frame] = source
        top = best.max()
        for state in range(states):
            if best[state] > top - beam:
                for edge in range(indptr[state], indptr[state + 1]):
                    if best[state] + weights[edge] > arriving[successors[edge]]:
                        arriving[successors[edge]] = best[state] + weights[edge]
                        sources[frame, successors[edge]] = state
        best = arriving + scores[frame] - top
    path = np.empty(frames, np.int64)
    path[-1] = best.argmax()
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = sources[frame, path[frame]]
    return path


class StateBigram:
    def __init__(self, pairs: sparse.csr_array):
        states = pairs.shape[0]
        pairs = sparse.csr_array(pairs + _STAY * sparse.eye_array(states))
        pairs.eliminate_zeros()
        totals = pairs.sum(axis=1) + _UNSEEN
        self.edges = pairs.indptr.astype(np.int32), pairs.indices.astype(np.int32)
        self.weights = np.log(pairs.data / np.repeat(totals, np.diff(pairs.indptr)), dtype=np.float32)
        self.backoff = np.log(_UNSEEN / totals, dtype=np.float32)
        self.unigram = np.log(totals / totals.sum(), dtype=np.float32)

    def best_path(self, scores: Array, beam: float = _BEAM) -> Array:
        """A state for each row of (frames, states) log likelihoods. A step may back off past its edge."""
        scores = np.ascontiguousarray(scores, np.float32)
        return np.asarray(_viterbi(scores, *self.edges, self.weights, self.backoff, self.unigram, beam))
