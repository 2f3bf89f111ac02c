"""Stage 3, vote, as a product: what a frame's neighbours believe multiplies what the first pass believes of it.

The first pass has heard many speakers, and the neighbours only this one, so their mistakes differ. Votes are kept
sparse, which lets one graph cover a speaker at any number of columns.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, leading, offsets_of, safe_log, softmax
from gslpy.smoothing.spans import Span

_DECODERS_SHARE = 0.6  # of a frame's vote, where a decoder has given one. The rest is the first pass's.
_COMMONNESS = 0.62  # the power of a column's share of all votes that is divided out
_LEAST_VOTE, _LEAST_SPREAD = 0.002, 0.4  # added to what is heard of each column, and spread over them
_LEAST_SHARE = 0.04  # of an even share, added to each column's
_BORROWED = 30.0  # seconds at the priors, added to a span's own so that a short one shows little bias
_MOST_BIAS = 1.5  # nats. More is likelier to be what was said than a fault of the first pass.
_LONGEST_SOUND = 0.25  # seconds
_LASTING = 0.2  # a column's autocorrelation over that time, above which it is a pause's
_USUAL_PAUSES = 0.15  # of the frames
_UNINFORMED, _INFORMED = 0.03, 0.15
_SAMPLE = 2048


def _entropy(probabilities: Array) -> float:
    return float(-(probabilities * safe_log(probabilities)).sum())


def _sureness(weights: list[Array]) -> float:
    """An alignment is one path, and says nothing of how sure its decoder was."""
    stacked = np.concatenate([np.zeros(0), *weights])
    return float(stacked @ stacked / stacked.sum()) if (stacked < 1).any() else 0.0


def _pauses(first: sparse.csr_array, span: Span) -> Array:
    lag = max(span.units.frames_in(_LONGEST_SOUND), 1)
    rows = np.arange(0, first.shape[0] - lag, -(-first.shape[0] // (4 * _SAMPLE)))
    now = first[rows]
    return np.asarray((now * first[rows + lag]).sum(axis=0) > _LASTING * ((now * now).sum(axis=0) + 1))


class Ballots(NamedTuple):
    """All the frames that share a graph, with their likely columns alone."""

    span: Span  # its posteriors have no columns
    first: sparse.csr_array  # the first pass, or a frame's label
    votes: sparse.csr_array  # the same, or mostly a decoder's
    flatness: float  # the first pass's entropy on a frame, over that of its mean
    sureness: float  # how often two paths through a decoder's lattices agree; 0 without lattices
    pauses: Array  # (columns,) whether it lasts as only silence does

    @classmethod
    def of(cls, parts: Iterable[Span]) -> "Ballots":
        outlines, firsts, votes, decoded = [], [], [], []
        entropy = 0.0
        mass = np.zeros(1)
        for part in parts:
            first = leading(part.with_seeds(part.posteriors))
            firsts.append(first)
            votes.append(first if part.votes is None else with_decoder(first, part.votes, part.seeds))
            decoded += [] if part.votes is None else [part.votes.data]
            sample = part.posteriors[:: -(-len(part.posteriors) // _SAMPLE)]
            entropy += _entropy(sample) * len(part.posteriors) / len(sample)
            mass = mass + part.posteriors.sum(axis=0)
            outlines.append(part._replace(posteriors=np.zeros((len(part.posteriors), 0)), votes=None, whole=None))
        features = [outline.features for outline in outlines if outline.features is not None]
        offsets = offsets_of(np.concatenate([np.diff(outline.offsets) for outline in outlines]))
        keys = [key for outline in outlines for key in outline.keys]
        empty = np.zeros((offsets[-1], 0))
        span = Span(keys, offsets, empty, np.concatenate(features) if features else None, None, outlines[0].units)
        flatness = entropy / len(empty) / max(_entropy(mass / mass.sum()), 1e-9)
        first = sparse.vstack(firsts, "csr")
        return cls(span, first, sparse.vstack(votes, "csr"), flatness, _sureness(decoded), _pauses(first, span))


def with_decoder(first: sparse.csr_array, decoded: sparse.csr_array, seeds: Array | None) -> sparse.csr_array:
    """A frame that has a label, or of which the decoder says nothing, keeps its own vote."""
    share = np.full(first.shape[0], _DECODERS_SHARE) * (True if seeds is None else seeds < 0)
    mixed = sparse.diags_array(share) @ decoded + sparse.diags_array(1 - share * decoded.sum(axis=1)) @ first
    return mixed.astype(np.float32)


def agreement(first: sparse.csr_array, graph: sparse.csr_array, votes: sparse.csr_array) -> float:
    """Of the neighbours with the first pass: 0 if it is no more than any frames', and 1 if they repeat it."""
    rows = slice(None, None, -(-graph.shape[0] // _SAMPLE))
    first, heard = first[rows], graph[rows] @ votes
    chance = first.mean(axis=0) @ heard.mean(axis=0) * first.shape[0]
    return float(((first * heard).sum() - chance) / max((first * first).sum() - chance, 1e-9))


class Poll(NamedTuple):
    graph: sparse.csr_array  # (frames, voters); a row sums to 1, or is empty
    votes: sparse.csr_array  # (voters, columns)
    trust: float  # 0 if the neighbours agree with the first pass no more than any frames would, up to 1

    @classmethod
    def of(cls, ballots: Ballots, graph: sparse.csr_array, votes: sparse.csr_array) -> "Poll":
        trust = np.interp(agreement(ballots.first, graph, votes), [_UNINFORMED, _INFORMED], [0, 1])
        return cls(graph, votes, float(trust))

    def shares(self, votes: sparse.csr_array, ballots: Ballots, priors: Array | None) -> Array:
        """Each column's share of all that is heard of `votes`. Frames that many others are near count more.

        Pauses get no more than their usual share, or the silence in a recording would count against silence.
        """
        mass = (self.graph.sum(axis=0) @ votes).astype(np.float64)
        usual = max(_USUAL_PAUSES, 0 if priors is None else priors[ballots.pauses].sum())
        paused, spoken = mass[ballots.pauses].sum(), mass[~ballots.pauses].sum()
        if spoken and paused * (1 - usual) > spoken * usual:
            mass[ballots.pauses] *= spoken * usual / (paused * (1 - usual))
        mass = mass if priors is None else mass + ballots.span.units.frames_in(_BORROWED) * priors
        return np.asarray(mass / max(mass.sum(), 1e-9))


def evidence(poll: Poll, ballots: Ballots, span: Span, priors: Array | None) -> Array:
    """(frames, columns) log odds for one part of the ballots' span: what is heard, against what is heard anywhere."""
    graph = poll.graph[span.start : span.start + len(span.posteriors)]
    columns = poll.votes.shape[1]
    usual = _COMMONNESS * np.log(poll.shares(poll.votes, ballots, priors) + _LEAST_SHARE / columns)
    odds = (graph @ poll.votes).toarray()
    odds += _LEAST_VOTE + _LEAST_SPREAD / columns
    np.log(odds, out=odds)
    odds -= usual.astype(np.float32)
    odds[np.diff(graph.indptr) == 0] = 0
    return odds


def speaker_bias(poll: Poll, ballots: Ballots, priors: Array) -> Array:
    """The log of how much oftener than its prior each column is heard. That of the median frame is 0."""
    seen = priors > 0
    bias = np.log(np.where(seen, poll.shares(ballots.first, ballots, priors), 1) / np.where(seen, priors, 1))
    median = np.quantile(bias, 0.5, weights=priors, method="inverted_cdf")
    return np.asarray(seen * np.clip(bias - median, -_MOST_BIAS, _MOST_BIAS), np.float32)


def own_power(weight: float) -> float:
    """The power of a product whose neighbours have that weight, at which it keeps the first pass's contrast."""
    return min(1.0, 1 / (0.8 + 0.47 * weight))


def product(logarithms: Array, terms: Iterable[tuple[float, Array]], power: float, by_column: Array | float) -> Array:
    """Posteriors in proportion to exp(power (logarithms + each weight times its odds) + by_column)."""
    scores = np.float32(power) * logarithms
    scores += by_column
    for weight, odds in terms:
        scores += np.float32(power * weight) * odds
    return softmax(scores)
