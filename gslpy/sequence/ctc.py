"""Forward-backward for CTC (Graves et al., 2006), over all the spellings of a text at once.

So the model's own scores choose the word pieces, the letter case, and whether a separator stands at either end.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, offsets_of
from gslpy.compute.jit import helper, kernel
from gslpy.limits import check_trellis
from gslpy.sequence.topology import Spelling

_NEGLIGIBLE = 18.0  # nats


class Alignment(NamedTuple):
    occupancy: Array  # (frames, columns), all 0 if there is no path
    log_probability: float


@helper
def _log_sum(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + np.log1p(np.exp(low - high)) if low > high - _NEGLIGIBLE else high


@kernel
def _forward(
    scores: Array, blank: int, starts: Array, columns: Array, bounds: Array, arriving: Array, first: Array, alpha: Array
) -> None:
    """A state is a node's blank, or after those an arc. arriving[bounds[n]:bounds[n + 1]] are the arcs into node n."""
    nodes = len(first)
    for node in range(nodes):
        alpha[0, node] = scores[0, blank] if first[node] else -np.inf
    for arc in range(len(starts)):
        alpha[0, nodes + arc] = scores[0, columns[arc]] if first[starts[arc]] else -np.inf
    for t in range(1, len(scores)):
        before = alpha[t - 1]
        for node in range(nodes):
            total = before[node]
            for place in range(bounds[node], bounds[node + 1]):
                total = _log_sum(total, before[nodes + arriving[place]])
            alpha[t, node] = total + scores[t, blank]
        for arc in range(len(starts)):
            node = starts[arc]
            total = _log_sum(before[nodes + arc], before[node])
            for place in range(bounds[node], bounds[node + 1]):
                if columns[arriving[place]] != columns[arc]:  # a token said twice needs a blank between
                    total = _log_sum(total, before[nodes + arriving[place]])
            alpha[t, nodes + arc] = total + scores[t, columns[arc]]


def _alphas(spelling: Spelling, scores: Array, blank: int) -> tuple[Array, float]:
    starts, ends, columns, first, last = spelling
    check_trellis(len(scores), len(first) + len(starts))
    alpha = np.empty((len(scores), len(first) + len(starts)))
    bounds = offsets_of(np.bincount(ends, minlength=len(first)))
    _forward(np.ascontiguousarray(scores, np.float32), blank, starts, columns, bounds, np.argsort(ends), first, alpha)
    return alpha, float(np.logaddexp.reduce(alpha[-1, np.append(last, last[ends])]))


def log_probability(spelling: Spelling, scores: Array, blank: int) -> float:
    """Of the text, under (frames, columns) log posteriors. It is -inf if the frames are too few."""
    return _alphas(spelling, scores, blank)[1]


def align(spelling: Spelling, scores: Array, blank: int) -> Alignment:
    """Each column's probability at each frame, given the text."""
    alpha, total = _alphas(spelling, scores, blank)
    if total == -np.inf:
        return Alignment(np.zeros(scores.shape, np.float32), total)
    column = np.append(np.full(len(spelling.first), blank), spelling.columns)
    alpha += _alphas(spelling.reversed(), scores[::-1], blank)[0][::-1]
    alpha -= scores[:, column]  # which both passes have counted
    frames, states = np.nonzero(alpha > total - _NEGLIGIBLE)
    shares = np.exp(alpha[frames, states] - total).astype(np.float32)
    return Alignment(sparse.coo_array((shares, (frames, column[states])), scores.shape).toarray(), total)
