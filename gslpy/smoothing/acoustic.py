"""The default method, which adds what the first pass lacks: embed, search, vote, model time.

The last stage, calibrate, depends on who reads the result, so `pipeline` does it.
"""

from gslpy.arrays import Array, safe_log
from gslpy.graph.cosine_search import CosineIndex
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.embed import SpanEmbedding
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.search import acoustic_graph
from gslpy.smoothing.spans import Span
from gslpy.smoothing.strength import doubt_of, with_open_weights
from gslpy.smoothing.time_model import TimeModel
from gslpy.smoothing.vote import first_votes, vote, voters


class AcousticSmoother:
    """Smooths one span. A stage is run again only if its own options, or an earlier stage's, have changed."""

    def __init__(self, span: Span, counts: PhoneCounts | None = None, device: str = "cpu"):
        self._span = span
        self._counts = counts
        self._device = device
        self._once = Memo()

    def __call__(self, options: AcousticOptions) -> Array:
        span = self._span
        once = self._once
        options = with_open_weights(options, span, once(doubt_of, span))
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
        voted = once(vote, span, votes, graph, options.method, options.sweeps, self._device)
        if not options.hmm_scale:
            return voted
        # Model time.
        return once(TimeModel, span, self._counts).apply(voted, once(safe_log, voted), options)
