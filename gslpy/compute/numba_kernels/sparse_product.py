"""Repeated products of a sparse matrix with a dense one."""

from functools import partial
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.lanes import fill, larger, largest, load, multiply_add, prefetch, spread, store, total
from gslpy.compute.layout import LANES, aligned_empty, padded
from gslpy.compute.threads import parallel_ranges

_AHEAD = np.uintp(16)  # edges, at which a row is sent for
_GRAIN = 100_000  # edges worth a thread's while


@helper
def _normalize(scores: Array, start: int, width: int) -> None:
    sums = fill(0)
    for at in range(start, start + width, LANES):
        sums = sums + load(scores, at)
    if total(sums) > 1e-37:
        for at in range(start, start + width, LANES):
            store(scores, at, load(scores, at) * fill(1 / total(sums)))


@kernel
def _sweep_rows(
    indptr: Array,
    indices: Array,
    weights: Array,
    base: Array,
    scores: Array,
    out: Array,
    before: bool,
    after: bool,
    measure: bool,
    first: int,
    last: int,
) -> float:
    width, change = scores.shape[1], fill(0)
    kept, end = fill(not before), np.uintp(len(indices) - 1)
    for row in range(first, last):
        start, column = row * width, 0
        edges = range(np.uintp(indptr[row]), np.uintp(indptr[row + 1]))
        while column + 3 * LANES <= width:  # one pass over the edges serves 48 classes
            own = start + column
            a, b, c = load(base, own) * kept, load(base, own + LANES) * kept, load(base, own + 2 * LANES) * kept
            for edge in edges:
                later = indices[min(edge + _AHEAD, end)] * width + column
                for part in range(3):
                    prefetch(scores, later + part * LANES)
                weight, at = spread(weights, edge), indices[edge] * width + column
                a = multiply_add(weight, load(scores, at), a)
                b = multiply_add(weight, load(scores, at + LANES), b)
                c = multiply_add(weight, load(scores, at + 2 * LANES), c)
            store(out, start + column, a)
            store(out, start + column + LANES, b)
            store(out, start + column + 2 * LANES, c)
            column += 3 * LANES
        while column < width:
            a = load(base, start + column) * kept
            for edge in edges:
                a = multiply_add(spread(weights, edge), load(scores, indices[edge] * width + column), a)
            store(out, start + column, a)
            column += LANES
        if before:
            _normalize(out, start, width)
            for at in range(start, start + width, LANES):
                store(out, at, load(out, at) + load(base, at))
        if after:
            _normalize(out, start, width)
        for at in range(start, start + width * measure, LANES):
            new, old = load(out, at), load(scores, at)
            change = larger(change, larger(new - old, old - new))
    return largest(change)


def sweep(
    matrix: Any, base: Array, scores: Array, count: int, before: bool, after: bool, device: str
) -> tuple[Array, float]:
    """`scores = matrix @ scores + base`, `count` times; also the last sweep's largest change.

    `before` and `after` scale rows to sum 1 before and after `base` is added.
    """
    rows, columns = scores.shape
    graph = (
        np.ascontiguousarray(matrix.indptr, np.int32),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.data, np.float32),
    )
    base, scores = padded(base), padded(scores)
    out, change = aligned_empty(*scores.shape), 0.0
    grain = _GRAIN * rows // max(matrix.nnz, 1)
    for number in range(1, count + 1):
        one = partial(_sweep_rows, *graph, base, scores, out, before, after, number == count)
        change = max(parallel_ranges(one, rows, grain))
        scores, out = out, scores
    return scores[:, :columns], change
