"""What every solver shares: checked inputs, and the iteration F <- A F + B."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, as_array, as_matrix
from gslpy.compute.devices import kernels
from gslpy.errors import InputError, located
from gslpy.limits import check_edges

SETTLED = 1e-6  # a sweep that changes no score by more has converged


class Solution(NamedTuple):
    scores: Array  # (nodes, classes), float32
    iterations: int
    converged: bool


class Graph(NamedTuple):
    """Non-negative weights in CSR form, known to be sound. Solvers take one without checking it again."""

    indptr: Array
    indices: Array
    data: Array

    @classmethod
    def of(cls, matrix: Any) -> Graph:
        matrix = matrix.tocsr()
        return cls(matrix.indptr, matrix.indices, matrix.data.astype(np.float32, copy=False))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, len(self.indptr) - 1

    @property
    def nnz(self) -> int:
        return len(self.data)

    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.data, self.indices, self.indptr), self.shape)

    def by_row(self, values: Array) -> Array:
        """One value a node, repeated for each of its edges."""
        return np.repeat(values.astype(np.float32), np.diff(self.indptr))

    def row_sums(self, values: Array | None = None) -> Array:
        filled = np.flatnonzero(np.diff(self.indptr))
        sums = np.zeros(self.shape[0])
        sums[filled] = np.add.reduceat(self.data if values is None else values, self.indptr[filled])
        return sums

    def divided(self, divisors: Array) -> Graph:
        """Each row over its divisor. A row with none is all zeros already."""
        return self._replace(data=self.data / self.by_row(np.where(divisors > 0, divisors, 1)))


def checked(affinity: Any, scores: Any, role: str, symmetric: bool = True) -> tuple[Graph, Array]:
    """The graph and its (nodes, classes) scores, from any sparse or dense matrix or tensor."""
    with located(role):
        scores = as_matrix(scores)
    if isinstance(affinity, Graph):
        return affinity, scores
    if getattr(affinity, "is_sparse", False) or getattr(affinity, "is_sparse_csr", False):
        entries = affinity.to_sparse_coo().coalesce()
        affinity = sparse.coo_array((as_array(entries.values()), as_array(entries.indices())), entries.shape)
    matrix = sparse.csr_array(affinity if sparse.issparse(affinity) else as_array(affinity), dtype=np.float32)
    if matrix.shape != (len(scores), len(scores)) or not scores.size:
        raise InputError(f"the affinity is {matrix.shape}, but the {role} are {scores.shape}")
    check_edges(matrix.nnz)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not (matrix.data.min(initial=0) >= 0 and np.isfinite(matrix.data.max(initial=0)) and scores.min() >= 0):
        raise InputError(f"the affinity and the {role} must be finite and not negative")
    if symmetric:  # W r equals W' r for a random r only if W is symmetric; this is cheaper than a transpose
        probe = np.random.default_rng(0).uniform(1, 2, len(scores)).astype(np.float32)
        if not np.allclose(matrix @ probe, matrix.T @ probe, rtol=2e-3, atol=0):
            raise InputError("the affinity is not symmetric; use for example affinity.maximum(affinity.T)")
    return Graph.of(matrix), scores


def iterate(
    graph: Graph,
    base: Array,
    start: Array,
    sweeps: int,
    tolerance: float | None,
    device: str,
    normalize: tuple[bool, bool] = (False, False),
) -> Solution:
    """Run `sweeps` sweeps. With `tolerance`, look every ten sweeps whether the scores have stopped changing."""
    if sweeps < 1:
        raise InputError(f"sweeps is {sweeps}; it must be at least 1")
    sweep, done, scores, change = kernels(device).sweep, 0, start, np.inf
    while done < sweeps and not (tolerance is not None and change <= tolerance):
        count = sweeps if tolerance is None else min(10, sweeps - done)
        scores, change = sweep(graph, base, scores, count, *normalize, device)
        done += count
    return Solution(scores, done, bool(change <= (SETTLED if tolerance is None else tolerance)))
