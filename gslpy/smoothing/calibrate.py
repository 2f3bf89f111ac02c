"""Stage 5, calibrate: smoothed posteriors get the first pass's contrast back. A frame's best column stays its best."""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, normalize_rows, row_totals, safe_log, softmax
from gslpy.smoothing.options import DecodingOptions

FAR_TOO_FLAT = 2  # the sharpness from which a first pass is in no danger of coming out too sure
CONFIDENCE_SAMPLE = 1024  # frames
_RIVAL = 0.3  # of the best column's probability


def contrast(posteriors: Array) -> float:
    """The median gap, in nats, between the best column and its four rivals."""
    rivals = min(5, posteriors.shape[1])
    sample = posteriors[:: -(-len(posteriors) // 4096)]
    top = safe_log(np.sort(np.partition(sample, -rivals, axis=1)[:, -rivals:], axis=1))
    return float(np.median(top[:, -1] - top[:, :-1].mean(axis=1)))


def lost_scale(before: Array, after: Array) -> float:
    """The factor that gives smoothed log posteriors the contrast of the first pass's.

    Averaging flattens them, which a decoder would feel as a lower acoustic scale.
    """
    if before is after or before.shape[1] < 2 or not len(before):
        return 1.0
    return float(np.clip(contrast(before) / max(contrast(after), 1e-6), 0.5, 4))


class DecoderScores(NamedTuple):
    posteriors: Array
    log_priors: Array
    scale: float  # which gives back the contrast that averaging took

    def loglikes(self, prior_power: float = 1.0) -> Array:
        return np.float32(self.scale) * (safe_log(self.posteriors) - np.float32(prior_power) * self.log_priors)

    def __call__(self, options: DecodingOptions) -> Array:
        """As gslpy's own decoder sees them."""
        return options.acoustic_scale * self.loglikes(options.prior_power)


def calming_power(before: Array, after: Array) -> float:
    """The power at which `after` is on average no surer than the first pass was. An HMM overstates its case."""
    if not len(before):
        return 1.0
    rows = slice(None, None, -(-len(before) // CONFIDENCE_SAMPLE))
    target = before[rows].max(axis=1).mean()
    if after[rows].max(axis=1).mean() <= target:
        return 1.0
    below_best = safe_log(after[rows] / after[rows].max(axis=1, keepdims=True))
    low, high = 0.3, 1.0
    for _ in range(6):
        power = (low + high) / 2
        low, high = (low, power) if np.mean(1 / row_totals(np.exp(power * below_best))) > target else (power, high)
    return high


def calmed(posteriors: Array, power: float) -> Array:
    if power == 1:
        return posteriors
    flattened = posteriors ** np.float32(power)
    return normalize_rows(flattened, out=flattened)


def unsharpened(sharp: Array, smoothed: Array, sharpness: float) -> Array:
    """`smoothed`, as flat as the first pass was before it became `sharp`.

    Averaging lifts the unlikely columns, and flattened they would add up to a rival. So they sink back.
    """
    if sharpness == 1:
        return smoothed
    logarithms = safe_log(smoothed)
    unlikely = np.maximum(1 - smoothed / (_RIVAL * smoothed.max(axis=1, keepdims=True)), 0)
    lifted = np.maximum(logarithms - safe_log(sharp), 0)
    return softmax((logarithms - max(1 - 1 / sharpness, 0) * unlikely * lifted) / sharpness)
