"""The frames of CTC posteriors at which something may be said. Only they vote, and only they are changed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, offsets_of, raised
from gslpy.graph.embedding import Embedding
from gslpy.io.units import Units
from gslpy.smoothing.calibrate import contrast
from gslpy.smoothing.spans import Span

_SURE_BLANK = 0.99
_CONTRAST = 6.0, 14.0  # nats, within which a first pass is brought. wav2vec2 has 7 to 12.
_DIMENSIONS = 256
_WHITENING = 0.5
_STRETCH = 120  # spikes: about six seconds
_BLOCK = 2048
FITTED_ROWS = 12_000


def is_spike(posteriors: Array, blank: int) -> Array:
    return posteriors[:, blank] < _SURE_BLANK


def telling_rows(posteriors: Array, blank: int) -> Array:
    """The first row, the spikes, and the blank after each run of them. They spell the same, and vote the same."""
    spikes = is_spike(posteriors, blank)
    return np.flatnonzero(spikes | np.append(True, spikes[:-1]))


def token_sharpness(posteriors: Array, blank: int) -> float:
    """The power at which a vote weighs as much against these posteriors as against any others."""
    tokens = posteriors[posteriors.argmax(axis=1) != blank]
    found = max(contrast(tokens), 0.1) if len(tokens) else _CONTRAST[0]
    return float(np.clip(found, *_CONTRAST) / found)


def fit_embedding(features: Array) -> Embedding:
    """On a network's own states, which have seen their context already."""
    sample = features[:: -(-len(features) // FITTED_ROWS)].astype(np.float32)
    return Embedding.fit(sample, np.zeros(1, int), _DIMENSIONS, _WHITENING, rows=FITTED_ROWS)


def embedded(embedding: Embedding | Callable[[Array], Array], features: Array) -> Array:
    blocks = range(0, len(features), _BLOCK)
    return np.concatenate([embedding(features[at : at + _BLOCK].astype(np.float32)) for at in blocks])


def stretches_of(utterances: Array) -> Array:
    """Numbers for even parts of each utterance. `utterances` has a rising number for each spike."""
    _, first, own, sizes = np.unique(utterances, return_index=True, return_inverse=True, return_counts=True)
    parts = -(-sizes // _STRETCH)
    return np.asarray(offsets_of(parts)[own] + (np.arange(len(own)) - first[own]) * parts[own] // sizes[own])


class Spikes(NamedTuple):
    """Those of all the parts of a span."""

    units: Units
    sharpness: float
    keys: list[str]
    speakers: Array  # (utterances,) numbers
    frames: Array  # (spikes,) rows of the span
    utterances: Array  # (spikes,) places in `keys`
    posteriors: Array  # (spikes, columns), sharpened
    features: Array
    labels: Array  # (spikes,) known columns, -1 elsewhere
    decoded: sparse.csr_array  # (spikes, columns) a decoder's votes, if any

    @classmethod
    def of(cls, parts: Callable[[], Iterable[Span]], sharpness: float | None) -> Spikes:
        keys: list[str] = []
        speakers: list[str] = []
        gathered, decoded = [], []
        start = 0
        for part in parts():
            assert part.features is not None and part.units.blank is not None
            sharpness = sharpness or token_sharpness(part.posteriors, part.units.blank)
            sharp = raised(part.posteriors, sharpness)
            rows = np.flatnonzero(is_spike(sharp, part.units.blank))
            labels = np.full(len(rows), -1) if part.seeds is None else part.seeds[rows]
            utterances = len(keys) + part.utterance_numbers()[rows]
            gathered.append((start + rows, utterances, sharp[rows], part.features[rows], labels))
            decoded.append(sparse.csr_array((len(rows), sharp.shape[1])) if part.votes is None else part.votes[rows])
            keys += part.keys
            speakers += part.speakers or part.keys
            start += len(sharp)
        frames, utterances, posteriors, features, labels = map(np.concatenate, zip(*gathered))
        numbers = np.unique(speakers, return_inverse=True)[1]
        votes = sparse.vstack(decoded, "csr")
        return cls(part.units, sharpness or 1.0, keys, numbers, frames, utterances, posteriors, features, labels, votes)

    def paths(self) -> list[Array]:
        """Each utterance's best columns, with a blank wherever frames are skipped."""
        gaps = np.flatnonzero(np.diff(self.frames) > 1) + 1
        path = np.insert(self.posteriors.argmax(axis=1), gaps, self.units.blank or 0)
        utterances = np.insert(self.utterances, gaps, self.utterances[gaps])
        return np.split(path, np.searchsorted(utterances, np.arange(1, len(self.keys))))
