"""The default method, which adds what the first pass lacks: embed, search, vote, model time.

The last stage, calibrate, depends on who reads the result, so `pipeline` does it.
"""

from dataclasses import replace

from gslpy.arrays import Array, raised, safe_log
from gslpy.graph.cosine_search import CosineIndex
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, unsharpened
from gslpy.smoothing.embed import SpanEmbedding, telling_columns
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.search import acoustic_graph
from gslpy.smoothing.spans import Span
from gslpy.smoothing.strength import Runs, doubt_of, sharpness_of, with_open_weights
from gslpy.smoothing.time_model import TimeModel
from gslpy.smoothing.vote import first_votes, vote, voters


def _prepared(span: Span, sharpness: float) -> Span:
    """The span as the stages expect one: posteriors that are not flat, and features that follow the sounds."""
    return span._replace(posteriors=raised(span.posteriors, sharpness), features=telling_columns(span))


class AcousticSmoother:
    """Smooths one span. A stage is run again only if its own options, or an earlier stage's, have changed."""

    def __init__(self, span: Span, device: str = "cpu"):
        self._span = span
        self._device = device
        self._once = Memo()
        self._runs = Runs.of(span)

    def resolve(self, options: AcousticOptions) -> AcousticOptions:
        """`options` with all that was left open set from the span."""
        sharpness = options.sharpness or self._once(sharpness_of, self._span, self._runs)
        if options.sharpness is None and options.hmm_scale == 0 and sharpness < FAR_TOO_FLAT:
            sharpness = 1.0  # it is the HMM that needs it, and a decoder does better without
        span = self._once(_prepared, self._span, sharpness)
        doubt = self._once(doubt_of, span, self._runs)
        return with_open_weights(replace(options, sharpness=sharpness), span, self._runs, doubt)

    def __call__(self, options: AcousticOptions, counts: PhoneCounts | None = None) -> Array:
        once = self._once
        options = self.resolve(options)
        span = once(_prepared, self._span, options.sharpness)
        acoustic = None
        if options.graph_weight:
            # Embed.
            embedding = once(SpanEmbedding.fit, span, options.context, options.dimensions, options.posterior_weight)
            points = once(SpanEmbedding.apply, embedding, span)
            # Search.
            index = once(CosineIndex, points, self._device)
            acoustic = once(acoustic_graph, span, index, options.neighbors, options.time_gap)
        # Vote.
        votes = once(first_votes, span, options.temperature)
        graph = once(voters, span, acoustic, options.graph_weight, options.time_weight)
        smoothed = once(vote, span, votes, graph, options.method, options.sweeps, self._device)
        # Model time.
        if options.hmm_scale:
            time_model = once(TimeModel, span, counts if options.hmm_counts == "labels" else None)
            smoothed = time_model.apply(smoothed, once(safe_log, smoothed), options)
        if smoothed is span.posteriors:
            return self._span.posteriors
        return unsharpened(span.posteriors, smoothed, options.sharpness or 1)
