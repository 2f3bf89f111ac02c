"""The unit vectors on which a graph is built. An embedding is fitted on some frames, and applies to any."""

from typing import Any, NamedTuple

import numpy as np

from gslpy.arrays import Array, Moments

_SAMPLE = 4096  # rows that decide the principal axes
_BLOCK = 2048
_FRAME_WIDTH = 40  # frames are reduced to this before they are spliced
_SKETCH = 512
_VOTERS = 2**15  # rows that decide the discriminant axes
_SCATTER_FLOOR = 0.05  # of a normalised column's variance
_DISCRIMINANT_WIDTH = 128  # frames that are not spliced are reduced to this first
_FEWEST_AXES = 8
_NO_ENERGY = 1e-6  # of the leading axis's: what rounding leaves
_ALONE = np.zeros(1, int)


def unit_rows(vectors: Array, out: Array | None = None) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.ascontiguousarray(np.multiply(vectors, (1 / np.maximum(norms, 1e-20))[:, None], out=out), np.float32)


def _spliced(frames: Array, rows: Array, taps: Array) -> Array:
    return frames.take(rows[:, None] + taps, axis=0, mode="clip").reshape(len(rows), -1)


def _orthonormal(vectors: Array) -> Array:
    """Columns that span the same."""
    precise = vectors.astype(np.float64)
    energies, axes = np.linalg.eigh(precise.T @ precise)
    return vectors @ (axes / np.sqrt(np.maximum(energies, 1e-10 * energies[-1] + 1e-30))).astype(np.float32)


def _principal(sample: Array, count: int) -> tuple[Array, Array]:
    """At least the `count` leading axes, last, and their energies. It is the shorter side that costs its cube."""
    if not count < len(sample) < sample.shape[1]:
        return np.linalg.eigh(sample.T @ sample)
    energies, mixtures = np.linalg.eigh(sample @ sample.T)
    return energies, unit_rows(mixtures.T @ sample).T * (energies > _NO_ENERGY * energies[-1])


class Projection(NamedTuple):
    """Each frame beside those at `taps` from it, on some axes. Without axes, every column is kept."""

    taps: Array = _ALONE
    axes: Array | None = None  # (taps * columns, dimensions)

    @classmethod
    def fit(
        cls, frames: Array, taps: Array, dimensions: int, whitening: float = 0.0, rows: int = _SAMPLE
    ) -> Projection:
        """The leading principal axes of so many `rows`. A `whitening` of 1 gives them equal variance."""
        if frames.shape[1] * len(taps) <= dimensions:
            return cls(taps)
        sample = _spliced(frames, np.arange(0, len(frames), -(-len(frames) // rows)), taps)
        sketch = None
        if frames.shape[1] > _SKETCH:  # a fixed random projection first, since the axes cost the width cubed
            sketch = np.random.default_rng(0).standard_normal((sample.shape[1], _SKETCH), np.float32)
            if 2 * dimensions >= _SKETCH:  # it would blur the weaker axes, so it is turned towards the data
                sketch = _orthonormal(sample.T @ (sample @ sketch))
            sample = sample @ sketch
        energies, axes = _principal(sample, dimensions)
        energies = np.maximum(energies[-dimensions:] / max(energies[-1], 1e-20), 1e-3)
        axes = axes[:, -dimensions:] / energies ** (whitening / 2)
        return cls(taps, axes if sketch is None else sketch @ axes)

    @classmethod
    def discriminant(cls, frames: Array, taps: Array, dimensions: int, votes: Any) -> Projection:
        """The axes that best part the classes of sparse (frames, classes) `votes`, with unit variance within one."""
        rows = np.arange(0, len(frames), -(-len(frames) // _VOTERS))
        sample = _spliced(frames, rows, taps)
        sample -= sample.mean(axis=0)
        sums = votes[rows].T @ sample
        between = sums.T @ (sums / (votes[rows].sum(axis=0)[:, None] + 1e-3)) / len(rows)
        energies, axes = np.linalg.eigh((sample.T @ sample / len(rows) - between).astype(np.float64))
        whitening = axes / np.sqrt(np.maximum(energies, 0) + _SCATTER_FLOOR)
        kept = min(dimensions, max(votes.shape[1] - 1, _FEWEST_AXES))
        return cls(
            taps, (whitening @ np.linalg.eigh(whitening.T @ between @ whitening)[1][:, -kept:]).astype(np.float32)
        )

    def __call__(self, frames: Array) -> Array:
        rows = np.arange(len(frames))
        if self.axes is None:
            return frames if len(self.taps) == 1 else _spliced(frames, rows, self.taps)
        return np.concatenate(
            [_spliced(frames, rows[at : at + _BLOCK], self.taps) @ self.axes for at in rows[::_BLOCK]]
        )


class Embedding(NamedTuple):
    """Frames are normalised, narrowed, spliced, projected and brought to unit length."""

    moments: Moments | None
    narrowing: Projection
    projection: Projection

    @classmethod
    def fit(
        cls,
        frames: Array,
        taps: Array,
        dimensions: int,
        whitening: float = 0.0,
        normalize: bool = True,
        rows: int = _SAMPLE,
    ) -> Embedding:
        """`frames` is (frames, columns), in order of time."""
        moments = Moments.of(frames) if normalize else None
        frames = moments.normalize(frames) if moments else frames
        narrowing = Projection.fit(frames, _ALONE, _FRAME_WIDTH) if len(taps) > 1 else Projection()
        return cls(moments, narrowing, Projection.fit(narrowing(frames), taps, dimensions, whitening, rows))

    @classmethod
    def discriminant(cls, frames: Array, taps: Array, dimensions: int, votes: Any, normalize: bool = True) -> Embedding:
        """As `fit`, on the axes that tell the classes of `votes` apart."""
        moments = Moments.of(frames) if normalize else None
        frames = moments.normalize(frames) if moments else frames
        narrowing = Projection.fit(frames, _ALONE, _FRAME_WIDTH if len(taps) > 1 else _DISCRIMINANT_WIDTH)
        return cls(moments, narrowing, Projection.discriminant(narrowing(frames), taps, dimensions, votes))

    def __call__(self, frames: Array) -> Array:
        """(frames, dimensions) unit vectors."""
        frames = self.moments.normalize(frames) if self.moments else frames
        return unit_rows(self.projection(self.narrowing(frames)))
