"""Exact Jensen-Shannon search: sixteen neighbouring queries walk the tree together, one in each lane."""

import math
from functools import partial

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.lanes import (
    fill,
    first_bit,
    greater_bits,
    larger,
    load,
    logarithm,
    multiply_add,
    smaller,
    spread,
    store,
    total,
)
from gslpy.compute.layout import LANES, SLACK, Tree, aligned_empty
from gslpy.compute.numba_kernels.largest import empty_lists, keep_largest
from gslpy.compute.threads import parallel_ranges
from gslpy.limits import check_edges

_TO_DISTANCE = 2 / math.log(2)  # JS >= (ln 2 / 2) |sqrt p - sqrt q|^2
_GRAIN = 64  # packets


@helper
def _mixture_entropy(probabilities: Array, a: int, b: int) -> float:
    width, sums = probabilities.shape[1], fill(0)
    for column in range(0, width, LANES):
        mean = (load(probabilities, a * width + column) + load(probabilities, b * width + column)) * fill(0.5)
        sums = multiply_add(mean, logarithm(mean), sums)
    return -total(sums)


@kernel
def _entropies(probabilities: Array, out: Array) -> None:
    for point in range(len(out)):
        out[point] = _mixture_entropy(probabilities, point, point)


@helper
def _reaches(packet: Array, boxes: Array, node: int, reach: Array) -> int:
    """The lanes whose query may have a neighbour in the node's box.

    For roots x and y, a column adds at least (x - y)² (1 - t² / 3) / 2 to the divergence, with
    t = (x - y) / (x + y). That is tighter than the bound by ln 2, and worth its division here.
    """
    width = len(packet)
    at, even, odd = 2 * node * width, fill(0), fill(0)
    for column in range(width):
        query = load(packet, column * LANES)
        nearest = smaller(larger(query, spread(boxes, at + column)), spread(boxes, at + width + column))
        square, both = (nearest - query) * (nearest - query), nearest + query
        share = multiply_add(square / multiply_add(both, both, fill(1e-20)), fill(-1 / 3), fill(1))
        even, odd = odd, multiply_add(square, share, even)
    return greater_bits(load(reach, 0) * fill(2 / _TO_DISTANCE), even + odd)


@helper
def _distances(packet: Array, roots: Array, point: int, out: Array) -> None:
    """Squared distances from the packet to eight consecutive points of the unit sphere."""
    width = len(packet)
    a = b = c = d = e = f = g = h = fill(0)
    for at in range(point * width, (point + 1) * width):
        query = load(packet, (at - point * width) * LANES)
        a = multiply_add(query, spread(roots, at), a)
        b = multiply_add(query, spread(roots, at + width), b)
        c = multiply_add(query, spread(roots, at + 2 * width), c)
        d = multiply_add(query, spread(roots, at + 3 * width), d)
        e = multiply_add(query, spread(roots, at + 4 * width), e)
        f = multiply_add(query, spread(roots, at + 5 * width), f)
        g = multiply_add(query, spread(roots, at + 6 * width), g)
        h = multiply_add(query, spread(roots, at + 7 * width), h)
    for row, product in enumerate((a, b, c, d, e, f, g, h)):
        store(out, row * LANES, larger(multiply_add(product, fill(-2), fill(2)), fill(0)))


@kernel
def _walk(
    probabilities: Array,
    roots: Array,
    nodes: Array,
    boxes: Array,
    entropies: Array,
    radius: float,
    k: int,
    best: Array,
    found: Array,
    packet: Array,
    first: int,
    last: int,
) -> tuple[int, int]:
    """Search for packets first..last.

    With a negative `radius`, rows of `best` (negated divergences) and `found` gather each point's `k` nearest.
    Otherwise they gather pairs within the radius, each once, until they may be full. Returns the next
    packet and the number of pairs.
    """
    points, pairs = nodes[0, 1], 0
    stack = np.empty(len(nodes) + 1, np.int64)
    reach, distances = np.empty(LANES, np.float32), np.empty(8 * LANES, np.float32)
    candidates, divergences = np.empty(LANES**2, np.uint8), np.empty(LANES**2, np.float32)
    for number in range(first, last):
        start = number * LANES
        if radius >= 0 and pairs + LANES * (points - start) >= len(best):
            return number, pairs
        for lane in range(LANES):
            reach[lane] = -1 if start + lane >= points else 9 if radius < 0 else (radius + SLACK) * _TO_DISTANCE
            for column in range(len(packet)):
                packet[column, lane] = roots[start + lane, column]
        # Stack the siblings on the way down, so that the walk starts at the packet's own leaf.
        node = depth = 0
        while nodes[node, 2]:
            child = nodes[node, 2]
            side = 1 if start >= nodes[child, 1] else 0
            if radius < 0 or side == 0:
                stack[depth] = child + 1 - side
                depth += 1
            node = child + side
        stack[depth] = node
        while depth >= 0:
            node = stack[depth]
            depth -= 1
            if not _reaches(packet, boxes, node, reach):
                continue
            if nodes[node, 2]:
                stack[depth + 1], stack[depth + 2] = nodes[node, 2] + 1, nodes[node, 2]
                depth += 2
                continue
            # Three short loops, since a branch between two logarithms would stall the processor.
            leaf, count = nodes[node, 0], 0
            for group in (0, 8):
                _distances(packet, roots, leaf + group, distances)
                for slot in range(group, min(group + 8, points - leaf), 4):
                    bits = 0
                    for row in range(4):
                        bits |= (
                            greater_bits(load(reach, 0), load(distances, (slot - group + row) * LANES)) << row * LANES
                        )
                    while bits:
                        candidates[count] = slot * LANES + first_bit(bits)
                        bits &= bits - 1
                        count += 1
            for at in range(count):
                query, point = start + candidates[at] % LANES, leaf + candidates[at] // LANES
                own = (entropies[query] + entropies[point]) * np.float32(0.5)
                divergences[at] = max(_mixture_entropy(probabilities, query, point) - own, np.float32(0))
            for at in range(count):
                query, point = start + candidates[at] % LANES, leaf + candidates[at] // LANES
                if radius >= 0:
                    best[pairs, 0], found[pairs, 0], found[pairs, 1] = divergences[at], query, point
                    pairs += (divergences[at] <= radius) & (query < point) & (point < points)
                elif -divergences[at] > best[query, k - 1] and query != point and point < points:
                    keep_largest(best, found, query, -divergences[at], point)
                    reach[query - start] = min(9, (-best[query, k - 1] - SLACK) * _TO_DISTANCE)
    return last, pairs


def _walker(tree: Tree) -> partial[tuple[int, int]]:
    entropies = np.empty(len(tree.roots), np.float32)
    _entropies(tree.probabilities, entropies)
    return partial(_walk, tree.probabilities, tree.roots, tree.nodes, tree.boxes, entropies)


def divergence_nearest(tree: Tree, k: int, device: str) -> tuple[Array, Array]:
    """Each point's `k` nearest other points and their divergences, numbered in the tree's order."""
    points, walk = len(tree.order), _walker(tree)
    best, found = empty_lists(points, k)
    parallel_ranges(
        lambda *span: walk(-1.0, k, best, found, aligned_empty(tree.roots.shape[1], LANES), *span),
        len(tree.roots) // LANES,
        _GRAIN,
    )
    return found[:, :k].copy(), -best[:, :k]


def divergence_within(tree: Tree, radius: float, device: str) -> tuple[Array, Array]:
    """The (pairs, 2) points within `radius` of each other, each pair once, and their divergences."""
    walk, room = _walker(tree), 2 * LANES * len(tree.order) + 2**16
    counts: list[int] = []

    def gather(first: int, last: int) -> list[tuple[Array, Array]]:
        pieces = []
        best, found = np.empty((room, 1), np.float32), np.empty((room, 2), np.int32)
        while first < last:
            first, count = walk(float(radius), 0, best, found, aligned_empty(tree.roots.shape[1], LANES), first, last)
            counts.append(count)
            check_edges(2 * sum(counts))
            pieces.append((found[:count].copy(), best[:count, 0].copy()))
        return pieces

    pieces = [piece for part in parallel_ranges(gather, len(tree.roots) // LANES, _GRAIN) for piece in part]
    return np.concatenate([pairs for pairs, _ in pieces]), np.concatenate([values for _, values in pieces])
