"""The largest dot products between queries and the points of the cells that they probe."""

from functools import partial

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.lanes import fill, first_bit, greater_bits, load, multiply_add, spread, store
from gslpy.compute.layout import LANES, aligned_empty
from gslpy.compute.threads import parallel_ranges

_TILE = 2 * LANES


@helper
def _bucket(keys: Array, starts: Array, members: Array) -> None:
    """A counting sort: members[starts[c]:starts[c + 1]] become the positions where `keys` is c."""
    for cell in range(len(starts)):
        starts[cell] = 0
    for key in keys:
        starts[key] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for position in range(len(keys) - 1, -1, -1):
        starts[keys[position]] -= 1
        members[starts[keys[position]]] = position


@kernel
def _scan(
    queries: Array,
    probes: Array,
    points: Array,
    cells: Array,
    count: int,
    asked: Array,
    times: Array,
    gap: int,
    best: Array,
    found: Array,
    tiles: Array,
    first: int,
    last: int,
) -> None:
    width = points.shape[1]
    k = best.shape[1]
    cell_starts = np.empty(count + 1, np.int64)
    members = np.empty(len(points), np.int64)
    _bucket(cells, cell_starts, members)
    starts = np.empty(count + 1, np.int64)
    askers = np.empty((last - first) * probes.shape[1], np.int64)
    keys = np.empty(len(askers), np.int32)
    products = np.empty(4 * _TILE, np.float32)
    # Each query's nearest cell goes first: with a high threshold, little else needs a second look.
    for low, high in ((0, 1), (1, probes.shape[1])):
        for query in range(last - first):
            for probe in range(low, high):
                keys[query * (high - low) + probe - low] = probes[first + query, probe]
        _bucket(keys[: (last - first) * (high - low)], starts, askers)
        for cell in range(count):
            begin = cell_starts[cell]
            size = cell_starts[cell + 1] - cell_starts[cell]
            end = starts[cell + 1]
            if starts[cell] == end:
                continue
            for slot in range(size):
                for column in range(width):
                    tiles[slot // _TILE * width + column, slot % _TILE] = points[members[begin + slot], column]
            for asker in range(starts[cell], end, 4):
                group = (
                    first + askers[asker] // (high - low),
                    first + askers[min(asker + 1, end - 1)] // (high - low),
                    first + askers[min(asker + 2, end - 1)] // (high - low),
                    first + askers[min(asker + 3, end - 1)] // (high - low),
                )
                for slot in range(0, size, _TILE):
                    _products(queries, group, tiles, slot * width, products)
                    for row in range(min(4, end - asker)):
                        query = group[row]
                        floor = spread(best, query * k + k - 1)
                        bits = greater_bits(load(products, row * _TILE), floor)
                        bits |= greater_bits(load(products, row * _TILE + LANES), floor) << LANES
                        bits &= (1 << min(size - slot, _TILE)) - 1
                        while bits:
                            lane = first_bit(bits)
                            bits &= bits - 1
                            value, point = products[row * _TILE + lane], members[begin + slot + lane]
                            if value > best[query, k - 1] and (gap < 0 or abs(asked[query] - times[point]) > gap):
                                keep_largest(best, found, query, value, point)


@helper
def keep_largest(best: Array, found: Array, row: int, value: float, index: int) -> None:
    """Put `value` into a row that is sorted downwards, in place of its last entry."""
    place = best.shape[1] - 1
    while place > 0 and best[row, place - 1] < value:
        best[row, place], found[row, place] = best[row, place - 1], found[row, place - 1]
        place -= 1
    best[row, place], found[row, place] = value, index


@helper
def _products(queries: Array, group: tuple[int, int, int, int], tiles: Array, at: int, out: Array) -> None:
    """Four queries times a tile of 32 points, with all the sums in registers."""
    width = queries.shape[1]
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = fill(0)
    for column in range(width):
        low, high = load(tiles, at + column * _TILE), load(tiles, at + column * _TILE + LANES)
        value = spread(queries, group[0] * width + column)
        a0, a1 = multiply_add(value, low, a0), multiply_add(value, high, a1)
        value = spread(queries, group[1] * width + column)
        b0, b1 = multiply_add(value, low, b0), multiply_add(value, high, b1)
        value = spread(queries, group[2] * width + column)
        c0, c1 = multiply_add(value, low, c0), multiply_add(value, high, c1)
        value = spread(queries, group[3] * width + column)
        d0, d1 = multiply_add(value, low, d0), multiply_add(value, high, d1)
    store(out, 0, a0)
    store(out, LANES, a1)
    store(out, 2 * LANES, b0)
    store(out, 3 * LANES, b1)
    store(out, 4 * LANES, c0)
    store(out, 5 * LANES, c1)
    store(out, 6 * LANES, d0)
    store(out, 7 * LANES, d1)


def cosine_scan(
    queries: Array,
    probes: Array,
    points: Array,
    cells: Array,
    times: tuple[Array, Array],
    gap: int,
    k: int,
    device: str,
) -> tuple[Array, Array]:
    """For each query, the `k` points of its `probes` with the largest products, and those products.

    `times` are the queries' and the points'. With `gap` >= 0, pairs within it are left out. Places
    that cannot be filled hold -1.
    """
    best = np.full((len(queries), k), -np.inf, np.float32)
    found = np.full((len(queries), k), -1, np.int32)
    scan = partial(
        _scan, queries, probes, points, cells, int(max(probes.max(), cells.max())) + 1, *times, gap, best, found
    )
    tile_rows = (int(np.bincount(cells).max()) // _TILE + 1) * points.shape[1]
    parallel_ranges(lambda *span: scan(aligned_empty(tile_rows, _TILE), *span), len(queries), 8192)
    return found, best
