"""The poll for CTC tokens: a model's seeds vote on each spike, and then the spikes of other utterances do.

Nothing is averaged or moved in time, since a token may be one frame. The blank votes like any other column.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, leading, one_hot, safe_log, softmax
from gslpy.graph.affinity import soft_affinity
from gslpy.graph.cosine_search import CosineIndex
from gslpy.smoothing.likeness import (
    SMALLEST_ALPHABET,
    Likeness,
    commonest_words,
    heard_words,
    narrowness,
    speakers_doubt,
)
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.poll import agreement, with_decoder
from gslpy.smoothing.spans import Span
from gslpy.smoothing.spikes import Spikes, embedded, fit_embedding, stretches_of
from gslpy.smoothing.token_seeds import TokenSeeds


class TokenFit(NamedTuple):
    """Set on AN4's and speechocean762's training and dev speakers, with wav2vec2; `rare` with Parakeet too.

    `benchmarks/run.py ctc-fit` varies each.
    """

    seeds: int = 32
    seed_temperature: float = 0.06
    least_seed_vote: float = 0.04
    first_pass_share: float = 0.6  # of what the first pass made of the seeds, which is divided out of their labels
    neighbors: int = 32
    temperature: float = 0.3  # far softer, since the nearest share a spike's mistakes
    least_vote: float = 0.01
    rounds: int = 4
    usual_vote: float = 0.5
    narrow_vote: float = 2.5  # where a few words are said again and again
    narrow_seed_vote: float = 6.5  # the same for seeds, unless cross-validation clearly shows better
    rare: float = 2.0  # times that the voters must have heard a token, to have half a say against it
    flattening: float = 0.2  # for each unit of weight, so that a decoder's weights still suit the result


FIT = TokenFit()

_GAP = 60  # spikes of one utterance that are this close do not hear each other
_SPIKES_A_NEIGHBOR, _FEWEST_NEIGHBORS = 120, 8
_ENOUGH = 3000, 9000  # spikes, for a poll of prose
_DOUBTFUL = 0.07, 0.1  # likewise. Doubt is about 0.06 at 14% word errors, and 0.12 at 50%.
_SPIKES_A_WORD = 7  # as letters have. Word pieces have fewer, and count as much.
_FAMILIAR = 0.8  # the mean familiarity of speech that is like the seeds
_INFORMED = 0.3, 0.5  # agreement with the first pass: 0.7 or more on upper layers, under 0.2 on MFCCs


def _weighted(weights: Array, odds: sparse.csr_array) -> Array:
    return (sparse.diags_array(weights.astype(np.float32)) @ odds).toarray()


def _log_odds(heard: sparse.csr_array, least: float) -> sparse.csr_array:
    """ln(heard + least), less the constant ln(least), which keeps it sparse."""
    return (heard / np.float32(least)).log1p()


def _say(posteriors: Array, heard: Array) -> Array:
    """From 0 to 1 for each spike. Voters who never heard its token, such as a rare word's piece, can only be wrong."""
    return np.asarray(np.einsum("ij,ij->i", posteriors, np.broadcast_to(heard / (heard + FIT.rare), posteriors.shape)))


def hear_seeds(
    seeds: TokenSeeds, points: Array, groups: Array | None, utterances: Array, speakers: Array, device: str
) -> tuple[sparse.csr_array, Likeness]:
    """The seeds' weights for each point, and how like them each stretch is. The other arrays have a number a point."""
    index = seeds.index(device)
    apart = None if groups is None or seeds.held_out is None else (groups, seeds.held_out.by_seed)
    found = index.search(points, FIT.seeds, apart)
    graph = soft_affinity(*found, len(index), FIT.seed_temperature)
    nearest = np.maximum(found.cosines[:, 0], 0)
    return graph, Likeness.of(nearest, points - index.means(graph), stretches_of(utterances), speakers)


class SeedPoll(NamedTuple):
    odds: sparse.csr_array  # (spikes, columns)
    familiarity: Array  # (spikes,)
    say: Array

    @classmethod
    def of(cls, spikes: Spikes, points: Array, texts: list[list[str]], seeds: TokenSeeds, device: str) -> SeedPoll:
        groups = seeds.held_out and np.array([seeds.held_out.by_key[key] for key in spikes.keys])[spikes.utterances]
        speakers = spikes.speakers[spikes.utterances]
        graph, likeness = hear_seeds(seeds, points, groups, spikes.utterances, speakers, device)
        same_words = narrowness(texts, spikes.speakers, seeds.words.tolist())[speakers]
        by_spike = Likeness(*(values[stretches_of(spikes.utterances)] for values in likeness))
        said, heard = (_log_odds(graph @ votes, FIT.least_seed_vote) for votes in (seeds.labels, seeds.first))
        odds = said - np.float32(FIT.first_pass_share) * heard
        familiarity = by_spike.familiarity(
            seeds.closeness, seeds.drift, speakers_doubt(spikes) / seeds.doubt, same_words
        )
        return cls(odds, familiarity, _say(spikes.posteriors, seeds.first.sum(axis=0)))


class OwnPoll(NamedTuple):
    graph: sparse.csr_array  # (spikes, spikes)
    weights: Array  # (spikes,) where none is given
    say: Array

    @classmethod
    def of(cls, spikes: Spikes, points: Array, texts: list[list[str]], k: int | None, device: str) -> OwnPoll:
        count = len(points)
        k = k or int(np.clip(count // _SPIKES_A_NEIGHBOR, _FEWEST_NEIGHBORS, FIT.neighbors))
        found = CosineIndex(points, device).search_own(k, np.arange(count) + _GAP * spikes.utterances, _GAP)
        graph = soft_affinity(*found, count, FIT.temperature)
        narrow = narrowness(texts, spikes.speakers, commonest_words(texts))[spikes.speakers[spikes.utterances]]
        heard = max(count, _SPIKES_A_WORD * sum(map(len, texts)))
        prose = np.interp(heard, _ENOUGH, [0, 1]) * np.interp(speakers_doubt(spikes), _DOUBTFUL, [0, 1])
        weights = np.maximum(FIT.usual_vote * prose, FIT.narrow_vote * narrow)
        first = leading(spikes.posteriors)
        weights *= np.interp(agreement(first, graph, first), _INFORMED, [0, 1])
        say = _say(spikes.posteriors, np.maximum(first.sum(axis=0) - spikes.posteriors, 0))
        return cls(graph, weights, say * (np.diff(graph.indptr) > 0))


def _points(spikes: Spikes, seeds: TokenSeeds | None) -> Array:
    return embedded(seeds.place if seeds else fit_embedding(spikes.features), spikes.features)


def _votes(spikes: Spikes, scores: Array) -> sparse.csr_array:
    votes = leading(softmax(scores))
    if (known := spikes.labels >= 0).any():
        votes = sparse.diags_array((~known).astype(np.float32)) @ votes + one_hot(spikes.labels, scores.shape[1])
    return with_decoder(votes, spikes.decoded, spikes.labels) if spikes.decoded.nnz else votes


def _product(
    spikes: Spikes, kept: SeedPoll | None, own: OwnPoll | None, seed_weight: float, weight: float | None
) -> tuple[Array, Array]:
    """The spikes that change, and their posteriors."""
    scores = safe_log(spikes.posteriors)
    total = np.zeros(len(scores))
    if kept:
        total += seed_weight * kept.familiarity * kept.say
        scores += _weighted(total, kept.odds)
    if own and (weights := own.say * (own.weights if weight is None else weight)).any():
        total += weights
        seeded = scores
        for _ in range(FIT.rounds):  # the neighbours have been polled too, and may have changed their votes
            scores = seeded + _weighted(weights, _log_odds(own.graph @ _votes(spikes, scores), FIT.least_vote))
    changed = np.flatnonzero(total)
    powers = 1 / (spikes.sharpness * (1 + FIT.flattening * total[changed]))
    return spikes.frames[changed], softmax(scores[changed] * powers[:, None].astype(np.float32))


class TokenSmoother:
    """Smooths one span, or one part of it. As in `AcousticSmoother`, no stage is run twice for the same options."""

    def __init__(self, span: Span, seeds: TokenSeeds | None = None, device: str = "cpu"):
        self._span = span
        self._whole = span.as_whole()
        self._seeds = seeds
        self._device = device

    def _polls(self, options: AcousticOptions) -> tuple[Spikes, SeedPoll | None, OwnPoll | None] | None:
        once = self._whole.once
        seeds = self._seeds
        seeded = bool(seeds and options.seed_vote_weight)
        units = self._span.units
        by_default = options.graph_weight != 0 and (units.stated or units.columns >= SMALLEST_ALPHABET)
        polled = by_default if options.vote_weight is None else options.vote_weight > 0
        if self._span.features is None or not (seeded or polled):
            return None
        spikes = once(Spikes.of, self._whole.parts, options.sharpness or (seeds and seeds.sharpness))
        if not len(spikes.frames):
            return None
        texts = once(heard_words, spikes)
        kept = once(SeedPoll.of, spikes, once(_points, spikes, seeds), texts, seeds, self._device) if seeded else None
        if not polled:
            return spikes, kept, None
        # The seeds' axes save fitting others, but they suit only speech that is like the seeds.
        suit = seeds and (seeds.embedding is None or (kept and kept.familiarity.mean() > _FAMILIAR))
        points = once(_points, spikes, seeds) if suit else once(_points, spikes, None, name="own")
        return spikes, kept, once(OwnPoll.of, spikes, points, texts, options.neighbors, self._device)

    def resolve(self, options: AcousticOptions) -> AcousticOptions:
        """With the weights as they are on average, for the log."""
        spikes, kept, own = self._polls(options) or (None, None, None)
        return replace(
            options.without_time(),
            sharpness=spikes.sharpness if spikes else 1.0,
            vote_weight=(options.vote_weight or float(own.weights.mean())) if own else 0.0,
            seed_vote_weight=options.seed_vote_weight * float(kept.familiarity.mean()) if kept else 0.0,
            bias_weight=0.0,
            graph_weight=0.0,
        )

    def __call__(self, options: AcousticOptions) -> Array:
        span = self._span
        if (polls := self._polls(options)) is None:
            return span.posteriors
        frames, posteriors = self._whole.once(_product, *polls, options.seed_vote_weight, options.vote_weight)
        own = slice(*np.searchsorted(frames, [span.start, span.start + len(span.posteriors)]))
        if own.start == own.stop:
            return span.posteriors
        smoothed = span.posteriors.copy()
        smoothed[frames[own] - span.start] = posteriors[own]
        return smoothed
