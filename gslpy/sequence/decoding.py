"""Viterbi decoding over a phone bigram, and forced alignment, from any frame scores."""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.errors import InputError
from gslpy.sequence.hmm import viterbi
from gslpy.sequence.phone_loop import PhoneLoop
from gslpy.sequence.topology import chain


class Segments(NamedTuple):
    phones: Array  # (segments,) columns
    bounds: Array  # (segments + 1,) frames


def decode(loop: PhoneLoop, scores: Array, penalty: float = 0.0) -> Segments:
    """The best phone sequence for log scores with one column a phone, or one a state."""
    path = viterbi(loop.hmm(penalty, tied=scores.shape[1] == len(loop.stay)), scores)
    starts = np.flatnonzero(path.entered)
    return Segments(path.states[starts] // loop.stay.shape[1], np.append(starts, len(scores)))


def align(loop: PhoneLoop, scores: Array, transcript: Array, silence: int = -1) -> Segments:
    """The best timing of `transcript`. With `silence`, a pause may precede and follow it."""
    length = loop.stay.shape[1]
    tied = scores.shape[1] == len(loop.stay)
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
