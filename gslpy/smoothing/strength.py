"""How hard to smooth, judged without labels: from how the first pass's best class flickers, and how flat it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gslpy.arrays import Array, runs, sharpening_power
from gslpy.io.unit_evidence import BACKGROUND_RUNS
from gslpy.sequence.phone_loop import STATES
from gslpy.smoothing.embed import CONTEXTUAL
from gslpy.smoothing.options import AcousticOptions
from gslpy.smoothing.poll import Ballots
from gslpy.smoothing.spans import Span


class Fit(NamedTuple):
    """Fitted by `benchmarks/run.py fit`, on LibriSpeech's dev speakers alone, over the cells of `forms.py`.

    The poll's four were set on dev and on held-out training speakers.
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
    steady_vote: float = 1.0
    middling_vote: float = 1.9
    states_vote: float = 0.7
    phones_seconds: float = 100.0  # of a speaker, from which a poll of phones has its full weight


class DecoderFit(NamedTuple):
    """Set by the word errors of LibriSpeech's dev and training speakers. `benchmarks/run.py words-fit` checks them.

    A first pass's flatness is about 0.24 for a small hybrid, less for a better one, and 0.8 for a chain model.
    """

    sharp_vote: float = 0.45  # which does no harm to a first pass that makes few errors
    usual_vote: float = 2.0
    flat_vote: float = 0.2  # likewise, since a chain model is flat however good it is
    voted_flat_vote: float = 0.45  # once lattices show how good
    sharp_bias: float = 0.8
    usual_bias: float = 1.5
    flat_bias: float = 0.3  # also where the priors are uniform, and so say nothing of what to expect
    sure: float = 0.25  # a factor on both weights, where a decoder is nearly always sure
    seconds: float = 280.0  # of a speaker, from which the poll has its full weight


FIT = Fit()
DECODER_FIT = DecoderFit()

_SURENESS = 0.91, 0.97  # of lattices, at about 20% and 4% word errors
_FLATNESS = 0.175, 0.225, 0.45, 0.6, 0.88, 1.0  # sharp; usual, from and to; flat, likewise; and no information
_POLL_OR_PROPAGATE = 0.35, 0.5  # doubts: the votes of a flickering first pass need propagation's many sweeps

_FEWEST_FRAMES = 128  # below which a graph changes dev's accuracy by under 0.1, and takes most of the time
_SURE = 0.9  # a run whose best frame is this probable is one that the first pass means


class Runs(NamedTuple):
    """The stretches with one best column, within the utterances of a span."""

    columns: Array
    bounds: Array

    @classmethod
    def of(cls, span: Span, best: Array) -> Runs:
        bounds = runs(best + span.utterance_numbers() * (best.max() + 1))[1]
        return cls(best[bounds[:-1]], bounds)

    def short(self) -> Array:
        return np.diff(self.bounds) < STATES

    def have_a_background(self) -> bool:
        """Such as a blank, or the absence of an event. Most neighbours of the other frames would vote for it."""
        return bool(np.bincount(self.columns).max() >= BACKGROUND_RUNS * len(self.columns))


def sharpness_of(span: Span, found: Runs) -> float:
    """The power that makes a flat first pass as sure as others that flicker as little. Else an HMM overrules it."""
    least = np.interp(found.short().mean(), [0.3, 0.6], [FIT.steady_confidence, FIT.flickering_confidence])
    return sharpening_power(span.posteriors, float(least))


def doubt_of(span: Span, found: Runs) -> float:
    """The share of runs that are short and unsure. Phones last three frames or more, so those are mostly mistakes."""
    confidence = np.take_along_axis(span.posteriors, np.repeat(found.columns, np.diff(found.bounds))[:, None], 1)[:, 0]
    return float(np.mean(found.short() & (np.maximum.reduceat(confidence, found.bounds[:-1]) < _SURE)))


def _may_have_a_graph(span: Span, found: Runs) -> bool:
    kind = span.units.kind
    if span.features is None or kind == "ctc" or span.as_whole().frames < _FEWEST_FRAMES:
        return False
    return kind == "phones" or not found.have_a_background()


def _lasts(span: Span) -> bool:
    return span.units.kind == "phones" and span.units.hmm_states == STATES


def may_poll(options: AcousticOptions, span: Span, found: Runs, for_decoder: bool) -> bool:
    """Whether the poll's weights are set from the data. `--graph-weight 0` asks for no graph of any kind."""
    if options.vote_weight is not None:
        return bool(options.vote_weight or options.bias_weight)
    wanted = for_decoder or _lasts(span) or span.units.kind == "states"
    return span.votes is not None or (wanted and options.graph_weight != 0 and _may_have_a_graph(span, found))


def _graph_weight(span: Span, found: Runs, doubt: float) -> float:
    if span.features is None or not _may_have_a_graph(span, found):
        return 0.0
    weight = float(np.interp(doubt, [0, 0.15, 0.55], [0, FIT.steady_graph, FIT.flickering_graph]))
    weight *= float(np.interp(np.log2(len(span.posteriors)), [10, 14], [FIT.small_span, 1]))
    weight *= FIT.contextual if span.features.shape[1] > CONTEXTUAL else 1
    return weight if _lasts(span) else weight * FIT.brief


def enough(ballots: Ballots, for_decoder: bool) -> float:
    """A factor on the poll's weight, given or not: few frames have poor neighbours."""
    span = ballots.span
    wanted = FIT.phones_seconds if _lasts(span) and not for_decoder else DECODER_FIT.seconds
    return min(1.0, (len(span.posteriors) * span.units.frame_shift / wanted) ** 0.5)


def _by_flatness(ballots: Ballots, sharp: float, usual: float, flat: float) -> float:
    return float(np.interp(ballots.flatness, _FLATNESS, [sharp, usual, usual, flat, flat, 0]))


def _for_decoder(ballots: Ballots, log_priors: Array) -> dict[str, float]:
    fit = DECODER_FIT
    flat_vote = fit.voted_flat_vote if ballots.sureness else fit.flat_vote
    vote = _by_flatness(ballots, fit.sharp_vote, fit.usual_vote, flat_vote)
    bias = _by_flatness(ballots, fit.sharp_bias, fit.usual_bias, fit.flat_bias)
    bias = bias if np.ptp(log_priors) else min(bias, fit.flat_bias)
    unsure = float(np.interp(ballots.sureness, _SURENESS, [1, fit.sure]))
    return {"vote_weight": unsure * vote, "bias_weight": unsure * bias, "graph_weight": 0.0}


def _for_frames(span: Span, doubt: float, graph_weight: float, ballots: Callable[[], Ballots]) -> dict[str, float]:
    if not _lasts(span):
        return {"vote_weight": FIT.states_vote * _by_flatness(ballots(), 0.5, 1, 0.5), "graph_weight": 0.0}
    weight = float(np.interp(doubt, [0, 0.15, 0.35], [0, FIT.steady_vote, FIT.middling_vote]))
    if span.votes is not None:
        return {"vote_weight": max(weight, FIT.steady_vote), "graph_weight": 0.0}
    propagated = float(np.interp(doubt, _POLL_OR_PROPAGATE, [0, 1]))
    return {"vote_weight": (1 - propagated) * weight, "graph_weight": propagated * graph_weight}


def with_open_weights(
    options: AcousticOptions,
    span: Span,
    found: Runs,
    doubt: float,
    ballots: Callable[[], Ballots] | None,
    log_priors: Array | None,
) -> AcousticOptions:
    """`options` with every weight that was left open filled in. Only phones of three frames get the HMM.

    `ballots` gives those of the whole span, if there may be a poll. `log_priors` are a decoder's.
    """
    scale = np.interp(doubt, [0.15, 0.3, 0.55], [FIT.steady_hmm, FIT.middling_hmm, FIT.flickering_hmm])
    chosen: dict[str, Any] = {
        "vote_weight": 0.0,
        "bias_weight": 0.0,
        "graph_weight": _graph_weight(span, found, doubt),
        "time_weight": 0.0,
        "hmm_scale": float(scale) if _lasts(span) and doubt else 0.0,
        "prior_weight": float(np.interp(doubt, [0, 0.15, 0.35], [0, FIT.steady_prior, FIT.flickering_prior])),
    }
    if ballots and log_priors is not None:
        chosen |= _for_decoder(ballots(), log_priors)
    elif ballots:
        chosen |= _for_frames(span, doubt, chosen["graph_weight"], ballots)
    options = replace(options, **{name: value for name, value in chosen.items() if getattr(options, name) is None})
    return options if log_priors is not None else replace(options, bias_weight=0.0)
