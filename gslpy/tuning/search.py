"""The grid search. Each span is loaded once and tried under the whole grid, so one neighbour search serves all."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, offsets_of
from gslpy.errors import InputError
from gslpy.io.labels import Labels
from gslpy.io.posteriors import Posteriors
from gslpy.io.units import Units
from gslpy.limits import MAX_LOOP
from gslpy.sequence.phone_loop import PhoneCounts, count_phones
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import PaperOptions, SmoothingOptions
from gslpy.smoothing.paper import PaperSmoother
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.spans import Inputs, Span
from gslpy.tuning.objectives import Objective, count_scored

_BANDWIDTH_FRAMES = 20_000

log = logging.getLogger(__name__)


class Training(NamedTuple):
    """The first pass's training labels, and optionally its posteriors on them."""

    labels: Labels
    posteriors: Posteriors | None = None


def _counts(labels: Labels, keys: Collection[str], units: Units) -> PhoneCounts:
    with_bigram = units.models_time and units.columns <= MAX_LOOP
    transcripts = [labels.transcripts[key] for key in keys] if with_bigram else None
    return count_phones(transcripts, (labels[key] for key in keys), units.columns)


def _bandwidth(posteriors: Posteriors, labels: Labels, units: Units, options: PaperOptions, device: str) -> float:
    keys = [key for key in sorted(labels) if len(labels[key])]
    keys = [keys[i] for i in np.random.default_rng(0).permutation(len(keys))]
    room = min(_BANDWIDTH_FRAMES // (10 if options.bandwidth_rule == "entropy" else 1), 2**24 // posteriors.columns)
    keys = keys[: 1 + np.searchsorted(offsets_of([len(labels[key]) for key in keys])[1:], room)]
    smoother = PaperSmoother(Inputs(posteriors, units).load(keys), device)
    return smoother.bandwidth(replace(options, graph="posterior"), np.concatenate([labels[key] for key in keys]))


def search(
    inputs: Inputs,
    objective: Objective,
    grid: list[SmoothingOptions],
    may_do_nothing: bool = True,
    training: Training | None = None,
    device: str = "cpu",
) -> SmoothingModel:
    """The best model of `grid`. The HMM, the priors and α come from `training` if it is given, else from dev."""
    labels = objective.labels
    if not count_scored(labels, objective.folding):
        raise InputError("no frame has a label, so there is nothing to tune on")
    counted = labels if training is None else training.labels
    counts = _counts(counted, counted, inputs.units)
    first = grid[0]
    if isinstance(first, PaperOptions) and first.bandwidth is None:
        source = (training.posteriors, counted) if training and training.posteriors else (inputs.posteriors, labels)
        alpha = _bandwidth(*source, inputs.units, first, device)
        grid = [replace(options, bandwidth=alpha) for options in grid if isinstance(options, PaperOptions)]
    grid = [SmoothingOptions("none", first.strength, first.span), *grid]

    def errors(span: Span) -> Array:
        # An HMM is not judged on the labels that it was counted from, where there are others.
        own = counts if training else counts.without(_counts(labels, span.keys, inputs.units))
        own = own if own.frames.sum() > counts.frames.sum() / 4 else counts
        smoother = Smoother(span, own, device)
        judge = objective.judge(span, own)
        once = Memo()  # a setting that changes nothing is not judged again
        return np.array([once(judge, smoother(options)) for options in grid])

    totals = np.sum(list(inputs.map(errors, first, "tuning")), axis=0)
    start = 0 if may_do_nothing else 1
    row, column = np.unravel_index(totals[start:].argmin(), totals[start:].shape)
    before = objective.figure(int(totals[0].min()))
    after = objective.figure(int(totals[start + row, column]))
    log.info("dev %s: %.2f before, %.2f after", objective.name, before, after)
    return SmoothingModel(
        grid[start + row],
        objective.decoders[column],
        counts,
        inputs.units,
        by_speaker=inputs.utt2spk is not None,
        subsampling=inputs.framing.frame_subsampling_factor,
        dev={"before": before, "after": after},
    )
