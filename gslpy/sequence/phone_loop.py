"""The phone loop: three states a phone, joined by a bigram."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, normalize_rows
from gslpy.sequence.topology import Hmm

STATES = 3


class PhoneLoop(NamedTuple):
    bigram: Array  # (phones + 1, phones); the last row is the start of an utterance
    stay: Array  # (phones, states) self-loop probabilities

    def hmm(self, penalty: float = 0.0, tied: bool = True) -> Hmm:
        """Each new phone costs `penalty` nats. With `tied`, a phone's states share one column."""
        phones, length = self.stay.shape
        advance = 1 - self.stay
        initial = np.zeros(self.stay.shape)
        switch = advance[:, -1:] * self.bigram[:-1] * np.exp(-penalty)
        advance[:, -1] = 0
        initial[:, 0] = self.bigram[-1]
        states = np.arange(phones * length)
        return Hmm(
            np.arange(phones + 1) * length,
            self.stay.ravel(),
            advance.ravel(),
            switch,
            initial.ravel(),
            np.ones(len(states)),  # a recording may be cut anywhere
            states // length if tied else states,
        )


class PhoneCounts(NamedTuple):
    bigrams: Array  # (phones + 1, phones), or empty for units whose order is not modelled
    frames: Array  # (phones,)

    def without(self, part: PhoneCounts) -> PhoneCounts:
        return PhoneCounts(self.bigrams - part.bigrams, self.frames - part.frames)

    def priors(self) -> Array:
        return (self.frames + 1) / (self.frames + 1).sum()

    def log_priors(self) -> Array:
        return np.log(self.priors(), dtype=np.float32)

    def loop(self, states: int = STATES, borrowed: float = 10.0) -> PhoneLoop:
        """A bigram whose rows each borrow some counts from the unigram, and self-loops from mean durations."""
        tokens = self.bigrams.sum(axis=0)
        bigram = normalize_rows(self.bigrams + borrowed * (tokens + 1) / (tokens + 1).sum())
        duration = (self.frames + max(self.frames.sum(), 1) / max(tokens.sum(), 1)) / (tokens + 1)
        stay = np.clip(1 - states / duration, 0.05, 0.99)
        return PhoneLoop(bigram, np.repeat(stay[:, None], states, axis=1))


def count_phones(transcripts: Iterable[Array] | None, labels: Iterable[Array], phones: int) -> PhoneCounts:
    """Frames of each class, and with `transcripts` bigrams."""
    counts = PhoneCounts(np.zeros((0, 0) if transcripts is None else (phones + 1, phones)), np.zeros(phones))
    for transcript in transcripts or ():
        np.add.at(counts.bigrams, (np.append(phones, transcript)[:-1], transcript), 1)
    for frames in labels:
        counts.frames[:] += np.bincount(frames[frames >= 0], minlength=phones)
    return counts
