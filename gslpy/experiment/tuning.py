"""Choosing smoothing and decoding options on labelled dev data.

Each span is loaded once and tried under the whole grid, so one neighbour search serves every setting.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gslpy.arrays import Array, offsets_of
from gslpy.errors import InputError
from gslpy.io.labels import Labels
from gslpy.scoring.frames import Folding
from gslpy.sequence.phone_loop import MAX_PHONES, PhoneCounts, count_phones
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import PAPER_METHODS, DecodingOptions, SmoothingOptions
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.posteriors import Posteriors
from gslpy.smoothing.spans import Inputs, Span

_BANDWIDTH_FRAMES = 20_000
_SCALES = (0.25, 0.33, 0.41, 0.5, 0.6, 0.72, 0.86, 1.05, 1.3, 1.6)

log = logging.getLogger(__name__)


class Training(NamedTuple):
    """The first pass's training labels, and optionally its posteriors on them."""

    labels: Labels
    posteriors: Posteriors | None = None


def _combinations(fixed: Mapping[str, Any], *blocks: dict[str, tuple[Any, ...]]) -> list[SmoothingOptions]:
    """Every combination within each block, under the options that the user fixed."""
    settings = (dict(zip(block, values)) | dict(fixed) for block in blocks for values in product(*block.values()))
    return list(dict.fromkeys(SmoothingOptions(**setting) for setting in settings))


def smoothing_grid(inputs: Inputs, fixed: Mapping[str, Any], objective: str) -> list[SmoothingOptions]:
    """Settings that can share work are adjacent."""
    method = fixed.get("method", "anchored")
    if method in PAPER_METHODS:
        radii = (None,) if {"neighbors", "graph"} & fixed.keys() else (0.2, 0.1, 0.05, 0.02)
        weights = (0.001, 0.01, 0.1) if method == "mad" else (0.01,)
        return _combinations(fixed, {"radius": radii, "bandwidth_scale": (1, 1 / 2, 1 / 3), "neighbor_weight": weights})
    graphs = (0.0,) if inputs.features is None else (0.0, 1.5, 3.0, 6.0)
    if objective == "per":
        return _combinations(fixed, {"graph_weight": graphs, "time_weight": (0.0,), "hmm_scale": (0.0,)})
    in_time = {"graph_weight": graphs, "time_weight": (0.0, 1.0, 3.0, 8.0), "hmm_scale": (0.0,)}
    with_hmm = {
        "graph_weight": graphs,
        "time_weight": (0.0,),
        "temperature": (1.25,),
        "hmm_scale": (0.75, 1.3),
        "prior_weight": (0.2, 0.45),
        "balance": (0.0, 0.5, 1.0),
    }
    usable = inputs.posteriors.columns <= MAX_PHONES and fixed.get("hmm_scale") != 0
    grid = sorted(
        _combinations(fixed, in_time, *[with_hmm] * usable),
        key=lambda o: (o.graph_weight, o.time_weight, o.temperature),
    )
    return list(dict.fromkeys(grid + _combinations(fixed, {})))  # the last sets its weights from each span


def _counts(labels: Labels, keys: Any, columns: int) -> PhoneCounts:
    return count_phones((labels.transcripts[key] for key in keys), (labels[key] for key in keys), columns)


def _bandwidth(posteriors: Posteriors, labels: Labels, options: SmoothingOptions, device: str) -> float:
    from gslpy.smoothing.paper import PaperSmoother

    keys = [key for key in sorted(labels) if len(labels[key])]
    keys = [keys[i] for i in np.random.default_rng(0).permutation(len(keys))]
    room = min(_BANDWIDTH_FRAMES // (10 if options.bandwidth_rule == "entropy" else 1), 2**24 // posteriors.columns)
    keys = keys[: 1 + np.searchsorted(offsets_of([len(labels[key]) for key in keys])[1:], room)]
    smoother = PaperSmoother(Inputs(posteriors).load(keys), device)
    return smoother.bandwidth(replace(options, graph="posterior"), np.concatenate([labels[key] for key in keys]))


def decoding_grid(
    fixed: Mapping[str, Any], scales: tuple[float, ...], powers: tuple[float, ...]
) -> list[DecodingOptions]:
    names = "acoustic_scale", "prior_power", "insertion_penalty"
    settings = (dict(zip(names, values)) | dict(fixed) for values in product(scales, powers, (-1.0, 0.0, 1.0)))
    return list(dict.fromkeys(DecodingOptions(**setting) for setting in settings))


def phone_errors(loop: Any, scores: Array, penalty: float, reference: Array, folding: Folding) -> int:
    from gslpy.recognition.decoding import decode
    from gslpy.scoring.edits import count_edits

    return sum(count_edits(folding.labels(reference), folding.labels(decode(loop, scores, penalty).phones)))


def tune(
    inputs: Inputs,
    labels: Labels,
    folding: Folding,
    objective: str = "frames",
    fixed: Mapping[str, Any] | None = None,
    training: Training | None = None,
    device: str = "cpu",
) -> SmoothingModel:
    """The best model of a grid. `fixed` options are not searched.

    The HMM, the priors and α come from `training` if it is given, else from the dev `labels`.
    """
    fixed, columns = dict(fixed or {}), inputs.posteriors.columns
    if objective not in ("frames", "per"):
        raise InputError(f"the objective is {objective!r}; choose frames or per")
    if not any((folding.labels(frames) >= 0).any() for frames in labels.values()):
        raise InputError("no frame has a label, so there is nothing to tune on")
    source = labels if training is None else training.labels
    counts = _counts(source, source, columns)
    decoding = {name: fixed.pop(name) for name in asdict(DecodingOptions()) if name in fixed}
    decoders = decoding_grid(decoding, _SCALES, (0.5, 1.0)) if objective == "per" else [DecodingOptions(**decoding)]
    grid = smoothing_grid(inputs, fixed, objective)
    if grid[0].method in PAPER_METHODS and grid[0].bandwidth is None:
        given = (training.posteriors, source) if training and training.posteriors else (inputs.posteriors, labels)
        alpha = _bandwidth(*given, grid[0], device)
        grid = [replace(options, bandwidth=alpha) for options in grid]
    grid.insert(0, replace(grid[0], method="none"))

    def errors(span: Span) -> Array:
        # An HMM is not judged on the labels that it was counted from, where there are others.
        own = counts if training else counts.without(_counts(labels, span.keys, columns))
        own = own if own.frames.sum() > counts.frames.sum() / 4 else counts
        smoother, judge = Smoother(span, own, device), _frame_judge if objective == "frames" else _phone_judge
        count = judge(span, labels, folding, own, decoders)
        return np.array([count(smoother(options)) for options in grid])

    totals = np.sum(list(inputs.map(errors, grid[1], "tuning")), axis=0)
    # A method that was asked for by name is not replaced by leaving the input alone.
    first = int("method" in fixed)
    row, column = np.unravel_index(totals[first:].argmin(), totals[first:].shape)
    scored = labels if objective == "frames" else labels.transcripts
    size = sum(int((folding.labels(values) >= 0).sum()) for values in scored.values())
    rates = 100 * np.array([totals[0].min(), totals[first + row, column]]) / size
    before, after = (100 - rates if objective == "frames" else rates).tolist()
    log.info(
        "dev %s: %.2f before, %.2f after", "accuracy" if objective == "frames" else "phone error rate", before, after
    )
    return SmoothingModel(
        grid[first + row],
        decoders[column],
        counts,
        by_speaker=inputs.utt2spk is not None,
        step=inputs.framing.frame_subsampling_factor,
        dev={"before": before, "after": after},
    )


Judge = Callable[[Array], list[int]]  # a span's errors under each decoder, given its smoothed posteriors


def _frame_judge(span: Span, labels: Labels, folding: Folding, *_: Any) -> Judge:
    truth = folding.labels(np.concatenate([labels[key] for key in span.keys]))
    return lambda smoothed: [int(((folding.best(smoothed) != truth) & (truth >= 0)).sum())]


def _phone_judge(
    span: Span, labels: Labels, folding: Folding, counts: PhoneCounts, decoders: list[DecodingOptions]
) -> Judge:
    from gslpy.recognition.decoding import SpanScores, phone_loop

    loop = phone_loop(counts, span.step)
    unsmoothed: list[int] = []

    def judge(smoothed: Array) -> list[int]:
        if smoothed is span.posteriors and unsmoothed:
            return unsmoothed
        scores = SpanScores(span, smoothed, counts)
        totals = [
            sum(
                phone_errors(loop, rows, o.insertion_penalty, labels.transcripts[key], folding)
                for key, rows in span.split(scores(o))
            )
            for o in decoders
        ]
        unsmoothed.extend(totals if smoothed is span.posteriors else ())
        return totals

    return judge
