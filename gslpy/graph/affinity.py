"""Sparse matrices from neighbour lists."""

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, normalize_rows

_UNRELATED, _ALIKE = 0.5, 0.8  # cosines between which an edge's weight rises from nothing to full


def neighbor_affinity(neighbors: Array, cosines: Array) -> sparse.csr_array:
    """Links in both directions, mutual ones counting double. With all neighbours alike, the mean row sums to 1.

    Both arguments are (nodes, k). A frame that resembles nothing else gets no edges, and so keeps its row.
    """
    known = cosines > _UNRELATED
    indptr = np.append(0, np.cumsum(known.sum(axis=1))).astype(np.int32)
    weights = np.minimum((cosines[known] - _UNRELATED) / (_ALIKE - _UNRELATED), 1) / (2 * neighbors.shape[1])
    links = sparse.csr_array((weights, neighbors[known], indptr), (len(neighbors),) * 2)
    return links + links.T


def soft_affinity(neighbors: Array, cosines: Array, points: int, temperature: float) -> sparse.csr_array:
    """(nodes, points) weights: the softmax of each node's (nodes, k) cosines. One without neighbours has none."""
    known = neighbors >= 0
    weights = np.exp((np.where(known, cosines, -1) - np.maximum(cosines[:, :1], -1)) / np.float32(temperature)) * known
    indptr = np.append(0, np.cumsum(known.sum(axis=1))).astype(np.int32)
    return sparse.csr_array((normalize_rows(weights)[known], neighbors[known], indptr), (len(neighbors), points))


def _as_shares(links: sparse.csr_array) -> sparse.csr_array:
    links.data /= np.repeat(np.maximum(links.sum(axis=1), 1e-30), np.diff(links.indptr))
    return links


def both_ways(links: sparse.csr_array) -> sparse.csr_array:
    """Each node also hears those that chose it. Rows sum to 1, or are empty."""
    return _as_shares(links + links.T)


def along_time(links: sparse.csr_array, utterances: Array, lag: int) -> sparse.csr_array:
    """Each link also joins the frames `lag` before its two ends, and those `lag` after. Rows sum to 1, or are empty.

    Where two stretches match, one's frames tell of the other's even if they themselves are unclear.
    """
    frames = np.flatnonzero(utterances[lag:] == utterances[:-lag]).astype(np.int32)
    later = sparse.csr_array((np.ones(len(frames), np.float32), (frames, frames + lag)), links.shape)
    earlier = later.T.tocsr()
    return _as_shares(links + later @ links @ earlier + earlier @ links @ later)


def time_affinity(offsets: Array) -> sparse.csr_array:
    """Weight 1/2 between adjacent frames of an utterance."""
    weights = np.full(offsets[-1] - 1, 0.5, np.float32)
    weights[offsets[1:-1] - 1] = 0
    return sparse.diags_array([weights, weights], offsets=[1, -1], shape=(offsets[-1],) * 2, format="csr")


def neighbor_pairs(neighbors: Array, distances: Array) -> tuple[Array, Array]:
    """(nodes, k) neighbour lists as (pairs, 2), each pair once, and the pairs' distances."""
    nodes, places = np.nonzero(neighbors >= 0)
    pairs = np.sort(np.column_stack([nodes, neighbors[nodes, places]]), axis=1)
    first = np.unique(pairs[:, 0] * len(neighbors) + pairs[:, 1], return_index=True)[1]
    return pairs[first], distances[nodes, places][first]


def symmetric(pairs: Array, values: Array, nodes: int) -> sparse.csr_array:
    """Each pair's value in both directions. Zeros stay stored: they are distances, not missing edges."""
    ends = pairs.T.astype(np.int32)
    return sparse.coo_array((np.tile(values, 2), (ends.ravel(), ends[::-1].ravel())), (nodes, nodes)).tocsr()
