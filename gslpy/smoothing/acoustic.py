"""Smoothing with what the first pass lacks: a speaker's acoustic neighbours, time, and a phone HMM."""

from typing import Any

import numpy as np

from gslpy.arrays import Array, normalize_rows, safe_log, softmax
from gslpy.errors import InputError
from gslpy.graph.affinity import neighbor_affinity, time_affinity
from gslpy.graph.cosine_search import cosine_neighbors, unit_rows
from gslpy.graph.embedding import embed_features, embed_posteriors
from gslpy.propagation.anchored import anchored_propagation, measure_propagation
from gslpy.propagation.sweeps import Graph
from gslpy.sequence.hmm import forward_backward
from gslpy.sequence.phone_loop import MAX_PHONES, STATES, PhoneCounts
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import SmoothingOptions
from gslpy.smoothing.spans import Span
from gslpy.smoothing.strength import Flicker

_POSTERIOR_DIMENSIONS = 32
_COLUMN_BLOCK = 192
_BIAS_FRAMES = 300  # at the priors, added to a span's own so that a short one shows little bias
_OWN_BORROWED = 100.0  # the first pass's own bigram is trusted less than one from labels
_KEPT = 0.45  # share of the HMM's input in its output: forward-backward alone is far too sure of itself


class AcousticSmoother:
    """Smooths one span. Successive calls share the graph and the propagation wherever their options allow."""

    def __init__(self, span: Span, counts: PhoneCounts | None = None, device: str = "cpu"):
        """`counts` come from labelled data. Without them the HMM is estimated from the span itself."""
        self._span, self._counts, self._device = span, counts, device
        self._flicker, self._memo = Flicker(span), Memo()

    def _graph(self, options: SmoothingOptions) -> Any:
        span = self._span
        if span.features is None:
            raise InputError("a --graph-weight above 0 needs --features")
        context = options.context if options.context is not None or span.step == 1 else 1
        points = embed_features(span.features, context, options.dimensions)
        if options.posterior_weight:
            beliefs = options.posterior_weight * embed_posteriors(span.posteriors, _POSTERIOR_DIMENSIONS)
            points = unit_rows(np.hstack([points, beliefs]))
        gap = options.time_gap // span.step
        times = np.arange(len(points)) + gap * np.repeat(np.arange(len(span.keys)), np.diff(span.offsets))
        return neighbor_affinity(*cosine_neighbors(points, options.neighbors or 5, times, gap, self._device))

    def _propagate(self, options: SmoothingOptions, shape: Any) -> Array:
        span, prior, clamped = self._span, self._span.posteriors, None
        if options.temperature != 1:
            prior = softmax(safe_log(prior) / options.temperature)
        if span.seeds is not None:
            clamped = span.seeds >= 0
            prior = np.where(clamped[:, None], span.seeds[:, None] == np.arange(prior.shape[1]), prior)
        parts = []
        if options.graph_weight:
            parts.append(options.graph_weight * self._memo("graph", shape, lambda: self._graph(options)))
        if options.time_weight:
            parts.append(options.time_weight * time_affinity(span.offsets))
        if not parts:
            return prior
        graph = Graph.of(sum(parts[1:], parts[0]))
        common: dict[str, Any] = {"clamped": clamped, "sweeps": options.sweeps, "device": self._device}
        if options.method == "measure":
            return measure_propagation(graph, prior, **common).scores
        smoothed = np.empty_like(prior)
        for first in range(0, prior.shape[1], _COLUMN_BLOCK):
            block = np.s_[:, first : first + _COLUMN_BLOCK]
            smoothed[block] = anchored_propagation(graph, prior[block], **common).scores
        return smoothed

    def _hmm(self) -> tuple[Any, Array, Array]:
        """The HMM, the log priors, and how far the first pass's mass on this span strays from them."""
        if self._span.posteriors.shape[1] > MAX_PHONES:
            raise InputError(f"the phone HMM takes at most {MAX_PHONES} columns; give --hmm-scale 0")
        states = STATES if self._span.step == 1 else 1
        counts = self._counts or self._flicker.counts()
        loop = counts.loop(states) if self._counts else counts.loop(states, _OWN_BORROWED)
        mass = self._span.posteriors.sum(axis=0, dtype=np.float64) + _BIAS_FRAMES * counts.priors()
        bias = np.clip(np.log(mass / mass.sum() / counts.priors()), -1, 1)
        return loop.hmm(), np.log(counts.priors(), dtype=np.float32), bias.astype(np.float32)

    def __call__(self, options: SmoothingOptions) -> Array:
        span, o = self._span, self._flicker.resolve(options)
        shape = o.neighbors, o.time_gap, o.context, o.dimensions, o.posterior_weight
        weights = o.method, o.graph_weight, o.time_weight, o.temperature, o.sweeps
        smoothed = self._memo("propagated", (shape, weights), lambda: self._propagate(o, shape))
        if not o.hmm_scale:
            return smoothed
        hmm, log_priors, bias = self._memo("hmm", None, self._hmm)
        logarithms = self._memo("logarithms", (shape, weights), lambda: safe_log(smoothed))
        scores = o.hmm_scale * (logarithms - ((o.prior_weight or 0.0) * log_priors + o.balance * bias))
        result = (1 - _KEPT) * forward_backward(hmm, scores, span.offsets).occupancy + _KEPT * smoothed
        brief = np.repeat(np.diff(span.offsets) < STATES, np.diff(span.offsets))
        result[brief] = smoothed[brief]
        return normalize_rows(result)
