"""Approximate neighbours by cosine: k-means cells, of which each frame searches the nearest few."""

import numpy as np
from scipy import sparse

from gslpy.arrays import Array
from gslpy.compute.devices import kernels
from gslpy.limits import check_edges

_CELL = 128  # points in a cell, on average
PROBES = 12


def unit_rows(vectors: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.ascontiguousarray(vectors / np.maximum(norms, 1e-20)[:, None], np.float32)


def cosine_neighbors(
    points: Array, k: int, times: Array, gap: int = 0, device: str = "cpu", probes: int = PROBES
) -> tuple[Array, Array]:
    """The (points, k) indices and cosines of each unit vector's neighbours; -1 where there are too few.

    Points within `gap` of each other in `times` are not neighbours. Nothing is random, and small sets are
    searched exactly.
    """
    check_edges(len(points) * k)
    scan, times = kernels(device).cosine_scan, times.astype(np.int64)

    def nearest_centres(queries: Array, centres: Array, count: int) -> Array:
        everywhere, one_cell = np.zeros((len(queries), 1), np.int32), np.zeros(len(centres), np.int32)
        return scan(queries, everywhere, centres, one_cell, times, -1, count, device)[0]

    count = min(len(points) // _CELL, int(2 * np.sqrt(len(points))))
    if count < 2 * probes:
        probed = np.zeros((len(points), 1), np.int32)
    else:
        sample = points[:: max(1, len(points) // (32 * count))].copy()
        centres = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
        for _ in range(3):
            cells = nearest_centres(sample, centres, 1)[:, 0]
            members = sparse.csc_array((np.ones(len(cells), np.float32), cells, np.arange(len(cells) + 1)))
            centres = unit_rows(members @ sample)
        probed = nearest_centres(points, centres, probes)
    return scan(points, probed, points, np.ascontiguousarray(probed[:, 0]), times, gap, k, device)


def euclidean_neighbors(points: Array, k: int, device: str = "cpu") -> tuple[Array, Array]:
    """Exact Euclidean neighbours and their distances, by the same scan: the nearest y has the most x.y - y.y/2."""
    check_edges(len(points) * k)
    squares, zeros = np.einsum("ij,ij->i", points, points)[:, None], np.zeros((len(points), 1), np.int32)
    queries, others = np.hstack([points, np.ones_like(squares)]), np.hstack([points, -squares / 2])
    found, best = kernels(device).cosine_scan(
        queries, zeros, others, zeros.ravel(), np.arange(len(points)), 0, k, device
    )
    return found, np.sqrt(np.maximum(squares - 2 * best, 0))
