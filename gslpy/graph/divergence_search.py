"""Exact neighbours by Jensen-Shannon divergence, in nats.

With h = 1 - sum(sqrt(p q)), ln 2 * h <= JS(p, q) <= h, and h is half the squared distance between square
roots. So boxes around square roots rule out most pairs, one product rules out most of the rest, and only
the survivors cost logarithms.
"""

from typing import Any

import numpy as np

from gslpy.arrays import Array, as_matrix, normalize_rows
from gslpy.compute.devices import kernels
from gslpy.errors import InputError
from gslpy.graph.tree import build_tree
from gslpy.limits import check_edges


def _distributions(posteriors: Any) -> Array:
    matrix = as_matrix(posteriors)
    if matrix.size and matrix.min() < -0.1:
        raise InputError("posteriors must be probabilities, but some are negative; exponentiate logarithms")
    return normalize_rows(np.maximum(matrix, 0))


def nearest_neighbors(posteriors: Any, k: int = 10, device: str = "cpu") -> tuple[Array, Array]:
    """The indices and divergences of each frame's `k` nearest other frames, nearest first.

    `posteriors` is (frames, classes). Both results are (frames, min(k, frames - 1)).
    """
    if k < 1:
        raise InputError(f"k is {k}; it must be at least 1")
    distributions = _distributions(posteriors)
    k = max(0, min(k, len(distributions) - 1))
    check_edges(len(distributions) * k)
    indices, divergences = (np.empty((len(distributions), k), int), np.empty((len(distributions), k), np.float32))
    if k:
        tree = build_tree(distributions)
        found, divergences[tree.order] = kernels(device).divergence_nearest(tree, k, device)
        indices[tree.order] = tree.order[found]
    return indices, divergences


def radius_neighbors(posteriors: Any, radius: float, device: str = "cpu") -> tuple[Array, Array]:
    """The (pairs, 2) frames within `radius` of each other, each pair once, and their divergences."""
    if not radius >= 0:
        raise InputError(f"the radius is {radius}; it cannot be negative")
    distributions = _distributions(posteriors)
    if len(distributions) < 2:
        return np.empty((0, 2), np.int32), np.empty(0, np.float32)
    tree = build_tree(distributions)
    pairs, divergences = kernels(device).divergence_within(tree, radius, device)
    return tree.order[pairs], divergences
