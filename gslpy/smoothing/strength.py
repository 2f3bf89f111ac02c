"""How hard to smooth, judged without labels from how the first pass's best class flickers."""

from dataclasses import replace
from typing import Any

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.graph.embedding import CONTEXTUAL
from gslpy.sequence.phone_loop import MAX_PHONES, STATES, PhoneCounts, count_phones
from gslpy.smoothing.options import SmoothingOptions
from gslpy.smoothing.spans import Span

_SURE = 0.9  # a run whose best frame is this probable is one that the first pass means
_PHONE_PERSISTENCE = 0.47


def _persistence(posteriors: Array) -> float:
    """The columns' autocovariance at three frames over that at one.

    It is about 0.7 for phones at 100 frames a second, however noisy, and about 0.25 for subsampled frames.
    Tied states and CTC spikes are brief too. The two widest columns are left out, since one is silence.
    """
    if len(posteriors) <= STATES:
        return 0.0
    centred = posteriors - posteriors.mean(axis=0)
    near, far = (np.einsum("ij,ij->j", centred[lag:], centred[:-lag]) for lag in (1, STATES))
    kept = np.argsort(near)[: max(len(near) - 2, 1)]
    return float(far[kept].sum() / near[kept].sum()) if near[kept].sum() > 0 else 0.0


class Flicker:
    """Phones last three frames or more, so shorter runs of one class are mostly mistakes."""

    def __init__(self, span: Span):
        self._span, self._best = span, span.posteriors.argmax(axis=1)
        utterance = np.repeat(np.arange(len(span.keys)), np.diff(span.offsets))
        bounds = runs(self._best + utterance * span.posteriors.shape[1])[1]
        confidence = np.take_along_axis(span.posteriors, self._best[:, None], 1)[:, 0]
        short, sure = np.diff(bounds) < STATES, np.maximum.reduceat(confidence, bounds[:-1]) >= _SURE
        self.doubt = float(np.mean(short & ~sure))
        narrow = span.posteriors.shape[1] <= MAX_PHONES
        self.phone_like = span.step == 1 and narrow and _persistence(span.posteriors) >= _PHONE_PERSISTENCE

    def counts(self) -> PhoneCounts:
        """Bigrams and durations from the first pass's own longer runs."""
        transcripts = []
        for _, best in self._span.split(self._best):
            classes, bounds = runs(best)
            transcripts.append(runs(classes[np.diff(bounds) >= STATES])[0])
        counts = count_phones(transcripts, [], self._span.posteriors.shape[1])
        return counts._replace(frames=self._span.posteriors.sum(axis=0, dtype=np.float64))

    def resolve(self, options: SmoothingOptions) -> SmoothingOptions:
        """`options` with every weight that was left open filled in."""
        doubt, tied_states = self.doubt, self._span.step == 1 and self._span.posteriors.shape[1] > MAX_PHONES
        graph = float(np.interp(doubt, [0, 0.15, 0.55], [0, 3, 5]))
        graph *= float(np.interp(np.log2(len(self._best)), [10, 14], [0.4, 1]))  # few frames, poor neighbours
        if self._span.features is not None and self._span.features.shape[1] > CONTEXTUAL:
            graph /= 2  # a network's own states tell the first pass less that is new
        chosen: dict[str, Any] = {
            "graph_weight": 0.0 if self._span.features is None else graph if self.phone_like else graph / 3,
            "time_weight": doubt if tied_states else 0.0,
            "hmm_scale": float(np.interp(doubt, [0.15, 0.3, 0.55], [2.2, 1.5, 0.9]))
            if self.phone_like and doubt
            else 0.0,
            "prior_weight": float(np.interp(doubt, [0, 0.15, 0.35], [0, 0.15, 0.35])),
        }
        return replace(options, **{name: value for name, value in chosen.items() if getattr(options, name) is None})
