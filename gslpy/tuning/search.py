"""The grid search. Each span is loaded once and tried under the whole grid, so one neighbour search serves all."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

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
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.paper import PaperSmoother
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.spans import Inputs, Span
from gslpy.tuning.cross_validation import Folds, choose, held_out_errors
from gslpy.tuning.objectives import FrameErrors, Objective, count_scored

_BANDWIDTH_FRAMES = 20_000
_SEVERAL_SPEAKERS = 600  # seconds of speech that are taken to come from more than one, where no speaker is named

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

    Without `counts` from elsewhere, an utterance is judged under an HMM that was counted without its speaker.
    """
    labels = objective.labels
    total = counts or _counts(labels, folds.keys, inputs.units)
    apart = Folds.of(folds.keys, inputs.utt2spk, fewest=2)
    counts_for = cache(lambda fold: counts or total.without(_counts(labels, apart.members(fold), inputs.units)))

    def of_span(span: Span) -> dict[str, Array]:
        smoother = Smoother(span, device)
        fold_of = [apart.fold_of[key] if counts is None else 0 for key in span.keys]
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


def _without_label_counts(grid: list[SmoothingOptions]) -> list[SmoothingOptions]:
    untuned = grid[-1]
    if not isinstance(untuned, AcousticOptions):
        return grid
    own: dict[str, Any] = {"hmm_counts": untuned.hmm_counts, "balance": untuned.balance}
    return [*dict.fromkeys(replace(options, **own) for options in grid[:-1]), untuned]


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
    folds = Folds.of([key for key in sorted(labels) if len(labels[key])], inputs.utt2spk)
    seconds = sum(map(len, labels.values())) * inputs.units.frame_shift
    one_speaker = folds.speakers == 1 or (not folds.speakers and seconds < _SEVERAL_SPEAKERS)
    if one_speaker and training is None:
        grid = _without_label_counts(grid)
    grid = [SmoothingOptions("none", untuned.strength, untuned.span), *grid]
    errors = _errors(inputs, objective, grid, folds, counts if training else None, device)
    first = 0 if may_do_nothing else 1
    before, as_untuned = (held_out_errors(errors[:, [row]], folds) for row in (0, -1))
    if one_speaker and as_untuned < before and isinstance(untuned, AcousticOptions):
        # One who reads a knitting pattern makes any amount of smoothing look good, in every fold.
        first = len(grid) - 1
        log.info("one speaker cannot show what would suit others better; give --utt2spk and more speakers")
    candidates = errors[:, first:]
    if training and training.posteriors:  # the paper's own procedure, which has no untuned setting
        candidates = candidates[:, :-1]
        folds = folds._replace(cautious=False)
    row, column = choose(candidates, folds)
    dev = {
        "before": objective.figure(before),
        "untuned": objective.figure(as_untuned),
        "after": objective.figure(held_out_errors(candidates, folds)),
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
