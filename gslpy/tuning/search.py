"""The search on labelled frames: first the settings, then the weight of the seeds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gslpy.arrays import Array, Table, offsets_of
from gslpy.errors import InputError
from gslpy.io.labels import Labels
from gslpy.io.posteriors import Posteriors
from gslpy.io.units import Units
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.paper import PaperSmoother
from gslpy.smoothing.seeds import Seeds
from gslpy.tuning.cross_validation import choose, held_out_errors
from gslpy.tuning.objectives import FrameErrors, Objective, count_scored
from gslpy.tuning.seeds import seeds_from
from gslpy.tuning.trials import Trials, counts_of, report

_BANDWIDTH_FRAMES = 20_000

log = logging.getLogger(__name__)


class Training(NamedTuple):
    """The first pass's training labels, and optionally its posteriors on them, or their features for seeds."""

    labels: Labels
    posteriors: Posteriors | None = None
    features: Table | None = None
    utt2spk: Mapping[str, str] | None = None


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


def _without_label_counts(grid: list[SmoothingOptions]) -> list[SmoothingOptions]:
    untuned = grid[-1]
    if not isinstance(untuned, AcousticOptions):
        return grid
    own: dict[str, Any] = {"hmm_counts": untuned.hmm_counts, "balance": untuned.balance}
    return [*dict.fromkeys(replace(options, **own) for options in grid[:-1]), untuned]


def _with_bandwidth(
    grid: list[SmoothingOptions], inputs: Inputs, labels: Labels, training: Training | None, device: str
) -> list[SmoothingOptions]:
    untuned = grid[-1]
    if not isinstance(untuned, PaperOptions) or untuned.bandwidth is not None:
        return grid
    source = (training.posteriors, training.labels) if training and training.posteriors else (inputs.posteriors, labels)
    alpha = _bandwidth(*source, inputs.units, untuned, device)
    return [*(replace(options, bandwidth=alpha) for options in grid[:-1] if isinstance(options, PaperOptions)), untuned]


class _Choice(NamedTuple):
    options: SmoothingOptions
    decoder: int
    held_out: list[int]  # the errors before smoothing, untuned, and after tuning
    seeds: Seeds | None = None


def _choose_setting(trials: Trials, grid: list[SmoothingOptions], may_do_nothing: bool, as_paper: bool) -> _Choice:
    """The paper's own procedure takes the best of its grid, and has no untuned setting."""
    untuned = grid[-1]
    grid = [SmoothingOptions("none", untuned.strength, untuned.span), *grid]
    errors = trials.errors(grid)
    folds = trials.folds
    before, as_untuned = (held_out_errors(errors[:, [row]], folds) for row in (0, -1))
    rows = list(range(0 if may_do_nothing else 1, len(grid) - as_paper))
    if trials.has_one_speaker() and as_untuned < before and isinstance(untuned, AcousticOptions):
        # One who reads a knitting pattern makes any amount of smoothing look good, in every fold.
        rows = rows[-1:]
        log.info("one speaker cannot show what would suit others better; give --utt2spk and more speakers")
    folds = folds._replace(caution=0) if as_paper else folds
    row, column = choose(errors[:, rows], folds)
    return _Choice(grid[rows[row]], column, [before, as_untuned, held_out_errors(errors[:, rows], folds)])


def _with_seeds(trials: Trials, choice: _Choice, seeds: Seeds, weights: Sequence[float]) -> _Choice:
    """`choice` with the weight at which `seeds` clearly help, if there is one."""
    plain = choice.options
    if not isinstance(plain, AcousticOptions):
        plain = AcousticOptions(span=plain.span, graph_weight=0, time_weight=0, hmm_scale=0)
    grid: list[SmoothingOptions] = [replace(plain, seed_vote_weight=weight) for weight in weights]
    errors = trials.errors(grid, seeds, choice.decoder)
    row = choose(errors, trials.folds)[0]
    before, untuned, after = choice.held_out
    after += held_out_errors(errors, trials.folds) - int(errors[:, -1].sum())
    if not weights[row]:
        log.info("keeping no seeds, since %d labelled frames do not clearly help", len(seeds.points))
        return choice._replace(held_out=[before, untuned, after])
    log.info("keeping %d labelled frames as seeds", len(seeds.points))
    return _Choice(grid[row], choice.decoder, [before, untuned, after], seeds)


def _seeds(inputs: Inputs, labels: Labels, training: Training | None, trials: Trials) -> Seeds | None:
    """Dev's own frames can be judged only on its other speakers. Beside `training`, dev's labels only choose."""
    if inputs.features is None:
        return None
    if training and training.features is not None and not training.labels.by_phone:
        return seeds_from(training.features, training.labels, training.utt2spk, inputs)
    if training or trials.folds.speakers < 2 or labels.by_phone:
        return None
    return seeds_from(inputs.features, labels, inputs.utt2spk, inputs)


def search(
    inputs: Inputs,
    objective: Objective,
    grid: list[SmoothingOptions],
    seed_weights: Sequence[float] = (),
    may_do_nothing: bool = True,
    training: Training | None = None,
    device: str = "cpu",
) -> SmoothingModel:
    """The last of `grid`, which is the untuned setting, unless cross-validation shows another to be clearly better.

    Then likewise the last of `seed_weights`. The HMM, the priors and α come from `training` if it is given, else
    from dev.
    """
    labels = objective.labels
    if not count_scored(labels, objective.folding):
        raise InputError("no frame has a label, so there is nothing to tune on")
    counted = labels if training is None else training.labels
    counts = counts_of(counted, counted, inputs.units)
    trials = Trials(inputs, objective, counts, training is None, device)
    if counted.by_phone and inputs.units.phone_of is not None:
        counts = _shared_among_states(counts, inputs.posteriors, inputs.units.phone_of)
        trials = Trials(inputs, objective, counts, False, device)
    untuned = grid[-1]
    grid = _with_bandwidth(grid, inputs, labels, training, device)
    if trials.has_one_speaker() and training is None:
        grid = _without_label_counts(grid)
    choice = _choose_setting(trials, grid, may_do_nothing, bool(training and training.posteriors))
    if any(seed_weights) and (seeds := _seeds(inputs, labels, training, trials)):
        choice = _with_seeds(trials, choice, seeds, seed_weights)
    elif seed_weights and seed_weights[-1]:
        raise InputError(
            "--seed-vote-weight needs --features, and either --train-features, "
            "or two speakers in --utt2spk and no --train-labels"
        )
    is_untuned = choice.options is untuned
    units = inputs.units
    if is_untuned and not units.stated and isinstance(objective, FrameErrors):
        units = replace(units, kind=None, blank=None)  # a dev set too small to tune on may mislead about these too
    model = SmoothingModel(
        choice.options,
        objective.decoders[choice.decoder],
        counts,
        units,
        by_speaker=inputs.utt2spk is not None,
        subsampling=inputs.framing.frame_subsampling_factor,
        dev=trials.figures(choice.held_out),
        objective=objective.key,
        seeds=choice.seeds,
    )
    report(model, trials, is_untuned)
    return model
