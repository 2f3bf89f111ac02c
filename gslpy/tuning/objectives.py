"""What tuning lowers: frame errors, or phone errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gslpy.arrays import Array
from gslpy.io.labels import Labels
from gslpy.scoring.edits import count_edits
from gslpy.scoring.frames import Folding
from gslpy.sequence.decoding import decode
from gslpy.sequence.phone_loop import PhoneCounts, PhoneLoop
from gslpy.smoothing.calibrate import DecoderScores
from gslpy.smoothing.options import DecodingOptions
from gslpy.smoothing.spans import Span

Judge = Callable[[Array], Array]  # from a span's smoothed posteriors to (utterances, decoders) errors


def count_scored(references: Mapping[str, Array], folding: Folding) -> int:
    return sum(int((folding.labels(values) >= 0).sum()) for values in references.values())


def phone_errors(loop: PhoneLoop, scores: Array, penalty: float, reference: Array, folding: Folding) -> int:
    return sum(count_edits(folding.labels(reference), folding.labels(decode(loop, scores, penalty).phones)))


@dataclass(frozen=True)
class Objective(ABC):
    labels: Labels
    folding: Folding
    decoders: list[DecodingOptions]  # each smoothing is tried under all of them
    name: ClassVar[str]

    @abstractmethod
    def figure(self, errors: int) -> float:
        """What is reported for so many errors on all of dev."""

    @abstractmethod
    def judge(self, span: Span, wanted: Array, counts: PhoneCounts) -> Judge:
        """For the utterances at the `wanted` places in the span."""


class FrameErrors(Objective):
    name = "accuracy"

    def figure(self, errors: int) -> float:
        return 100 - 100 * errors / count_scored(self.labels, self.folding)

    def judge(self, span: Span, wanted: Array, counts: PhoneCounts) -> Judge:
        truth = self.folding.labels(np.concatenate([self.labels[key] for key in span.keys]))

        def judge(smoothed: Array) -> Array:
            wrong = (self.folding.best(smoothed) != truth) & (truth >= 0)
            return np.add.reduceat(wrong, span.offsets[:-1], dtype=int)[wanted, None]

        return judge


class PhoneErrors(Objective):
    name = "phone error rate"

    def figure(self, errors: int) -> float:
        return 100 * errors / count_scored(self.labels.transcripts, self.folding)

    def judge(self, span: Span, wanted: Array, counts: PhoneCounts) -> Judge:
        loop = counts.loop(span.units.hmm_states)

        def errors(scores: Array, penalty: float) -> list[int]:
            utterances = span.split(scores)
            said = self.labels.transcripts
            return [
                phone_errors(loop, rows, penalty, said[key], self.folding)
                for key, rows in map(utterances.__getitem__, wanted)
            ]

        def judge(smoothed: Array) -> Array:
            scores = DecoderScores(span.posteriors, smoothed, counts.priors())
            return np.transpose([errors(scores(options), options.insertion_penalty) for options in self.decoders])

        return judge
