"""The data that the Numba and the PyTorch kernels share."""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array

LANES = 16
# A pair is passed over unless its lower bound beats the k-th divergence by this much. That is about the
# rounding of float32, and it keeps a crowd of identical frames from being compared in full.
SLACK = 5e-7
ONE = 2**15 - 1  # in an int16 unit vector. Their products take half the time of float32's, and are right to 1e-4.


class Tree(NamedTuple):
    """Distributions in an order that keeps similar ones together, under a binary tree of boxes."""

    order: Array  # (points,) the original row of each point
    probabilities: Array  # (points rounded up to LANES, columns rounded up to LANES), zero-padded
    roots: Array  # (points rounded up to LANES, columns) square roots, which lie on the unit sphere
    nodes: Array  # (nodes, 3) first point, end point, first child (the second follows it; 0 in a leaf)
    boxes: Array  # (nodes, 2, columns) the least and greatest root below each node


class Cells(NamedTuple):
    """Clusters of unit vectors. A small set is one cell, and has no centres."""

    centres: Array  # (cells, dimensions), quantised
    of_point: Array


def quantised(vectors: Array) -> Array:
    """Unit vectors as int16, with a column of zeros if that makes the number even."""
    result = np.zeros((len(vectors), vectors.shape[1] + vectors.shape[1] % 2), np.int16)
    np.rint(vectors * np.float32(ONE), out=result[:, : vectors.shape[1]], casting="unsafe")
    return result


def aligned_empty(rows: int, columns: int) -> Array:
    """A float32 matrix that starts on a cache line, which NumPy does not promise."""
    block = np.empty(rows * columns + LANES, np.float32)
    start = -block.ctypes.data % 64 // 4
    return block[start : start + rows * columns].reshape(rows, columns)


def round_up(count: int) -> int:
    return -(-count // LANES) * LANES


def padded(matrix: Array, rows: int | None = None) -> Array:
    """A float32 copy whose columns are a multiple of LANES, with zeros in the new columns and rows."""
    result = aligned_empty(rows or len(matrix), round_up(matrix.shape[1]))
    result[: len(matrix), : matrix.shape[1]] = matrix
    result[: len(matrix), matrix.shape[1] :] = 0
    result[len(matrix) :] = 0
    return result
