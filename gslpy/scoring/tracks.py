"""RMSE and correlation of predicted tracks, channel by channel, over the samples that were measured."""

from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError


class TrackScores:
    def __init__(self) -> None:
        self.utterances: dict[str, tuple[float, int]] = {}  # summed squared error, and samples
        self._sums: Any = 0.0
        self._origin: Array | None = None  # subtracted first, so that large offsets cost no precision

    def add(self, key: str, predicted: Array, truth: Array) -> None:
        """Both are (frames, channels). NaN in `truth` marks a missing sample."""
        known = ~np.isnan(truth)
        self.utterances[key] = 0.0, 0
        if known.any():
            self._origin = predicted[0].astype(np.float64) if self._origin is None else self._origin
            a, b = (np.where(known, values - self._origin, 0) for values in (predicted, truth))
            self._sums += np.array([known, a, b, a * a, b * b, a * b, (a - b) ** 2]).sum(axis=1)
            self.utterances[key] = float(((a - b) ** 2).sum()), int(known.sum())

    def summary(self) -> dict[str, Any]:
        """A channel that is constant has a correlation of 0."""
        if self._origin is None:
            raise InputError("no target was measured, so there is nothing to score")
        a, b, aa, bb, ab, error = self._sums[1:] / np.maximum(self._sums[0], 1)
        spread = np.sqrt(np.maximum((aa - a * a) * (bb - b * b), 0))
        return {
            "rmse": float(np.sqrt(self._sums[-1].sum() / self._sums[0].sum())),
            "samples": int(self._sums[0].sum()),
            "channel_rmse": np.sqrt(error).tolist(),
            "channel_correlation": np.where(spread > 1e-12, (ab - a * b) / np.maximum(spread, 1e-12), 0).tolist(),
        }
