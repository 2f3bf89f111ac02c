"""The default method, which adds what the first pass lacks: embed, search, vote, model time.

The last stage, calibrate, depends on who reads the result, so `pipeline` does it.
"""

from dataclasses import replace
from functools import cached_property, partial

from gslpy.arrays import Array, raised, safe_log
from gslpy.graph.cosine_search import CosineIndex
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, unsharpened
from gslpy.smoothing.embed import SpanEmbedding, discriminant_points, telling_columns
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.poll import Ballots, Poll
from gslpy.smoothing.product import Product
from gslpy.smoothing.search import acoustic_graph, own_poll, seed_poll
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.spans import Span
from gslpy.smoothing.strength import Runs, doubt_of, enough, may_poll, sharpness_of, with_open_weights
from gslpy.smoothing.time_model import TimeModel
from gslpy.smoothing.vote import first_votes, vote, voters


def _prepared(span: Span, sharpness: float) -> Span:
    """The span as the stages expect one: posteriors that are not flat, and features that follow the sounds."""
    return span._replace(posteriors=raised(span.posteriors, sharpness), features=telling_columns(span))


def _own_poll(ballots: Ballots, context: int | None, dimensions: int, k: int | None, gap: int, device: str) -> Poll:
    index = CosineIndex(discriminant_points(ballots.span, ballots.votes, context, dimensions), device)
    return own_poll(ballots, index, k, gap)


def _resolved_poll(options: AcousticOptions, ballots: Ballots, log_priors: Array | None) -> AcousticOptions:
    """Where `only_polls`. It needs no part's posteriors, and so holds for them all."""
    runs = Runs.of(ballots.span, ballots.best)
    polls = may_poll(options, ballots.span, runs, log_priors is not None)
    options = replace(options, sharpness=1.0)
    return with_open_weights(options, ballots.span, runs, 0.0, (lambda: ballots) if polls else None, log_priors)


class AcousticSmoother:
    """Smooths one span. A stage is run again only if its own options, or an earlier stage's, have changed.

    With `log_priors`, the result is for a decoder that will subtract those.
    """

    def __init__(self, span: Span, seeds: Seeds | None = None, device: str = "cpu"):
        self._span = span
        self._whole = span.as_whole()
        self._seeds = seeds
        self._device = device
        self._once = Memo()

    @cached_property
    def _runs(self) -> Runs:
        return Runs.of(self._span, self._span.posteriors.argmax(axis=1))

    def ballots(self, sharpness: float | None = 1.0) -> Ballots:
        return self._whole.once(Ballots.of, self._whole.parts, self._whole.frames, sharpness)

    def resolve(self, options: AcousticOptions, log_priors: Array | None = None) -> AcousticOptions:
        """`options` with all that was left open set from the span."""
        has_graph = self._span.whole or self._span.features is not None
        if has_graph and options.only_polls(self._span.units.kind, log_priors is not None):
            return self._whole.once(_resolved_poll, options, self.ballots(), log_priors)
        return self._once(self._resolved, options, log_priors)

    def _resolved(self, options: AcousticOptions, log_priors: Array | None) -> AcousticOptions:
        polls = may_poll(options, self._span, self._runs, log_priors is not None)
        sharpness = options.sharpness or self._once(sharpness_of, self._span, self._runs)
        if options.sharpness is None and options.hmm_scale == 0 and sharpness < FAR_TOO_FLAT:
            sharpness = 1.0  # it is the HMM that needs it, and a decoder does better without
        if options.sharpness is None and polls and (log_priors is not None or self._span.units.kind == "states"):
            sharpness = 1.0  # there, a flat first pass gets a lighter poll instead
        span = self._once(_prepared, self._span, sharpness)
        doubt = self._once(doubt_of, span, self._runs)
        ballots = partial(self.ballots, sharpness) if polls else None
        return with_open_weights(replace(options, sharpness=sharpness), span, self._runs, doubt, ballots, log_priors)

    def polled(self, options: AcousticOptions, log_priors: Array | None) -> Span:
        """The span, with the product of the first pass and the polls as its posteriors. `options` are resolved."""
        span = self._once(_prepared, self._span, options.sharpness)
        seeds = self._seeds if options.seed_vote_weight else None
        if not (options.vote_weight or options.bias_weight or seeds):
            return span
        once = self._whole.once
        shape = options.context, options.dimensions, options.neighbors, options.time_gap
        ballots = self.ballots(options.sharpness)
        own = once(_own_poll, ballots, *shape, self._device)
        kept = once(seed_poll, ballots, seeds, self._device) if seeds else None
        vote_weight = (options.vote_weight or 0.0) * enough(ballots, log_priors is not None)
        product = once(
            Product.of, ballots, own, kept, log_priors, vote_weight, options.seed_vote_weight, options.bias_weight
        )
        return self._once(Product.apply, product, span)

    def __call__(
        self, options: AcousticOptions, counts: PhoneCounts | None = None, log_priors: Array | None = None
    ) -> Array:
        once = self._once
        options = self.resolve(options, log_priors)
        span = once(_prepared, self._span, options.sharpness)
        # Embed, search and vote, as a product.
        polled = self.polled(options, log_priors)
        acoustic = None
        if options.graph_weight:
            # Embed.
            embedding = once(SpanEmbedding.fit, span, options.context, options.dimensions, options.posterior_weight)
            points = once(SpanEmbedding.apply, embedding, span)
            # Search.
            index = once(CosineIndex, points, self._device)
            acoustic = once(acoustic_graph, span, index, options.neighbors, options.time_gap)
        # Vote, by propagation.
        votes = once(first_votes, polled, options.temperature)
        graph = once(voters, span, acoustic, options.graph_weight, options.time_weight)
        smoothed = once(vote, span, votes, graph, options.method, options.sweeps, self._device)
        # Model time.
        if options.hmm_scale:
            time_model = once(TimeModel, polled, counts if options.hmm_counts == "labels" else None)
            smoothed = time_model.apply(smoothed, once(safe_log, smoothed), options)
        if smoothed is span.posteriors:
            return self._span.posteriors
        return unsharpened(span.posteriors, smoothed, options.sharpness or 1)
