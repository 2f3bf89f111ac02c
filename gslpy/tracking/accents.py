"""Pitch accents as frame targets, and the two rules that a learned detector must beat."""

from collections.abc import Iterable

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.errors import InputError
from gslpy.io.options import FRAME_LENGTH, FRAME_SHIFT

REACH = 0.08  # seconds on either side of an accent's time that count as accented
_PROMINENCE = 0.05  # in log F0: nearly a semitone


def accent_frames(times: Iterable[float], frames: int) -> Array:
    """1 within `REACH` of an accent, else 0."""
    centres = np.arange(frames) * FRAME_SHIFT + FRAME_LENGTH / 2
    labels = np.zeros(frames, np.int32)
    for time in times:
        if not 0 <= time <= frames * FRAME_SHIFT + REACH:
            raise InputError(f"an accent at {time:g} s lies outside the audio")
        labels[np.searchsorted(centres, time - REACH) : np.searchsorted(centres, time + REACH, "right")] = 1
    return labels


def accent_times(tones: Iterable[tuple[float, str]]) -> list[float]:
    """ToBI marks pitch accents with a star, as in H* and L+H*. Other tones are boundaries."""
    return [time for time, label in tones if "*" in label]


def peak_rule(log_f0: Array) -> Array:
    """An accent on each F0 peak that stands about a semitone above its surroundings."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    peaks, _ = find_peaks(gaussian_filter1d(log_f0, 2), prominence=_PROMINENCE, distance=2 * REACH / FRAME_SHIFT)
    return accent_frames(peaks * FRAME_SHIFT + FRAME_LENGTH / 2, len(log_f0))


def count_events(predicted: Array, times: list[float]) -> tuple[int, int, int]:
    """Hits, detections and accents. A run of accented frames is a detection, and can hit one accent within reach."""
    classes, bounds = runs(predicted)
    middles = ((bounds[:-1] + bounds[1:] - 1) / 2)[classes == 1] * FRAME_SHIFT + FRAME_LENGTH / 2
    left = sorted(times)
    for middle in middles:
        if near := [time for time in left if abs(time - middle) <= REACH]:
            left.remove(near[0])
    return len(times) - len(left), len(middles), len(times)
