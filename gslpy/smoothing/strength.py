"""How hard to smooth, judged without labels from how the first pass's best class flickers."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gslpy.arrays import Array, runs, sharpening_power
from gslpy.sequence.phone_loop import STATES
from gslpy.smoothing.embed import CONTEXTUAL
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.spans import Span


class Fit(NamedTuple):
    """Fitted by `benchmarks/run.py fit`, on LibriSpeech's dev speakers alone, over the cells of `forms.py`.

    A steady first pass has a doubt of 0.15 or less, a middling one 0.3, and a flickering one 0.55 or more.
    """

    brief: float = 0.25  # a factor on the graph's weight, for any units but lasting phones
    small_span: float = 0.3  # another: few frames have poor neighbours
    contextual: float = 0.67  # and another: a network's own states tell the first pass less that is new
    steady_graph: float = 3.99
    flickering_graph: float = 5.0
    steady_hmm: float = 2.2
    middling_hmm: float = 1.5
    flickering_hmm: float = 0.9
    steady_prior: float = 0.15
    flickering_prior: float = 0.47
    steady_confidence: float = 0.84  # the least mean probability of the best class, to which a flat input is sharpened
    flickering_confidence: float = 0.45


FIT = Fit()

_SURE = 0.9  # a run whose best frame is this probable is one that the first pass means
_BACKGROUND_RUNS = 0.25


class Runs(NamedTuple):
    """The stretches with one best column, within the utterances of a span."""

    columns: Array
    bounds: Array

    @classmethod
    def of(cls, span: Span) -> "Runs":
        best = span.posteriors.argmax(axis=1)
        bounds = runs(best + span.utterance_numbers() * span.posteriors.shape[1])[1]
        return cls(best[bounds[:-1]], bounds)

    def short(self) -> Array:
        return np.diff(self.bounds) < STATES

    def have_a_background(self) -> bool:
        """Such as a blank, or the absence of an event. Most neighbours of the other frames would vote for it."""
        return bool(np.bincount(self.columns).max() >= _BACKGROUND_RUNS * len(self.columns))


def sharpness_of(span: Span, found: Runs) -> float:
    """The power that makes a flat first pass as sure as others that flicker as little. Else an HMM overrules it."""
    least = np.interp(found.short().mean(), [0.3, 0.6], [FIT.steady_confidence, FIT.flickering_confidence])
    return sharpening_power(span.posteriors, float(least))


def doubt_of(span: Span, found: Runs) -> float:
    """The share of runs that are short and unsure. Phones last three frames or more, so those are mostly mistakes."""
    confidence = np.take_along_axis(span.posteriors, np.repeat(found.columns, np.diff(found.bounds))[:, None], 1)[:, 0]
    return float(np.mean(found.short() & (np.maximum.reduceat(confidence, found.bounds[:-1]) < _SURE)))


def _graph_weight(span: Span, found: Runs, doubt: float, lasting: bool) -> float:
    if span.features is None or span.units.kind == "ctc" or (span.units.kind != "phones" and found.have_a_background()):
        return 0.0
    weight = float(np.interp(doubt, [0, 0.15, 0.55], [0, FIT.steady_graph, FIT.flickering_graph]))
    weight *= float(np.interp(np.log2(len(span.posteriors)), [10, 14], [FIT.small_span, 1]))
    weight *= FIT.contextual if span.features.shape[1] > CONTEXTUAL else 1
    return weight if lasting else weight * FIT.brief


def with_open_weights(options: AcousticOptions, span: Span, found: Runs, doubt: float) -> AcousticOptions:
    """`options` with every weight that was left open filled in. Only phones of three frames get the HMM."""
    lasting = span.units.kind == "phones" and span.units.hmm_states == STATES
    scale = np.interp(doubt, [0.15, 0.3, 0.55], [FIT.steady_hmm, FIT.middling_hmm, FIT.flickering_hmm])
    chosen: dict[str, Any] = {
        "graph_weight": _graph_weight(span, found, doubt, lasting),
        "time_weight": 0.0,
        "hmm_scale": float(scale) if lasting and doubt else 0.0,
        "prior_weight": float(np.interp(doubt, [0, 0.15, 0.35], [0, FIT.steady_prior, FIT.flickering_prior])),
    }
    return replace(options, **{name: value for name, value in chosen.items() if getattr(options, name) is None})
