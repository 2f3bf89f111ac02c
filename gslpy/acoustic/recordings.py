"""What real recordings hold besides speech, as their MFCCs show it: digital silence, steady noise, a narrow band.

A speaker's mean and variance must come from speech alone. Otherwise half a second of zeros shifts every frame, and
noise with no speech beside it is stretched until it looks like some.
"""

from functools import cache

import numpy as np

from gslpy.acoustic.mfcc import CEPSTRA, LOG_FLOOR, cepstral_transform, deltas
from gslpy.arrays import Array, Moments

_BELOW_SPEECH = 15.5  # nats of energy. The quietest rooms of TIMIT are 14.5 below.
_DITHER = 6.3  # the energy of noise in the last of 16 bits
_BELOW_FAINT_SPEECH = 9.0  # at which dither must lie, or else it is the recording's own pauses
_SLOPE_REACH = 2
_SYLLABLE = 9  # frames
_STRETCH = 101
# The low cepstra's slow variation over their fast: 0.3 to 0.5 for noise of any colour, 1 or more for speech even
# at a signal-to-noise ratio of -5 dB.
_STEADY = 0.7
_FEWEST = 30  # frames from which steadiness can be told
_QUIETEST = 0.05
# Nats by which the top four mel bins stand above the rest at their loudest. Full-band speech has 2 to 9; speech that
# was ever sampled at 8 kHz has about -3, and -9 or less if it still is.
_NARROW, _SURELY_NARROW = -1.0, -7.0
_ENOUGH = 300  # frames that surely hold a fricative
# Normalised: far quieter than usual, and unchanging.
_NO_SPEECH = np.array([-2.5] + [0] * (2 * CEPSTRA - 1), np.float32)


def _averaged(values: Array, width: int) -> Array:
    """Over `width` rows around each, or fewer at the ends."""
    sums = np.cumsum(np.vstack([np.zeros_like(values[:1]), values]), axis=0, dtype=np.float64)
    rows = np.arange(len(values))
    first = np.maximum(rows - width // 2, 0)
    last = np.minimum(rows + width // 2 + 1, len(values))
    return np.asarray((sums[last] - sums[first]) / (last - first)[:, None])


def _widened(mask: Array, reach: int) -> Array:
    return np.asarray(_averaged(mask[:, None], 2 * reach + 1)[:, 0] > 0)


def digital_silence(features: Array) -> Array:
    """The frames with far less energy than any room has."""
    energy = features[:, 0]
    zeros = energy < LOG_FLOOR + 0.5
    if zeros.all():
        return zeros
    loud = np.percentile(energy[~zeros], 95)
    return np.asarray(zeros | (energy < np.clip(_DITHER, loud - _BELOW_SPEECH, loud - _BELOW_FAINT_SPEECH)))


def steady(features: Array) -> Array:
    """The frames in the middle of a second in which the spectrum only flickers."""
    if len(features) < _FEWEST:
        return np.zeros(len(features), bool)
    low = features[:, 1:5]
    slow = _averaged(low, _SYLLABLE)
    slow_variance = _averaged(slow**2, _STRETCH) - _averaged(slow, _STRETCH) ** 2
    fast_variance = _averaged((low - slow) ** 2, _STRETCH)
    return np.asarray(np.sqrt(np.maximum(slow_variance, 0) / (fast_variance + 1e-3)).mean(axis=1) < _STEADY)


@cache
def _top_bins() -> Array:
    return np.linalg.pinv(cepstral_transform()[:, 1:])[:, -4:].astype(np.float32)


class Voice:
    """One speaker's MFCCs, gathered an utterance at a time."""

    def __init__(self) -> None:
        self.moments = Moments()
        self.speechless: list[str] = []  # utterances
        self._quiet = Moments()
        self._top_levels: list[float] = []
        self._weights: list[int] = []

    def add(self, key: str, features: Array) -> None:
        if not len(features):
            return
        silent = digital_silence(features)
        sound = features[~_widened(silent, 2 * _SLOPE_REACH)] if silent.any() else features
        still = steady(sound)
        if (still.mean() > 0.9 and still.sum() > len(sound) - _FEWEST) if len(sound) else silent.mean() > 0.5:
            self.speechless.append(key)
            return
        speech = sound[~still] if len(sound) else features
        self.moments.add(speech)
        by_energy = speech[np.argsort(speech[:, 0])]
        self._quiet.add(by_energy[: 1 + int(_QUIETEST * len(speech))])
        loud = by_energy[len(speech) // 3 :, 1:CEPSTRA]
        self._top_levels.append(float(np.percentile(loud @ _top_bins(), 97, axis=0).mean()))
        self._weights.append(len(speech))

    def normalize(self, key: str, features: Array) -> Array:
        """Digital silence, and an utterance without speech, become the speaker's own pauses."""
        if not len(features):
            return features
        if not self.moments.count:
            return np.tile(_NO_SPEECH, (len(features), 1))
        silent = np.ones(len(features), bool) if key in self.speechless else digital_silence(features)
        if silent.any():
            values = np.where(silent[:, None], self._quiet.mean[:CEPSTRA], features[:, :CEPSTRA])
            near = _widened(silent, _SLOPE_REACH)[:, None]
            features = np.hstack([values, np.where(near, deltas(values), features[:, CEPSTRA:])])
        return self.moments.normalize(features)

    @property
    def top_level(self) -> float:
        return float(np.average(self._top_levels, weights=self._weights))


def narrow_band(voices: dict[str, Voice]) -> list[str]:
    """The speakers who have nothing in the upper part of the band. Brief ones are judged together."""
    heard = {name: voice for name, voice in sorted(voices.items()) if voice.moments.count}
    brief = [voice for voice in heard.values() if voice.moments.count < _ENOUGH]
    together = sum(voice.moments.count for voice in brief) >= _ENOUGH
    doubted = together and np.median([voice.top_level for voice in brief]) < _NARROW
    return [
        name
        for name, voice in heard.items()
        if voice.top_level < (_NARROW if doubted or voice.moments.count >= _ENOUGH else _SURELY_NARROW)
    ]
