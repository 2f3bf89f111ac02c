"""Each query's largest values so far, in falling order, and the points that gave them."""

from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper
from gslpy.compute.lanes import fill, fill_bits, larger, load, shifted, smaller, store, where_less
from gslpy.compute.layout import LANES, aligned_empty, round_up


def empty_lists(queries: int, k: int) -> tuple[Array, Array]:
    """Their rows are whole lanes, of which the first `k` places count."""
    best, found = (aligned_empty(queries, round_up(k)).view(kind) for kind in (np.float32, np.int32))
    best[:], found[:] = -np.inf, -1
    return best, found


@helper
def _insert(best: Array, found: Array, at: int, new: Any, before: Any) -> Any:
    """Into one lane's worth of a row. `new` and `before` are values with their points, as is what was there."""
    own, own_found = load(best, at), load(found, at)
    left, left_found = shifted(before[0], own), shifted(before[1], own_found)
    store(best, at, larger(own, smaller(left, new[0])))
    store(found, at, where_less(left, new[0], left_found, where_less(own, new[0], new[1], own_found)))
    return own, own_found


@helper
def keep_largest(best: Array, found: Array, row: int, value: float, point: int) -> None:
    """The row's last entry drops out. Every place is compared at once, so there is no branch to guess wrong."""
    start, width = row * best.shape[1], best.shape[1]
    new = fill(value), fill_bits(point)
    before = _insert(best, found, start, new, (fill(np.inf), new[1]))
    if width > LANES:  # two turns of the loop, written out: most rows have no more, and entering it costs as much
        before = _insert(best, found, start + LANES, new, before)
        for at in range(start + 2 * LANES, start + width, LANES):
            before = _insert(best, found, at, new, before)
