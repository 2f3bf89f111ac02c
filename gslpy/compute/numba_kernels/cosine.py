"""The largest dot products between queries and the points of the cells that they probe."""

from functools import partial
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.lanes import (
    add_products,
    as_products,
    fill,
    first_bit,
    greater_bits,
    load,
    prefetch,
    spread,
    store,
)
from gslpy.compute.layout import LANES, aligned_empty
from gslpy.compute.numba_kernels.largest import empty_lists, keep_largest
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


@helper
def _products(queries: Array, group: tuple[int, int, int, int], tiles: Array, at: int, out: Array) -> None:
    """Four queries times a tile of 32 points, with all the sums in registers."""
    width = queries.shape[1]
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = fill(0)
    for column in range(width):
        low, high = load(tiles, at + column * _TILE), load(tiles, at + column * _TILE + LANES)
        value = spread(queries, group[0] * width + column)
        a0, a1 = add_products(tiles, value, low, a0), add_products(tiles, value, high, a1)
        value = spread(queries, group[1] * width + column)
        b0, b1 = add_products(tiles, value, low, b0), add_products(tiles, value, high, b1)
        value = spread(queries, group[2] * width + column)
        c0, c1 = add_products(tiles, value, low, c0), add_products(tiles, value, high, c1)
        value = spread(queries, group[3] * width + column)
        d0, d1 = add_products(tiles, value, low, d0), add_products(tiles, value, high, d1)
    store(out, 0, as_products(tiles, a0))
    store(out, LANES, as_products(tiles, a1))
    store(out, 2 * LANES, as_products(tiles, b0))
    store(out, 3 * LANES, as_products(tiles, b1))
    store(out, 4 * LANES, as_products(tiles, c0))
    store(out, 5 * LANES, as_products(tiles, c1))
    store(out, 6 * LANES, as_products(tiles, d0))
    store(out, 7 * LANES, as_products(tiles, d1))


@helper
def _above(products: Array, row: int, floor: Any) -> int:
    """A bit for each point of a tile."""
    low, high = load(products, row * _TILE), load(products, row * _TILE + LANES)
    return greater_bits(low, floor) | greater_bits(high, floor) << LANES


@helper
def _prefetch_row(matrix: Array, row: int) -> None:
    for at in range(row * matrix.shape[1], (row + 1) * matrix.shape[1] + LANES - 1, LANES):
        prefetch(matrix, min(at, (row + 1) * matrix.shape[1] - 1))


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
    k: int,
    best: Array,
    found: Array,
    tiles: Array,
    first: int,
    last: int,
) -> None:
    width = points.shape[1]
    too_close = np.uintp(2 * gap)
    cell_starts = np.empty(count + 1, np.int64)
    members = np.empty(len(points), np.int32)
    _bucket(cells, cell_starts, members)
    starts = np.empty(count + 1, np.int64)
    askers = np.empty((last - first) * probes.shape[1], np.int32)
    keys = np.empty(len(askers), np.int32)
    products = np.empty(4 * _TILE, np.float32)
    # Each query's nearest cell goes first: with a high threshold, little else needs a second look.
    for low, high in ((0, 1), (1, probes.shape[1])):
        for query in range(last - first):
            for probe in range(low, high):
                keys[query * (high - low) + probe - low] = probes[first + query, probe]
        _bucket(keys[: (last - first) * (high - low)], starts, askers)
        for asker in range(starts[count]):
            askers[asker] = first + np.uint32(askers[asker]) // np.uint32(high - low)
        for cell in range(count):
            begin = cell_starts[cell]
            size = cell_starts[cell + 1] - cell_starts[cell]
            end = starts[cell + 1]
            if starts[cell] == end:
                continue
            for slot in range(size):
                member, top = np.uintp(members[begin + slot]), np.uintp(slot // _TILE * width)
                for column in range(np.uintp(width)):
                    tiles[top + column, np.uintp(slot % _TILE)] = points[member, column]
            for asker in range(starts[cell], end, 4):
                group = (
                    askers[asker],
                    askers[min(asker + 1, end - 1)],
                    askers[min(asker + 2, end - 1)],
                    askers[min(asker + 3, end - 1)],
                )
                for later in range(asker + 4, min(asker + 8, end)):
                    _prefetch_row(queries, askers[later])
                    _prefetch_row(best, askers[later])
                    _prefetch_row(found, askers[later])
                for slot in range(0, size, _TILE):
                    _products(queries, group, tiles, slot * width, products)
                    bits = 0
                    for row in range(4):
                        bits |= _above(products, row, spread(best, group[row] * best.shape[1] + k - 1))
                    bits &= (1 << min(size - slot, _TILE)) - 1
                    while bits:  # a point that any query wants is offered to all four, whose work then overlaps
                        lane = first_bit(bits)
                        bits &= bits - 1
                        point = members[np.uintp(begin + slot + lane)]
                        time = times[np.uintp(point)] + gap if gap >= 0 else 0
                        for row in range(4):
                            value = products[np.uintp(row * _TILE + lane)]
                            close = gap >= 0 and np.uintp(time - asked[np.uintp(group[row])]) <= too_close
                            value = np.float32(-np.inf) if close | (asker + row >= end) else value
                            keep_largest(best, found, group[row], value, point)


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

    The vectors are float32, or `quantised`. `times` are the queries' and the points'. With `gap` >= 0, pairs within
    it are left out. Places that cannot be filled hold -1.
    """
    if points.dtype == np.int16:
        queries, points = queries.view(np.int32), points.view(np.int32)
    best, found = empty_lists(len(queries), k)
    count = int(max(probes.max(), cells.max())) + 1
    scan = partial(_scan, queries, probes, points, cells, count, *times, gap, k, best, found)
    tile_rows = (int(np.bincount(cells).max()) // _TILE + 1) * points.shape[1]
    parallel_ranges(lambda *span: scan(aligned_empty(tile_rows, _TILE).view(points.dtype), *span), len(queries), 8192)
    return found[:, :k].copy(), best[:, :k].copy()
