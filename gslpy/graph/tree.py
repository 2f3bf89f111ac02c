"""A tree of boxes over the square roots of distributions, for the exact Jensen-Shannon search."""

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.layout import LANES, Tree, aligned_empty, round_up

_SAMPLE = 96  # points that decide a node's split


@helper
def _select(keys: Array, order: Array, low: int, high: int, place: int) -> None:
    """Quickselect: permute low..high (inclusive) so that no key before `place` exceeds one from it on."""
    while low < high:
        pivot, left, right = keys[(low + high) // 2], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if place <= right:
            high = right
        elif place >= left:
            low = left
        else:
            return


@kernel
def _split(points: Array, order: Array, nodes: Array) -> None:
    """Cut each node along its widest column, between that column's two means, at a multiple of LANES."""
    width, count = points.shape[1], 1
    keys, sums, squares = (np.empty(len(order), np.float32), np.empty(width, np.float32), np.empty(width, np.float32))
    nodes[0, 1] = len(order)
    stack, depth = np.empty(len(nodes), np.int64), 0
    stack[0] = 0
    while depth >= 0:
        node = stack[depth]
        depth -= 1
        first, end = nodes[node, 0], nodes[node, 1]
        if end - first <= LANES:
            continue
        sample = range(first, end, max(1, (end - first) // _SAMPLE))
        taken, widest, most = 0, 0, -1.0
        for column in range(width):
            sums[column] = squares[column] = 0
        for place in sample:
            taken += 1
            point = points[order[place]]
            for column in range(width):
                sums[column] += np.sqrt(point[column])
                squares[column] += point[column]
        for column in range(width):
            if squares[column] - sums[column] ** 2 / taken > most:
                widest, most = column, squares[column] - sums[column] ** 2 / taken
        for place in range(first, end):
            keys[place] = np.sqrt(points[order[place], widest])
        cut, below = sums[widest] / taken, 0
        for _ in range(3):
            low, high, below = 0.0, 0.0, 0
            for place in range(first, end):
                below += keys[place] < cut
                low += keys[place] if keys[place] < cut else 0
                high += keys[place]
            cut = (low / max(below, 1) + (high - low) / max(end - first - below, 1)) / 2
        packets = (end - first + LANES - 1) // LANES
        least = max(1, packets // 64)  # keeps the depth logarithmic, even among identical points
        middle = first + LANES * min(max((below + LANES // 2) // LANES, least), packets - least)
        _select(keys, order, first, end - 1, middle)
        nodes[node, 2] = count
        nodes[count, 0], nodes[count, 1], nodes[count + 1, 0], nodes[count + 1, 1] = (first, middle, middle, end)
        stack[depth + 1], stack[depth + 2] = count + 1, count
        count, depth = count + 2, depth + 2


@kernel
def _fill(points: Array, order: Array, probabilities: Array, roots: Array, nodes: Array, boxes: Array) -> None:
    width = points.shape[1]
    for place in range(len(roots)):
        for column in range(probabilities.shape[1]):
            probabilities[place, column] = points[order[place], column] if place < len(order) and column < width else 0
        for column in range(width):
            roots[place, column] = np.sqrt(probabilities[place, column])
    for node in range(len(nodes) - 1, -1, -1):
        first, end, child = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        for column in range(width):
            if child:
                low = min(boxes[child, 0, column], boxes[child + 1, 0, column])
                high = max(boxes[child, 1, column], boxes[child + 1, 1, column])
            else:
                low = high = roots[first, column]
                for place in range(first + 1, end):
                    low, high = min(low, roots[place, column]), max(high, roots[place, column])
            boxes[node, 0, column], boxes[node, 1, column] = low, high


def build_tree(distributions: Array) -> Tree:
    """`distributions` is (points, columns) float32, with rows that sum to 1."""
    points, columns = distributions.shape
    size = 2 * (round_up(points) // LANES) - 1
    tree = Tree(
        np.arange(points, dtype=np.int32),
        aligned_empty(round_up(points), round_up(columns)),
        aligned_empty(round_up(points), columns),
        np.zeros((size, 3), np.int32),
        np.empty((size, 2, columns), np.float32),
    )
    distributions = np.ascontiguousarray(distributions)
    _split(distributions, tree.order, tree.nodes)
    _fill(distributions, *tree)
    return tree
