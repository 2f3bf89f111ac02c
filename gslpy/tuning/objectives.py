"""What tuning lowers: frame, phone or word errors, or the state errors that stand for a decoder's word errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from gslpy.arrays import Array, runs, sharpening_power
from gslpy.io.labels import Labels
from gslpy.scoring.edits import count_edits, edits_between
from gslpy.scoring.frames import Folding
from gslpy.sequence.decoding import decode
from gslpy.sequence.phone_loop import PhoneCounts, PhoneLoop
from gslpy.sequence.state_bigram import StateBigram, count_pairs
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.options import DecodingOptions, SmoothingOptions
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.spans import Span

Judge = Callable[[SmoothingOptions], Array]  # a span's (utterances, decoders) errors under a setting

_STATE_SCALE = 0.4  # the acoustic scale under a state bigram, for a first pass of this confidence or more
_CONFIDENCE = 0.55


def count_scored(references: Mapping[str, Array], folding: Folding) -> int:
    return sum(int((folding.labels(values) >= 0).sum()) for values in references.values())


def phone_errors(loop: PhoneLoop, scores: Array, penalty: float, reference: Array, folding: Folding) -> int:
    return sum(count_edits(folding.labels(reference), folding.labels(decode(loop, scores, penalty).phones)))


@dataclass(frozen=True)
class Objective(ABC):
    labels: Labels
    folding: Folding
    decoders: list[DecodingOptions]  # each smoothing is tried under all of them
    key: ClassVar[str]  # as --objective has it
    name: ClassVar[str]
    caution: ClassVar[float] = 1.0

    @abstractmethod
    def figure(self, errors: int) -> float:
        """What is reported for so many errors on all of dev."""

    @abstractmethod
    def judge(self, span: Span, smoother: Smoother, wanted: Array, counts: PhoneCounts) -> Judge:
        """For the utterances at the `wanted` places in the span."""


class FrameErrors(Objective):
    key = "frames"
    name = "accuracy"

    def figure(self, errors: int) -> float:
        return 100 - 100 * errors / count_scored(self.labels, self.folding)

    def judge(self, span: Span, smoother: Smoother, wanted: Array, counts: PhoneCounts) -> Judge:
        truth = self.folding.labels(np.concatenate([self.labels[key] for key in span.keys]))

        def errors(smoothed: Array) -> Array:
            wrong = (self.folding.best(smoothed) != truth) & (truth >= 0)
            return np.add.reduceat(wrong, span.offsets[:-1], dtype=int)[wanted, None]

        once = Memo()  # a setting that changes nothing is not judged again
        return lambda options: once(errors, smoother(options, counts))


class PhoneErrors(Objective):
    key = "per"
    name = "phone error rate"

    def figure(self, errors: int) -> float:
        return 100 * errors / count_scored(self.labels.transcripts, self.folding)

    def judge(self, span: Span, smoother: Smoother, wanted: Array, counts: PhoneCounts) -> Judge:
        loop = counts.loop(span.units.hmm_states)
        log_priors = counts.log_priors()

        def errors(scores: Array, penalty: float) -> list[int]:
            utterances = span.split(scores)
            said = self.labels.transcripts
            return [
                phone_errors(loop, rows, penalty, said[key], self.folding)
                for key, rows in map(utterances.__getitem__, wanted)
            ]

        def judge(options: SmoothingOptions) -> Array:
            scores = smoother.for_decoder(options, log_priors)
            return np.transpose([errors(scores(decoder), decoder.insertion_penalty) for decoder in self.decoders])

        return judge


@dataclass(frozen=True)
class WordErrors(Objective):
    """Of the best CTC token at each frame."""

    said: Mapping[str, Sequence[str]]
    key = "wer"
    name = "word error rate"

    def figure(self, errors: int) -> float:
        return 100 * errors / sum(map(len, self.said.values()))

    def judge(self, span: Span, smoother: Smoother, wanted: Array, counts: PhoneCounts) -> Judge:
        tokens = span.units.tokens

        @cache
        def errors(key: str, text: str) -> list[int]:
            return [sum(edits_between(self.said[key], tokens.scored(text)))]

        def judge(options: SmoothingOptions) -> Array:
            paths = span.split(smoother(options).argmax(axis=1))
            return np.array([errors(key, tokens.text(path)) for key, path in map(paths.__getitem__, wanted)])

        return judge


@dataclass(frozen=True)
class StateErrors(Objective):
    """The `loglikes` output is decoded through a state bigram, and its states are compared with the alignment's.

    That follows word errors, which frame accuracy does not: see `benchmarks/run.py words-measure`.
    """

    training: Labels | None = None  # to count the bigram from. Else it is counted from the rest of dev.
    log_priors: Array | None = None  # the user's own. Else they are counted likewise.
    key = "decoder"
    name = "state error rate"
    caution = 2.0  # it only stands in for word errors, to which the untuned weights were fitted

    def figure(self, errors: int) -> float:
        return 100 * errors / count_scored(self.labels.transcripts, self.folding)

    @cached_property
    def _pairs(self) -> Any:
        return count_pairs((self.training or self.labels).values(), len(self.folding.classes))

    def judge(self, span: Span, smoother: Smoother, wanted: Array, counts: PhoneCounts) -> Judge:
        own = [] if self.training else [self.labels[span.keys[place]] for place in wanted]
        bigram = StateBigram(self._pairs - count_pairs(own, span.units.columns))
        log_priors = counts.log_priors() if self.log_priors is None else self.log_priors
        scale = np.float32(_STATE_SCALE * sharpening_power(span.posteriors, _CONFIDENCE))

        def errors(key: str, scores: Array) -> list[int]:
            path = bigram.best_path(scale * scores)[self.labels[key] >= 0]
            return [sum(count_edits(self.labels.transcripts[key], runs(path)[0]))]

        def judge(options: SmoothingOptions) -> Array:
            utterances = span.split(smoother.for_decoder(options, log_priors).loglikes())
            return np.array([errors(*utterances[place]) for place in wanted])

        return judge
