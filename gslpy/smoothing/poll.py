"""Stage 3, vote, as a product: what a frame's neighbours believe multiplies what the first pass believes of it.

The first pass has heard many speakers, and the neighbours only this one, so their mistakes differ. Votes are kept
sparse, which lets one graph cover a speaker at any number of columns.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, entropy, leading, offsets_of, raised, stacked
from gslpy.smoothing.calibrate import CONFIDENCE_SAMPLE
from gslpy.smoothing.spans import Span

_DECODERS_SHARE = 0.6  # of a frame's vote, where a decoder has given one. The rest is the first pass's.
_BORROWED = 30.0  # seconds at the priors, added to a span's own so that a short one shows little bias
_MOST_BIAS = 1.5  # nats. More is likelier to be what was said than a fault of the first pass.
_LONGEST_SOUND = 0.25  # seconds
_LASTING = 0.2  # a column's autocorrelation over that time, above which it is a pause's
_USUAL_PAUSES = 0.15  # of the frames
_UNINFORMED, _INFORMED = 0.03, 0.15
_SAMPLE = 2048


def _sureness(weights: list[Array]) -> float:
    """An alignment is one path, and says nothing of how sure its decoder was."""
    joined = np.concatenate([np.zeros(0), *weights])
    return float(joined @ joined / joined.sum()) if (joined < 1).any() else 0.0


def _pauses(first: sparse.csr_array, span: Span) -> Array:
    lag = max(span.units.frames_in(_LONGEST_SOUND), 1)
    rows = np.arange(0, first.shape[0] - lag, -(-first.shape[0] // (4 * _SAMPLE)))
    now = first[rows]
    return np.asarray((now * first[rows + lag]).sum(axis=0) > _LASTING * ((now * now).sum(axis=0) + 1))


def _joined(parts: list[Span]) -> Span:
    features = [part.features for part in parts if part.features is not None]
    offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
    keys = [key for part in parts for key in part.keys]
    seeds = [np.full(part.offsets[-1], -1) if part.seeds is None else part.seeds for part in parts]
    return parts[0]._replace(
        keys=keys,
        offsets=offsets,
        posteriors=stacked([part.posteriors for part in parts]),
        features=stacked(features) if features else None,
        seeds=None if all(part.seeds is None for part in parts) else np.concatenate(seeds),
        speakers=None,
    )


def _sample(part: Span, start: int, step: int) -> Span:
    """Those of a part's frames, which come after `start` others, that are every so many in the whole."""
    rows = slice(-start % step, None, step)
    posteriors = part.posteriors[rows].copy()
    seeds = None if part.seeds is None else part.seeds[rows]
    return Span(
        [""], offsets_of([len(posteriors)]), posteriors, None, seeds, part.units, part.seeds_by_phone, step=step
    )


def _one_above_another(matrices: list[sparse.csr_array]) -> sparse.csr_array:
    return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, "csr")


class Ballots(NamedTuple):
    """All the frames that share a graph, with their likely columns alone."""

    span: Span  # its posteriors have no columns, and it has votes only if a decoder gave some
    best: Array  # (frames,) the first pass's best column
    sample: Span  # some frames, with all their columns
    first: sparse.csr_array  # the first pass, or a frame's label
    votes: sparse.csr_array  # the same, or mostly a decoder's
    flatness: float  # the first pass's entropy on a frame, over that of its mean
    sureness: float  # how often two paths through a decoder's lattices agree; 0 without lattices
    pauses: Array  # (columns,) whether it lasts as only silence does

    @classmethod
    def of(cls, parts: Callable[[], Iterable[Span]], frames: int, sharpness: float) -> Ballots:
        """Each part is read once, raised to `sharpness`, and let go."""
        outlines, best, samples, firsts, votes, decoded = [], [], [], [], [], []
        frames_entropy, start = 0.0, 0
        mass = np.zeros(1)
        step = -(-frames // _SAMPLE)
        for part in parts():
            part = part._replace(posteriors=raised(part.posteriors, sharpness))
            best.append(part.posteriors.argmax(axis=1))
            samples.append(_sample(part, start, -(-frames // CONFIDENCE_SAMPLE)))
            firsts.append(leading(part.with_seeds(part.posteriors)))
            if part.votes is not None:
                votes.append(with_decoder(firsts[-1], part.votes, part.seeds))
                decoded.append(part.votes.data)
            frames_entropy += float(entropy(part.posteriors[-start % step :: step]).sum()) / -(-frames // step)
            mass = mass + np.ones(len(part.posteriors), np.float32) @ part.posteriors
            start += len(part.posteriors)
            outlines.append(part._replace(posteriors=np.zeros((len(part.posteriors), 0)), votes=None, whole=None))
        first = _one_above_another(firsts)
        span = _joined(outlines)._replace(votes=_one_above_another(votes) if votes else None)
        return cls(
            span,
            np.concatenate(best),
            _joined(samples),
            first,
            first if span.votes is None else span.votes,
            frames_entropy / max(float(entropy(mass / mass.sum())), 1e-9),
            _sureness(decoded),
            _pauses(first, span),
        )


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
    heard: Array  # (voters,) how much of each is heard
    trust: float  # 0 if the neighbours agree with the first pass no more than any frames would, up to 1

    @classmethod
    def of(cls, ballots: Ballots, graph: sparse.csr_array, votes: sparse.csr_array) -> Poll:
        trust = np.interp(agreement(ballots.first, graph, votes), [_UNINFORMED, _INFORMED], [0, 1])
        return cls(graph, votes, graph.sum(axis=0), float(trust))

    def shares(self, votes: sparse.csr_array, ballots: Ballots, priors: Array | None) -> Array:
        """Each column's share of all that is heard of `votes`. Frames that many others are near count more.

        Pauses get no more than their usual share, or the silence in a recording would count against silence.
        """
        mass = (self.heard @ votes).astype(np.float64)
        usual = max(_USUAL_PAUSES, 0 if priors is None else priors[ballots.pauses].sum())
        paused, spoken = mass[ballots.pauses].sum(), mass[~ballots.pauses].sum()
        if spoken and paused * (1 - usual) > spoken * usual:
            mass[ballots.pauses] *= spoken * usual / (paused * (1 - usual))
        mass = mass if priors is None else mass + ballots.span.units.frames_in(_BORROWED) * priors
        return np.asarray(mass / max(mass.sum(), 1e-9))


def speaker_bias(poll: Poll, ballots: Ballots, priors: Array) -> Array:
    """The log of how much oftener than its prior each column is heard. That of the median frame is 0."""
    seen = priors > 0
    bias = np.log(np.where(seen, poll.shares(ballots.first, ballots, priors), 1) / np.where(seen, priors, 1))
    median = np.quantile(bias, 0.5, weights=priors, method="inverted_cdf")
    return np.asarray(seen * np.clip(bias - median, -_MOST_BIAS, _MOST_BIAS), np.float32)
