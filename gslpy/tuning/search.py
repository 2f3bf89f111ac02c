"""The grid search. Each span is loaded once and tried under the whole grid, so one neighbour search serves all."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import cache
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
from gslpy.tuning.cross_validation import Folds, choose, held_out_errors
from gslpy.tuning.objectives import FrameErrors, Objective, count_scored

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


def _shared_among_states(counts: PhoneCounts, posteriors: Posteriors, phone_of: Array) -> PhoneCounts:
    """Labels that are phones count each phone's frames. The first pass says how its states share them."""
    mass = np.sum([matrix.sum(axis=0, dtype=np.float64) for matrix in posteriors.values()], axis=0) + 1e-9
    groups = phone_of + 1  # which is 0 for the states that are not scored
    return counts._replace(frames=np.bincount(groups, counts.frames)[groups] * mass / np.bincount(groups, mass)[groups])


def _bandwidth(posteriors: Posteriors, labels: Labels, units: Units, options: PaperOptions, device: str) -> float:
    keys = [key for key in sorted(labels) if len(labels[key])]
    keys = [keys[i] for i in np.random.default_rng(0).permutation(len(keys))]
    room = min(_BANDWIDTH_FRAMES // (10 if options.bandwidth_rule == "entropy" else 1), 2**24 // posteriors.columns)
    keys = keys[: 1 + np.searchsorted(offsets_of([len(labels[key]) for key in keys])[1:], room)]
    smoother = PaperSmoother(Inputs(posteriors, units).load(keys), device)
    return smoother.bandwidth(replace(options, graph="posterior"), np.concatenate([labels[key] for key in keys]))


def _errors(
    inputs: Inputs,
    objective: Objective,
    grid: list[SmoothingOptions],
    folds: Folds,
    counts: PhoneCounts | None,
    device: str,
) -> Array:
    """(utterances, settings, decoders), in the order of `folds`.

    Without `counts` from elsewhere, an utterance is judged under an HMM that was counted without its fold.
    """
    labels = objective.labels
    total = counts or _counts(labels, folds.keys, inputs.units)
    counts_for = cache(lambda fold: counts or total.without(_counts(labels, folds.members(fold), inputs.units)))

    def of_span(span: Span) -> dict[str, Array]:
        smoother = Smoother(span, device)
        fold_of = [folds.fold_of[key] if counts is None else 0 for key in span.keys]
        errors = np.zeros((len(span.keys), len(grid), len(objective.decoders)), int)
        for fold in set(fold_of):
            own = counts_for(fold)
            wanted = np.flatnonzero(np.equal(fold_of, fold))
            judge = objective.judge(span, wanted, own)
            once = Memo()  # a setting that changes nothing is not judged again
            for number, options in enumerate(grid):
                errors[wanted, number] = once(judge, smoother(options, own))
        return dict(zip(span.keys, errors))

    found = {key: errors for part in inputs.map(of_span, grid[-1], "tuning") for key, errors in part.items()}
    return np.array([found[key] for key in folds.keys])


def search(
    inputs: Inputs,
    objective: Objective,
    grid: list[SmoothingOptions],
    may_do_nothing: bool = True,
    training: Training | None = None,
    device: str = "cpu",
) -> SmoothingModel:
    """The last of `grid`, which is the untuned setting, unless cross-validation shows another to be clearly better.

    The HMM, the priors and α come from `training` if it is given, else from dev.
    """
    labels = objective.labels
    if not count_scored(labels, objective.folding):
        raise InputError("no frame has a label, so there is nothing to tune on")
    counted = labels if training is None else training.labels
    counts = _counts(counted, counted, inputs.units)
    if counted.by_phone and inputs.units.phone_of is not None:
        counts = _shared_among_states(counts, inputs.posteriors, inputs.units.phone_of)
    untuned = grid[-1]
    if isinstance(untuned, PaperOptions) and untuned.bandwidth is None:
        source = (training.posteriors, counted) if training and training.posteriors else (inputs.posteriors, labels)
        alpha = _bandwidth(*source, inputs.units, untuned, device)
        tried = [replace(options, bandwidth=alpha) for options in grid[:-1] if isinstance(options, PaperOptions)]
        grid = [*tried, untuned]
    grid = [SmoothingOptions("none", untuned.strength, untuned.span), *grid]
    folds = Folds.of([key for key in sorted(labels) if len(labels[key])], inputs.utt2spk)
    errors = _errors(inputs, objective, grid, folds, counts if training else None, device)
    first = 0 if may_do_nothing else 1
    row, column = choose(errors[:, first:], folds)
    dev = {
        "before": objective.figure(held_out_errors(errors[:, :1], folds)),
        "untuned": objective.figure(held_out_errors(errors[:, -1:], folds)),
        "after": objective.figure(held_out_errors(errors[:, first:], folds)),
    }
    is_untuned = first + row == len(grid) - 1
    units = inputs.units
    if is_untuned and not units.stated and isinstance(objective, FrameErrors):
        units = replace(units, kind=None, blank=None)  # a dev set too small to tune on may mislead about these too
    model = SmoothingModel(
        grid[first + row],
        objective.decoders[column],
        counts,
        units,
        by_speaker=inputs.utt2spk is not None,
        subsampling=inputs.framing.frame_subsampling_factor,
        dev=dev,
    )
    log.info(
        "held-out %s, by %s: %.2f before, %.2f untuned, %.2f after tuning", objective.name, folds.name, *dev.values()
    )
    kept = "kept the untuned settings, since no others are clearly better" if is_untuned else "chose"
    log.info("%s: %s", kept, model.flags())
    return model
