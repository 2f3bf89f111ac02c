"""Trying a grid. Each span is loaded once and tried under all of it, so one neighbour search serves every setting."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gslpy.arrays import Array
from gslpy.io.labels import Labels
from gslpy.io.units import Units
from gslpy.limits import MAX_LOOP
from gslpy.sequence.phone_loop import PhoneCounts, count_phones
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import SmoothingOptions
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.spans import Span
from gslpy.smoothing.token_seeds import TokenSeeds
from gslpy.tuning.cross_validation import Folds
from gslpy.tuning.objectives import Objective

_SEVERAL_SPEAKERS = 600  # seconds of speech that are taken to come from more than one, where no speaker is named

log = logging.getLogger(__name__)


def counts_of(labels: Labels, keys: Collection[str], units: Units) -> PhoneCounts:
    with_bigram = units.models_time and units.columns <= MAX_LOOP
    transcripts = [labels.transcripts[key] for key in keys] if with_bigram else None
    return count_phones(transcripts, (labels[key] for key in keys), units.columns)


class Trials:
    """Dev, ready to be judged under any settings."""

    def __init__(self, inputs: Inputs, objective: Objective, counts: PhoneCounts, held_out: bool, device: str):
        """If `counts` are dev's own they are `held_out`: an utterance is judged without its speaker's part of them."""
        labels = objective.labels
        keys = [key for key in sorted(labels) if len(labels[key])]
        self.folds = Folds.of(keys, inputs.utt2spk)._replace(caution=objective.caution)
        self._inputs = inputs
        self.objective = objective
        self._device = device
        apart = Folds.of(keys, inputs.utt2spk, fewest=2)
        self._fold_of = apart.fold_of if held_out else dict.fromkeys(apart.keys, 0)
        self._counts_for = cache(
            lambda fold: counts.without(counts_of(labels, apart.members(fold), inputs.units)) if held_out else counts
        )

    def errors(
        self, grid: list[SmoothingOptions], seeds: Seeds | TokenSeeds | None = None, decoder: int | None = None
    ) -> Array:
        """(utterances, settings, decoders), in the order of `folds`. With `decoder`, that one alone."""
        objective = self.objective
        if decoder is not None:
            objective = replace(objective, decoders=[objective.decoders[decoder]])

        def of_span(span: Span) -> dict[str, Array]:
            smoother = Smoother(span, seeds, self._device)
            fold_of = np.array([self._fold_of[key] for key in span.keys])
            errors = np.zeros((len(span.keys), len(grid), len(objective.decoders)), int)
            for fold in set(fold_of):
                wanted = np.flatnonzero(fold_of == fold)
                judge = objective.judge(span, smoother, wanted, self._counts_for(fold))
                for number, options in enumerate(grid):
                    errors[wanted, number] = judge(options)
            return dict(zip(span.keys, errors))

        found = {key: own for part in self._inputs.map(of_span, grid[-1], "tuning") for key, own in part.items()}
        return np.array([found[key] for key in self.folds.keys])

    def has_one_speaker(self) -> bool:
        seconds = sum(map(len, self.objective.labels.values())) * self._inputs.units.frame_shift
        return self.folds.speakers == 1 or (not self.folds.speakers and seconds < _SEVERAL_SPEAKERS)

    def figures(self, held_out: Sequence[int]) -> dict[str, float]:
        return dict(zip(("before", "untuned", "after"), map(self.objective.figure, held_out)))


def report(model: SmoothingModel, trials: Trials, is_untuned: bool) -> None:
    figures = "%.2f before, %.2f untuned, %.2f after tuning"
    log.info(f"held-out %s, by %s: {figures}", trials.objective.name, trials.folds.name, *model.dev.values())
    kept = "kept the untuned settings, since no others are clearly better" if is_untuned else "chose"
    log.info("%s: %s", kept, model.flags())
