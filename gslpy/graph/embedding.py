"""The unit vectors on which an acoustic graph is built."""

import numpy as np

from gslpy.arrays import Array, Moments
from gslpy.graph.cosine_search import unit_rows

_SAMPLE = 4096  # rows that decide the principal axes
_BLOCK = 2048
_FRAME_WIDTH = 40  # frames are reduced to this before they are spliced
CONTEXTUAL = 128  # features wider than this come from a network, and have seen their context already
_SKETCH = 512
_POSTERIOR_TAPS = np.array([-3, 0, 3])


def _project(frames: Array, taps: Array, dimensions: int, whitening: float = 0.0) -> Array:
    """Splice each frame with those at `taps` from it, and keep the leading principal axes."""

    def spliced(rows: Array) -> Array:
        return frames.take(rows[:, None] + taps, axis=0, mode="clip").reshape(len(rows), -1)

    everything = np.arange(len(frames))
    if frames.shape[1] * len(taps) <= dimensions:
        return spliced(everything)
    if frames.shape[1] > _SKETCH:  # a fixed random projection first, since the axes cost the width cubed
        frames = frames @ np.random.default_rng(0).standard_normal((frames.shape[1], _SKETCH), np.float32)
    sample = spliced(everything[:: -(-len(frames) // _SAMPLE)])
    energies, axes = np.linalg.eigh(sample.T @ sample)
    energies = np.maximum(energies[-dimensions:] / max(energies[-1], 1e-20), 1e-3)
    axes = axes[:, -dimensions:] / energies ** (whitening / 2)
    return np.concatenate([spliced(everything[at : at + _BLOCK]) @ axes for at in range(0, len(frames), _BLOCK)])


def _narrow(frames: Array) -> Array:
    return frames if frames.shape[1] <= _FRAME_WIDTH else _project(frames, np.zeros(1, int), _FRAME_WIDTH)


def normalized(features: Array) -> Array:
    moments = Moments()
    moments.add(features)
    return moments.normalize(features)


def embed_features(features: Array, context: int | None, dimensions: int) -> Array:
    """One speaker's features: normalised, spliced, partly whitened, and of unit length."""
    if context is None:
        context = 0 if features.shape[1] > CONTEXTUAL else 4
    frames = _narrow(normalized(features)) if context else normalized(features)
    return unit_rows(_project(frames, np.arange(-context, context + 1), dimensions, whitening=0.4))


def embed_posteriors(posteriors: Array, dimensions: int) -> Array:
    """What the first pass believes about each frame and those 30 ms to either side."""
    return unit_rows(_project(_narrow(np.sqrt(posteriors)), _POSTERIOR_TAPS, dimensions))
