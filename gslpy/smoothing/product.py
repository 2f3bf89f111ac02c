"""The product of the first pass and the polls. It is worked out a frame at a time, so wide rows stay in the cache."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import TINY, Array
from gslpy.compute.jit import kernel
from gslpy.compute.lanes import exponential, fill, larger, largest, load, logarithm, multiply_add, store, total
from gslpy.compute.layout import LANES, padded
from gslpy.smoothing.poll import Ballots, Poll, speaker_bias
from gslpy.smoothing.spans import Span

_COMMONNESS = 0.62  # the power of a column's share of all votes that is divided out
_LEAST_VOTE, _LEAST_SPREAD = 0.002, 0.4  # added to what is heard of each column, and spread over them
_LEAST_SHARE = 0.04  # of an even share, added to each column's

_Rows = tuple[Array, Array, Array]  # of a sparse matrix: where each starts, its columns and its values


@kernel
def _multiply(
    posteriors: Array,
    start: int,
    step: int,
    graph: _Rows,
    votes: _Rows,
    power: float,
    weight: float,
    least: float,
    by_column: Array,
    scratch: Array,
    out: Array,
) -> None:
    """`by_column` has a row for frames that hear nobody, and one for the others. Both are padded with -1e30."""
    columns, width = posteriors.shape[1], by_column.shape[1]
    scores, heard = scratch[0], scratch[1]
    for row in range(len(posteriors)):
        frame = start + step * row
        first, end = np.uintp(graph[0][frame]), np.uintp(graph[0][frame + 1])
        for edge in range(first, end):
            voter, share = np.uintp(graph[1][edge]), graph[2][edge]
            for entry in range(np.uintp(votes[0][voter]), np.uintp(votes[0][voter + np.uintp(1)])):
                heard[np.uintp(votes[1][entry])] += share * votes[2][entry]
        for column in range(columns):
            scores[column] = posteriors[row, column]
        peak = fill(-np.inf)
        for at in range(0, width, LANES):
            own = logarithm(larger(load(scores, at), fill(TINY)))
            score = multiply_add(fill(power), own, load(by_column, width * (end > first) + at))
            score = multiply_add(fill(weight), logarithm(load(heard, at) + fill(least)), score)
            peak = larger(peak, score)
            store(scores, at, score)
            store(heard, at, fill(0))
        peak, sums = fill(largest(peak)), fill(0)
        for at in range(0, width, LANES):
            store(scores, at, exponential(load(scores, at) - peak))
            sums = sums + load(scores, at)
        scale = np.float32(1 / total(sums))
        for column in range(columns):
            out[row, column] = scale * scores[column]


def _rows(matrix: sparse.csr_array) -> _Rows:
    starts, columns = (values.astype(np.int32, copy=False) for values in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data.astype(np.float32, copy=False)


class _Factor(NamedTuple):
    """Posteriors in proportion to exp(power log posteriors + weight log (heard + least) + by_column)."""

    graph: _Rows
    votes: _Rows
    power: float
    weight: float
    least: float
    by_column: Array

    @classmethod
    def of(cls, poll: Poll, shares: Array, power: float, weight: float, by_column: Array | float) -> _Factor:
        """What is heard counts against what is heard anywhere, which is `shares`."""
        columns = len(shares)
        usual = _COMMONNESS * np.log(shares + _LEAST_SHARE / columns)
        rows = padded(np.outer([0, -weight], usual) + by_column)
        rows[:, columns:] = -1e30
        return cls(_rows(poll.graph), _rows(poll.votes), power, weight, _LEAST_VOTE + _LEAST_SPREAD / columns, rows)

    def __call__(self, posteriors: Array, span: Span) -> Array:
        out = np.empty(posteriors.shape, np.float32)
        scratch = padded(np.zeros_like(self.by_column))
        _multiply(np.ascontiguousarray(posteriors, np.float32), span.start, span.step, *self, scratch, out)
        return out


def own_power(weight: float) -> float:
    """The power of a product whose neighbours have that weight, at which it keeps the first pass's contrast."""
    return min(1.0, 1 / (0.8 + 0.47 * weight))


def _priors(log_priors: Array) -> Array:
    """A class that was never seen has 0 for its logarithm."""
    priors = np.exp(log_priors, dtype=np.float64) * ((log_priors < 0) | (not log_priors.any()))
    return np.asarray(priors / priors.sum())


class Product(NamedTuple):
    """For all the frames of some ballots. It is applied to a part of them at a time."""

    factors: list[_Factor]
    alone: Array  # (frames,) whether nobody is heard, and so nothing changes

    @classmethod
    def of(
        cls,
        ballots: Ballots,
        own: Poll,
        kept: Poll | None,
        log_priors: Array | None,
        vote_weight: float,
        seed_weight: float,
        bias_weight: float,
    ) -> Product:
        """`own` is the poll of the span's frames, and `kept` that of seeds. A decoder will subtract `log_priors`."""
        priors = None if log_priors is None else _priors(log_priors)
        weights = vote_weight * own.trust, seed_weight * kept.trust if kept else 0.0
        terms = [(poll, weight) for poll, weight in zip((own, kept), weights) if poll and weight]
        power = own_power(sum(weights))
        by_column: Array | float = 0.0
        if log_priors is not None and priors is not None:
            by_column = (1 - power) * log_priors - bias_weight * speaker_bias(own, ballots, priors)
            terms = terms or [(own, 0.0)]
        factors: list[_Factor] = []
        for poll, weight in terms:
            shares = poll.shares(poll.votes, ballots, priors)
            factors.append(_Factor.of(poll, shares, 1.0 if factors else power, power * weight, by_column))
            by_column = 0.0
        return cls(factors, (np.diff(own.graph.indptr) == 0) & (kept is None))

    def apply(self, span: Span) -> Span:
        if not self.factors:
            return span
        posteriors = span.posteriors
        for factor in self.factors:
            posteriors = factor(posteriors, span)
        alone = np.flatnonzero(self.alone[span.start :: span.step][: len(posteriors)])
        posteriors[alone] = span.posteriors[alone]
        return span._replace(posteriors=posteriors)
