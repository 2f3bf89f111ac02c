"""Stage 1, embed: a span's frames as unit vectors, in which close means that they sound alike."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, Moments
from gslpy.errors import InputError
from gslpy.graph.embedding import Embedding, unit_rows
from gslpy.io.units import Units
from gslpy.smoothing.spans import Span

CONTEXTUAL = 128  # features wider than this come from a network, and have seen their context already
_CONTEXT = 0.04  # seconds on either side
_NEAR = 0.02  # the same for a poll. Frames that match for longer share a word, and so its mistakes.
_SLOPED = 0.25  # the share of a frame's change that its own columns predict, if some of them are derivatives
_SOUND = 0.15  # seconds, after which a frame is of another sound
_CHANGING = 0.25  # the share of a column's variance that must show within that time
_SAMPLE = 2048
_WHITENING = 0.4
_POSTERIOR_TAPS = np.array([-3, 0, 3])
_POSTERIOR_DIMENSIONS = 32


def telling_columns(span: Span) -> Array | None:
    """The features, less any that hardly change within an utterance, such as an appended i-vector.

    Those would make a frame's neighbours the frames of its own utterance, whatever their sound.
    """
    if span.features is None:
        return None
    numbers = span.utterance_numbers()
    lag = max(span.units.frames_in(_SOUND), 1)
    rows = np.flatnonzero(numbers[lag:] == numbers[:-lag])
    if len(rows) < lag:
        return span.features
    rows = rows[:: -(-len(rows) // _SAMPLE)]
    now = span.features[rows].astype(np.float64)
    changing = np.square(span.features[rows + lag] - now).mean(axis=0) > _CHANGING * 2 * now.var(axis=0)
    return span.features if changing.all() or not changing.any() else span.features[:, changing]


def _features(span: Span) -> Array:
    if span.features is None:
        raise InputError("a --graph-weight, --vote-weight or --bias-weight above 0 needs --features")
    return span.features


def _has_slopes(features: Array) -> bool:
    rows = np.arange(2, len(features) - 2, -(-len(features) // _SAMPLE))
    if len(rows) < 10 * features.shape[1]:
        return False
    frames = Moments.of(features[rows]).normalize(features[rows])
    changes = features[rows + 2] - features[rows - 2]
    changes = Moments.of(changes).normalize(changes)
    return bool(np.square(frames @ np.linalg.lstsq(frames, changes)[0]).mean() > _SLOPED)


def poll_taps(features: Array, units: Units, context: int | None = None) -> Array:
    """The frames that are spliced. Derivatives have seen some of them already."""
    if context is None and features.shape[1] > CONTEXTUAL:
        context = 0
    elif context is None:
        context = max(units.frames_in(_NEAR) - _has_slopes(features), 1)
    return np.arange(-context, context + 1)


def discriminant_points(span: Span, votes: sparse.csr_array, context: int | None, dimensions: int) -> Array:
    """On the axes that tell this speaker's sounds apart, as far as `votes` know them."""
    features = _features(span._replace(features=telling_columns(span)))
    return Embedding.discriminant(features, poll_taps(features, span.units, context), dimensions, votes)(features)


class SpanEmbedding(NamedTuple):
    """The features, and beside them what the first pass believes about a frame and those around it."""

    acoustics: Embedding
    beliefs: Embedding | None
    belief_weight: float

    @classmethod
    def fit(cls, span: Span, context: int | None, dimensions: int, posterior_weight: float) -> SpanEmbedding:
        features = _features(span)
        if context is None:
            context = 0 if features.shape[1] > CONTEXTUAL else max(span.units.frames_in(_CONTEXT), 1)
        acoustics = Embedding.fit(features, np.arange(-context, context + 1), dimensions, _WHITENING)
        if not posterior_weight:
            return cls(acoustics, None, 0.0)
        beliefs = Embedding.fit(np.sqrt(span.posteriors), _POSTERIOR_TAPS, _POSTERIOR_DIMENSIONS, normalize=False)
        return cls(acoustics, beliefs, posterior_weight)

    def apply(self, span: Span) -> Array:
        """(frames, dimensions), for the span that it was fitted on or any other."""
        points = self.acoustics(_features(span))
        if self.beliefs is None:
            return points
        points = np.hstack([points, self.belief_weight * self.beliefs(np.sqrt(span.posteriors))])
        return unit_rows(points, out=points)
