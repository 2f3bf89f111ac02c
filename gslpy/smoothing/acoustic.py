"""The default method, which adds what the first pass lacks: embed, search, vote, model time.

The last stage, calibrate, depends on who reads the result, so `pipeline` does it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from gslpy.arrays import Array, raised, safe_log
from gslpy.graph.cosine_search import CosineIndex
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, unsharpened
from gslpy.smoothing.embed import SpanEmbedding, discriminant_points, telling_columns
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.poll import Ballots, Poll, evidence, own_power, product, speaker_bias
from gslpy.smoothing.search import acoustic_graph, own_poll, seed_poll
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.spans import Span, Whole
from gslpy.smoothing.strength import Runs, doubt_of, enough, may_poll, sharpness_of, with_open_weights
from gslpy.smoothing.time_model import TimeModel
from gslpy.smoothing.vote import first_votes, vote, voters


def _prepared(span: Span, sharpness: float) -> Span:
    """The span as the stages expect one: posteriors that are not flat, and features that follow the sounds."""
    return span._replace(posteriors=raised(span.posteriors, sharpness), features=telling_columns(span))


def _ballots(parts: Callable[[], Iterable[Span]], sharpness: float) -> Ballots:
    return Ballots.of(part._replace(posteriors=raised(part.posteriors, sharpness)) for part in parts())


def _own_poll(ballots: Ballots, context: int | None, dimensions: int, k: int | None, gap: int, device: str) -> Poll:
    index = CosineIndex(discriminant_points(ballots.span, ballots.votes, context, dimensions), device)
    return own_poll(ballots, index, k, gap)


def _priors(log_priors: Array) -> Array:
    """A class that was never seen has 0 for its logarithm."""
    priors = np.exp(log_priors, dtype=np.float64) * ((log_priors < 0) | (not log_priors.any()))
    return np.asarray(priors / priors.sum())


class AcousticSmoother:
    """Smooths one span. A stage is run again only if its own options, or an earlier stage's, have changed.

    With `log_priors`, the result is for a decoder that will subtract those.
    """

    def __init__(self, span: Span, seeds: Seeds | None = None, device: str = "cpu"):
        self._span = span
        self._whole = span.whole or Whole(lambda: [span])
        self._seeds = seeds
        self._device = device
        self._once = Memo()
        self._runs = Runs.of(span)

    def resolve(self, options: AcousticOptions, log_priors: Array | None = None) -> AcousticOptions:
        """`options` with all that was left open set from the span."""
        polls = may_poll(options, self._span, self._runs, log_priors is not None)
        sharpness = options.sharpness or self._once(sharpness_of, self._span, self._runs)
        if options.sharpness is None and options.hmm_scale == 0 and sharpness < FAR_TOO_FLAT:
            sharpness = 1.0  # it is the HMM that needs it, and a decoder does better without
        if options.sharpness is None and polls and (log_priors is not None or self._span.units.kind == "states"):
            sharpness = 1.0  # there, a flat first pass gets a lighter poll instead
        span = self._once(_prepared, self._span, sharpness)
        doubt = self._once(doubt_of, span, self._runs)
        ballots = (lambda: self._whole.once(_ballots, self._whole.parts, sharpness)) if polls else None
        return with_open_weights(replace(options, sharpness=sharpness), span, self._runs, doubt, ballots, log_priors)

    def polled(self, options: AcousticOptions, log_priors: Array | None) -> Span:
        """The span, with the product of the first pass and the polls as its posteriors. `options` are resolved."""
        span = self._once(_prepared, self._span, options.sharpness)
        seeds = self._seeds if options.seed_vote_weight else None
        if not (options.vote_weight or options.bias_weight or seeds):
            return span
        shape = options.context, options.dimensions, options.neighbors, options.time_gap
        ballots = self._whole.once(_ballots, self._whole.parts, options.sharpness)
        own = self._whole.once(_own_poll, ballots, *shape, self._device)
        kept = self._whole.once(seed_poll, ballots, seeds, self._device) if seeds else None
        weights = options.vote_weight, options.seed_vote_weight, options.bias_weight
        return self._once(self._product, span, ballots, own, kept, log_priors, *weights)

    def _product(
        self,
        span: Span,
        ballots: Ballots,
        own: Poll,
        kept: Poll | None,
        log_priors: Array | None,
        vote_weight: float,
        seed_weight: float,
        bias_weight: float,
    ) -> Span:
        once = self._once
        priors = None if log_priors is None else once(_priors, log_priors)
        terms = []
        if weight := vote_weight * own.trust * enough(ballots, log_priors is not None):
            terms.append((weight, once(evidence, own, ballots, span, priors)))
        if kept and kept.trust:
            terms.append((seed_weight * kept.trust, once(evidence, kept, ballots, span, priors, name="seeds")))
        power = own_power(sum(weight for weight, _ in terms))
        by_column: Array | float = 0.0
        if log_priors is not None and priors is not None:
            by_column = (1 - power) * log_priors - bias_weight * speaker_bias(own, ballots, priors)
        elif not terms:
            return span
        posteriors = product(once(safe_log, span.posteriors, name="first"), terms, power, by_column)
        alone = np.flatnonzero(np.diff(own.graph.indptr)[span.start :][: len(posteriors)] == 0)
        if not kept:
            posteriors[alone] = span.posteriors[alone]
        return span._replace(posteriors=posteriors)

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
