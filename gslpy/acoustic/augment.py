"""Augmentation of normalised feature chunks, so that no audio is read twice."""

from typing import Any

import numpy as np

from gslpy.acoustic.mfcc import CEPSTRA, MEL_BINS, cepstral_transform
from gslpy.arrays import Array

SPEED_RANGE = 0.15
_WARP_BINS = 0.6  # deviation of the shift along the mel axis: a vocal tract about 6% longer or shorter
_MASK_BINS = 5
_MASK_FRAMES = 6
_NOISE = 0.15
_BANK = 1024


class Augmenter:
    def __init__(self, deviation: Array, feature_kind: str, rng: np.random.Generator):
        """`deviation` is that of the raw features. The spectrum is changed only if they are MFCCs."""
        self._rng = rng
        self._spectral = self._spectral_bank(deviation) if feature_kind == "mfcc" else None

    def _spectral_bank(self, deviation: Array) -> Array:
        """Matrices that take cepstra to the mel axis, warp it, blank a band, and return."""
        to_cepstra = cepstral_transform()[:, 1:]
        to_mel = np.linalg.pinv(to_cepstra)
        bins = np.arange(MEL_BINS)
        bank = np.tile(np.eye(2 * CEPSTRA), (_BANK, 1, 1))
        for matrix in bank:
            knots = self._rng.normal(0, _WARP_BINS) + self._rng.normal(0, _WARP_BINS / 2, 4)
            shift = np.interp(bins, np.linspace(0, MEL_BINS - 1, 5), [0, *knots])
            warp = np.maximum(0, 1 - abs(bins[:, None] - np.clip(bins + shift, 0, MEL_BINS - 1)))
            start = self._rng.integers(MEL_BINS)
            warp[:, start : start + self._rng.integers(_MASK_BINS)] = 0
            matrix[1:CEPSTRA, 1:CEPSTRA] = matrix[CEPSTRA + 1 :, CEPSTRA + 1 :] = to_mel @ warp @ to_cepstra
        return (bank * deviation[:, None] / deviation).astype(np.float32)

    def __call__(self, chunks: Array) -> Array:
        """`chunks` is (batch, frames, columns)."""
        batch, frames, columns = chunks.shape
        if self._spectral is not None:
            chunks = np.einsum(
                "btc,bcd->btd", chunks, self._spectral[self._rng.integers(_BANK, size=batch)], optimize=True
            )
        starts = self._rng.integers(frames, size=(batch, 1, max(1, frames // 40)))
        offsets = np.arange(frames)[:, None] - starts
        masked: Any = ((offsets >= 0) & (offsets < self._rng.integers(_MASK_FRAMES, size=starts.shape))).any(axis=2)
        gain = 1 + _NOISE * self._rng.standard_normal((batch, 1, columns), np.float32)
        offset = _NOISE * self._rng.standard_normal((batch, 1, columns), np.float32)
        return np.asarray((chunks * gain + offset) * ~masked[:, :, None])
