"""Transcribed speech as tuning needs it: aligned, checked, and kept on disk without its blanks."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, leading, raised
from gslpy.errors import InputError, first_few
from gslpy.io.stash import Stash
from gslpy.io.units import Units
from gslpy.smoothing.spikes import sharpness_of, telling_rows
from gslpy.tuning.transcripts import labels_of, pieces_of

_NAMED = 50
_SHARPNESS_ROWS = 20_000

log = logging.getLogger(__name__)


class Aligned(NamedTuple):
    """An utterance, or a piece of a long one."""

    speaker: str
    words: list[str]
    rows: slice  # of the stashes
    labels: sparse.csr_array  # (rows, columns)
    seconds: float


class Transcribed:
    def __init__(self, units: Units):
        self.units = units
        self.posteriors = Stash(np.float32)
        self.features = Stash(np.float16)
        self.utterances: dict[str, Aligned] = {}
        self._left_out: dict[str, list[str]] = defaultdict(list)

    def add(self, key: str, speaker: str, text: str, windows: Iterable[tuple[Array, Array]]) -> None:
        """`windows` are the utterance's posteriors and features, in one piece or several."""
        tokens = self.units.tokens
        first = self.posteriors.rows
        parts, kept = [np.zeros((0, self.units.columns), np.float32)], [np.zeros(0, int)]
        for posteriors, features in windows:
            rows = telling_rows(posteriors, tokens.blank)
            self.posteriors.add(posteriors[rows])
            self.features.add(features[rows])
            kept.append(sum(map(len, parts)) + rows)
            parts.append(posteriors)
        posteriors, frames = np.concatenate(parts), np.concatenate(kept)
        if not len(frames):
            self._left_out["have no frames"].append(key)
            return
        posteriors = raised(posteriors, sharpness_of(posteriors, tokens.blank))
        for start, end, words in pieces_of(posteriors, tokens.scored(text), tokens):
            times = np.array([start, end]) * self.units.frame_shift
            name = key if end - start == len(posteriors) else f"{key} ({times[0]:.2f} to {times[1]:.2f} s)"
            low, high = np.searchsorted(frames, [start, end]).tolist()
            if isinstance(labels := labels_of(posteriors[start:end], words, tokens), str):
                self._left_out[labels].append(name)
            elif high > low:
                own = leading(labels[frames[low:high] - start])
                self.utterances[name] = Aligned(
                    speaker, list(words), slice(first + low, first + high), own, np.ptp(times)
                )

    def check(self) -> None:
        """Name what was left out, once all is added."""
        found = [f"{len(keys)} utterance(s) {why}: {first_few(keys, _NAMED)}" for why, keys in self._left_out.items()]
        if not any(aligned.words for aligned in self.utterances.values()):
            raise InputError("; ".join(["no transcript with any words can be used", *found]))
        for line in found:
            log.warning("left out, %s", line)

    def sharpness(self) -> float:
        sample = self.posteriors[slice(0, min(self.posteriors.rows, _SHARPNESS_ROWS))]
        return sharpness_of(sample, self.units.tokens.blank)

    def close(self) -> None:
        self.posteriors.close()
        self.features.close()
