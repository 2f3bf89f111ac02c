"""Transcribed speech as tuning needs it: aligned, checked, and kept on disk without its blanks."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, leading
from gslpy.io.stash import Stash
from gslpy.io.units import Units
from gslpy.smoothing.spikes import telling_rows, token_sharpness
from gslpy.smoothing.transcripts import Aligner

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
        self._doubted: dict[str, Aligned] = {}
        self._aligner = Aligner(units)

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
        for name, (start, end, words), labels in self._aligner(key, posteriors, text):
            low, high = np.searchsorted(frames, [start, end]).tolist()
            if high > low:
                stashed = slice(first + low, first + high)
                unlabelled = sparse.csr_array((high - low, self.units.columns), dtype=np.float32)
                own = unlabelled if labels is None else leading(labels[frames[low:high] - start])
                aligned = Aligned(speaker, list(words), stashed, own, (end - start) * self.units.frame_shift)
                (self._doubted if labels is None else self.utterances)[name] = aligned

    def finish(self) -> None:
        """If no transcript fits, the model may be deaf to this speech. Its errors are then counted on them all."""
        self._aligner.report()
        if not any(aligned.words for aligned in self.utterances.values()):
            log.warning(
                "no transcript gives seeds: either they are all wrong, or the model makes nothing of this speech"
            )
            self.utterances = self._doubted

    def sharpness(self) -> float:
        sample = self.posteriors[slice(0, min(self.posteriors.rows, _SHARPNESS_ROWS))]
        return token_sharpness(sample, self.units.tokens.blank)

    def close(self) -> None:
        self.posteriors.close()
        self.features.close()
