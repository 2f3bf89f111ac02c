"""How hard to smooth, judged without labels from how the first pass's best class flickers."""

from dataclasses import replace

import numpy as np

from gslpy.arrays import runs
from gslpy.sequence.phone_loop import STATES
from gslpy.smoothing.embed import CONTEXTUAL
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.spans import Span

_SURE = 0.9  # a run whose best frame is this probable is one that the first pass means


def doubt_of(span: Span) -> float:
    """The share of runs that are short and unsure. Phones last three frames or more, so those are mostly mistakes."""
    best = span.posteriors.argmax(axis=1)
    bounds = runs(best + span.utterance_numbers() * span.posteriors.shape[1])[1]
    confidence = np.take_along_axis(span.posteriors, best[:, None], 1)[:, 0]
    return float(np.mean((np.diff(bounds) < STATES) & (np.maximum.reduceat(confidence, bounds[:-1]) < _SURE)))


def _graph_weight(span: Span, doubt: float, lasting: bool) -> float:
    if span.features is None:
        return 0.0
    weight = float(np.interp(doubt, [0, 0.15, 0.55], [0, 3, 5]))
    weight *= float(np.interp(np.log2(len(span.posteriors)), [10, 14], [0.4, 1]))  # few frames, poor neighbours
    if span.features.shape[1] > CONTEXTUAL:
        weight /= 2  # a network's own states tell the first pass less that is new
    return weight if lasting else weight / 3


def with_open_weights(options: AcousticOptions, span: Span, doubt: float) -> AcousticOptions:
    """`options` with every weight that was left open filled in. Only phones of three frames get the HMM."""
    lasting = span.units.kind == "phones" and span.units.hmm_states == STATES
    chosen = {
        "graph_weight": _graph_weight(span, doubt, lasting),
        "time_weight": 0.0,
        "hmm_scale": float(np.interp(doubt, [0.15, 0.3, 0.55], [2.2, 1.5, 0.9])) if lasting and doubt else 0.0,
        "prior_weight": float(np.interp(doubt, [0, 0.15, 0.35], [0, 0.15, 0.35])),
    }
    return replace(options, **{name: value for name, value in chosen.items() if getattr(options, name) is None})  # type: ignore[arg-type]
