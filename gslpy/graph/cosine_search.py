"""Approximate neighbours by cosine: k-means cells, of which each query searches the nearest few."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array
from gslpy.compute.devices import kernels
from gslpy.compute.layout import ONE, Cells, quantised
from gslpy.compute.threads import parallel_map
from gslpy.graph.embedding import unit_rows
from gslpy.limits import check_edges

_CELL = 128  # points in a cell, on average
_PROBES = 12
_BLOCK = 2048


class Neighbors(NamedTuple):
    indices: Array  # (queries, k) rows of the index's points, nearest first; -1 where there are too few
    cosines: Array


def _exact(queries: Array, points: Array, k: int, device: str, times: Array | None = None) -> Neighbors:
    """With `times`, the queries stand for the points, and none finds itself."""
    everywhere = np.zeros((len(queries), 1), np.int32)
    one_cell = np.zeros(len(points), np.int32)
    gap = -1 if times is None else 0
    times = np.zeros(0, np.int64) if times is None else times
    return Neighbors(
        *kernels(device).cosine_scan(queries, everywhere, points, one_cell, (times, times), gap, k, device)
    )


def _centres(points: Array, count: int, device: str) -> Array:
    """Three rounds of k-means on a sample, from evenly spaced points."""
    sample = points[:: max(1, len(points) // (32 * count))].copy()
    centres = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
    for _ in range(3):
        cells = _exact(sample, centres, 1, device).indices[:, 0]
        members = sparse.csc_array((np.ones(len(cells), np.float32), cells, np.arange(len(cells) + 1)))
        centres = quantised(unit_rows(members @ sample))
    return centres


class CosineIndex:
    """Unit vectors, ready for queries. Nothing is random, and a small set is searched exactly."""

    def __init__(self, points: Array, device: str = "cpu", cells: Cells | None = None):
        """Float16 `points` are only near unit length, and may be very many. `cells` are an earlier index's of them."""
        self._width = points.shape[1]
        self._device = device
        self._points = np.empty((len(points), quantised(points[:0]).shape[1]), np.int16)

        def convert(first: int) -> None:
            block = points[first : first + _BLOCK]
            exact = block if block.dtype == np.float32 else unit_rows(block.astype(np.float32))
            self._points[first : first + _BLOCK] = quantised(exact)

        list(parallel_map(convert, range(0, len(points), _BLOCK)))
        self._of_point = cells.of_point if cells else None
        count = min(len(points) // _CELL, int(2 * np.sqrt(len(points))))
        if cells:
            self._centres = cells.centres
        else:
            self._centres = _centres(self._points, count, device) if count >= 2 * _PROBES else self._points[:0]

    def __len__(self) -> int:
        return len(self._points)

    @property
    def cells(self) -> Cells:
        if self._of_point is None:
            self._of_point = self._probes(self._points, 1)[:, 0]
        return Cells(self._centres, self._of_point)

    @cached_property
    def _own_probes(self) -> Array:
        probes = self._probes(self._points, _PROBES)
        self._of_point = probes[:, 0].copy()
        return probes

    def points(self, rows: Array | slice) -> Array:
        return self._points[rows, : self._width] * np.float32(1 / ONE)

    def means(self, weights: sparse.csr_array) -> Array:
        """The points under each row of (rows, points) `weights`."""
        used, places = np.unique(weights.indices, return_inverse=True)
        on_used = sparse.csr_array((weights.data, places, weights.indptr), (weights.shape[0], len(used)))
        return np.asarray(on_used @ self.points(used))

    def _probes(self, queries: Array, count: int) -> Array:
        if not len(self._centres):
            return np.zeros((len(queries), 1), np.int32)
        return _exact(queries, self._centres, count, self._device).indices

    def _scan(self, queries: Array, probes: Array, k: int, times: tuple[Array, Array], gap: int) -> Neighbors:
        check_edges(len(queries) * k)
        scan = kernels(self._device).cosine_scan
        times = times[0].astype(np.int64), times[1].astype(np.int64)
        return Neighbors(*scan(queries, probes, self._points, self.cells.of_point, times, gap, k, self._device))

    def search(self, queries: Array, k: int, groups: tuple[Array, Array] | None = None) -> Neighbors:
        """The neighbours of unit vectors from elsewhere. With their `groups` and the points', none is of its own."""
        queries = quantised(queries)
        probes = self._probes(queries, _PROBES)
        return self._scan(queries, probes, k, groups or (np.zeros(0), np.zeros(0)), 0 if groups else -1)

    def search_own(self, k: int, times: Array, gap: int = 0, probes: int | None = None) -> Neighbors:
        """The neighbours of the points themselves. Those within `gap` of each other in `times` are left out.

        `probes` may ask for fewer cells to be searched than usual.
        """
        return self._scan(self._points, self._own_probes[:, :probes].copy(), k, (times, times), gap)


def euclidean_neighbors(points: Array, k: int, device: str = "cpu") -> tuple[Array, Array]:
    """Exact Euclidean neighbours and their distances, by the same scan: the nearest y has the most x.y - y.y/2."""
    check_edges(len(points) * k)
    squares = np.einsum("ij,ij->i", points, points)[:, None]
    queries = np.hstack([points, np.ones_like(squares)])
    found, best = _exact(queries, np.hstack([points, -squares / 2]), k, device, np.arange(len(points)))
    return found, np.sqrt(np.maximum(squares - 2 * best, 0))
