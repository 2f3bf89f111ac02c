"""Stage 4, model time: forward-backward through a phone HMM."""

import numpy as np

from gslpy.arrays import Array, in_pieces, normalize_rows, runs
from gslpy.limits import check_loop
from gslpy.sequence.hmm import forward_backward
from gslpy.sequence.phone_loop import STATES, PhoneCounts, count_phones
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.spans import Span

_BIAS_FRAMES = 300  # at the priors, added to a span's own so that a short one shows little bias
_OWN_BORROWED = 100.0  # the first pass's own bigram is trusted less than one from labels
_PIECE, _OVERLAP = 2**14, 500  # frames. A longer utterance is cut, and the HMM has long forgotten where.
_KEPT = 0.45  # share of the HMM's input in its output: forward-backward alone is far too sure of itself


def _own_counts(span: Span, mass: Array) -> PhoneCounts:
    """Bigrams and durations from the first pass's own longer runs."""
    transcripts = []
    for _, best in span.split(span.posteriors.argmax(axis=1)):
        classes, bounds = runs(best)
        transcripts.append(runs(classes[np.diff(bounds) >= STATES])[0])
    counts = count_phones(transcripts, [], span.posteriors.shape[1])
    return counts._replace(frames=mass)


class TimeModel:
    def __init__(self, span: Span, counts: PhoneCounts | None):
        """`counts` come from labelled data. Without a bigram in them, the HMM is estimated from the span itself."""
        check_loop(span.posteriors.shape[1])
        mass = span.posteriors.sum(axis=0, dtype=np.float64)
        if counts is not None and counts.bigrams.size:
            loop = counts.loop(span.units.hmm_states)
        else:
            counts = _own_counts(span, mass)
            loop = counts.loop(span.units.hmm_states, _OWN_BORROWED)
        self._hmm = loop.hmm()
        self._offsets = span.offsets
        self._log_priors = counts.log_priors()
        # How far the first pass's mass on this span strays from the priors.
        mass = mass + _BIAS_FRAMES * counts.priors()
        self._bias = np.clip(np.log(mass / mass.sum() / counts.priors()), -1, 1).astype(np.float32)

    def apply(self, voted: Array, logarithms: Array, options: AcousticOptions) -> Array:
        """`logarithms` are those of `voted`, which many settings of a grid share."""
        divided = (options.prior_weight or 0.0) * self._log_priors + options.balance * self._bias

        def mixed(start: int, end: int) -> Array:
            scores = logarithms[start:end] - divided
            scores *= options.hmm_scale
            occupancy = forward_backward(self._hmm, scores, np.unique(self._offsets.clip(start, end)) - start).occupancy
            occupancy *= 1 - _KEPT
            occupancy += np.multiply(_KEPT, voted[start:end], out=scores)
            return occupancy

        lengths = np.diff(self._offsets)
        result = in_pieces(mixed, len(voted), _PIECE if lengths.max() > _PIECE else len(voted), _OVERLAP)
        brief = np.repeat(lengths < STATES, lengths)
        result[brief] = voted[brief]
        return normalize_rows(result, out=result)
