"""Intervals and tests for ratios such as accuracy and error rate."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from gslpy.arrays import Array

Tally = Mapping[str, Sequence[float]]  # a numerator and a denominator for each utterance

_RESAMPLES = 2000
_FEWEST_SPEAKERS = 5
_LEAST_P = 1e-300  # in place of one that underflows, since none is 0


def _units(tally: Tally, utt2spk: Mapping[str, str] | None) -> Array:
    """Sums by speaker, or by utterance where there are too few speakers to resample."""
    few = utt2spk is None or len({utt2spk[key] for key in tally}) < _FEWEST_SPEAKERS
    sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))
    for key in sorted(tally):
        sums[key if few or utt2spk is None else utt2spk[key]] += tally[key]
    return np.array(list(sums.values()))


def _resampled(units: Array, root: bool) -> Array:
    rng = np.random.default_rng(0)  # the same draws for every system, which is what pairs them
    sums = np.array([units[rng.integers(len(units), size=len(units))].sum(axis=0) for _ in range(_RESAMPLES)])
    return _value(sums[:, 0], sums[:, 1], root)


def _value(numerator: Array, denominator: Array, root: bool) -> Array:
    ratio = numerator / np.maximum(denominator, 1e-12)
    return np.asarray(np.sqrt(ratio) if root else 100 * ratio)


def pooled(tally: Tally, root: bool = False) -> float:
    """The ratio of the sums, in percent; or with `root` its square root, as for RMSE."""
    numerator, denominator = np.sum([tally[key] for key in sorted(tally)], axis=0)
    return float(_value(numerator, denominator, root))


def bootstrap_interval(
    tally: Tally, utt2spk: Mapping[str, str] | None = None, baseline: Tally | None = None, root: bool = False
) -> list[float]:
    """The 95% interval of the pooled figure, or of its paired difference from `baseline`."""
    values = _resampled(_units(tally, utt2spk), root)
    if baseline is not None:
        values = values - _resampled(_units(baseline, utt2spk), root)
    return [float(bound) for bound in np.percentile(values, [2.5, 97.5])]


def relative_gain(tally: Tally, baseline: Tally, utt2spk: Mapping[str, str] | None = None) -> tuple[float, list[float]]:
    """The percentage of the baseline's errors that are gone, and its 95% interval."""
    saved = {key: (baseline[key][0] - errors, baseline[key][0]) for key, (errors, _) in tally.items()}
    if not any(errors for _, errors in saved.values()):
        return 0.0, [0.0, 0.0]
    return pooled(saved), bootstrap_interval(saved, utt2spk)


def proportions_p_value(a: float, b: float, trials: float) -> float:
    """The paper's two-sided test of two proportions. It treats frames as independent, which they are not."""
    mean = (a + b) / 2
    spread = math.sqrt(2 * mean * (1 - mean) / trials)
    return max(math.erfc(abs(a - b) / spread / math.sqrt(2)), _LEAST_P) if spread else 1.0
