"""Viterbi decoding over a phone bigram, and forced alignment, from any frame scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, runs, safe_log
from gslpy.errors import InputError, located
from gslpy.sequence.hmm import viterbi
from gslpy.sequence.phone_loop import MAX_PHONES, STATES, PhoneCounts, PhoneLoop
from gslpy.sequence.topology import chain
from gslpy.smoothing.contrast import lost_scale
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import DecodingOptions
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.spans import Inputs, Span


class Segments(NamedTuple):
    phones: Array  # (segments,) columns
    bounds: Array  # (segments + 1,) frames

    def frames(self) -> Array:
        return np.repeat(self.phones, np.diff(self.bounds))


def decode(loop: PhoneLoop, scores: Array, penalty: float = 0.0) -> Segments:
    """The best phone sequence for log scores with one column a phone, or one a state."""
    path = viterbi(loop.hmm(penalty, tied=scores.shape[1] == len(loop.stay)), scores)
    starts = np.flatnonzero(path.entered)
    return Segments(path.states[starts] // loop.stay.shape[1], np.append(starts, len(scores)))


def align(loop: PhoneLoop, scores: Array, transcript: Array, silence: int = -1) -> Segments:
    """The best timing of `transcript`. With `silence`, a pause may precede and follow it."""
    length, tied = loop.stay.shape[1], scores.shape[1] == len(loop.stay)
    if not 0 < length * len(transcript) <= len(scores):
        raise InputError(f"{len(transcript)} phones of {length} frames or more cannot fill {len(scores)} frames")
    before, after = (int(0 <= silence != end) for end in (transcript[0], transcript[-1]))
    phones = np.concatenate([[silence] * before, transcript, [silence] * after]).astype(np.int32)
    states = (phones[:, None] * length + np.arange(length)).ravel()
    hmm = chain(loop.stay.ravel()[states], states // length if tied else states)
    hmm.initial[before * length] = 1
    hmm.final[-1 - after * length] = 1 - hmm.stay[-1 - after * length]
    positions, bounds = runs(viterbi(hmm, scores).states // length)
    return Segments(phones[positions], bounds)


def phone_loop(counts: PhoneCounts | None, step: int) -> PhoneLoop:
    if counts is None or not counts.bigrams.size:
        raise InputError(
            f"decoding needs a model tuned on at most {MAX_PHONES} phone columns; "
            "for tied states, write --output-type loglikes and use Kaldi's decoder"
        )
    return counts.loop(STATES if step == 1 else 1)


class SpanScores:
    """A span's smoothed posteriors as a decoder should see them."""

    def __init__(self, span: Span, smoothed: Array, counts: PhoneCounts):
        scale = np.float32(lost_scale(span.posteriors, smoothed))
        self._logs, self._log_priors = (scale * safe_log(smoothed), scale * np.log(counts.priors(), dtype=np.float32))

    def __call__(self, options: DecodingOptions) -> Array:
        return options.acoustic_scale * (self._logs - options.prior_power * self._log_priors)


def decode_table(
    inputs: Inputs, model: SmoothingModel, transcripts: dict[str, Array] | None = None, device: str = "cpu"
) -> Iterator[tuple[str, Segments]]:
    """Smooth over the graph as `model` says, then decode each utterance, or align it to its transcript."""
    step = inputs.framing.frame_subsampling_factor
    model.check_inputs(inputs.features is not None, inputs.utt2spk is not None, step)
    loop, options = phone_loop(model.counts, step), model.options.for_decoder()

    def recognise(span: Span) -> list[tuple[str, Segments]]:
        assert model.counts is not None
        results = []
        scores = SpanScores(span, Smoother(span, model.counts, device)(options), model.counts)(model.decoding)
        for key, rows in span.split(scores):
            with located(inputs.posteriors.name, key):
                if transcripts is None:
                    results.append((key, decode(loop, rows, model.decoding.insertion_penalty)))
                else:
                    results.append((key, align(loop, rows, transcripts[key])))
        return results

    nothing = Segments(np.zeros(0, np.int32), np.zeros(1, int))
    yield from ((key, nothing) for key, rows in inputs.posteriors.rows.items() if not rows)
    for results in inputs.map(recognise, options, "decoding"):
        yield from results
