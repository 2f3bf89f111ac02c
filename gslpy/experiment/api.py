"""Tuning and scoring for callers who have arrays."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from gslpy.arrays import Table
from gslpy.experiment.evaluation import score_frames
from gslpy.experiment.tuning import tune
from gslpy.io.labels import fit_alignments
from gslpy.scoring.frames import Folding
from gslpy.smoothing.api import gather_inputs, refuse_unknown
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import DecodingOptions, SmoothingOptions


def take_fixed(options: dict[str, Any]) -> dict[str, Any]:
    """The smoothing and decoding options that the caller set, taken out of `options`."""
    given = {spec.name: options.pop(spec.name, None) for spec in (*fields(SmoothingOptions), *fields(DecodingOptions))}
    return {name: value for name, value in given.items() if value is not None}


def tune_smoothing(
    posteriors: Table,
    labels: Table,
    features: Table | None = None,
    utt2spk: Mapping[str, str] | None = None,
    *,
    objective: str = "frames",
    priors: Any = None,
    device: str = "cpu",
    **options: Any,
) -> SmoothingModel:
    """The model for `smooth_posteriors` that does best on `labels`: one column index a frame, -1 if unscored.

    Smoothing options that are given stay fixed. The others are searched.
    """
    inputs, fixed = gather_inputs(posteriors, features, utt2spk, options, priors), take_fixed(options)
    refuse_unknown(options)
    rows, columns = inputs.posteriors.rows, inputs.posteriors.columns
    fitted = fit_alignments(labels, rows, columns, inputs.framing)
    return tune(inputs, fitted, Folding.identity(columns), objective, fixed, device=device)


def score_posteriors(posteriors: Table, labels: Table, *, priors: Any = None, **options: Any) -> dict[str, Any]:
    """What `gslpy score --json` prints."""
    inputs = gather_inputs(posteriors, None, None, options, priors)
    refuse_unknown(options)
    table = inputs.posteriors
    fitted = fit_alignments(labels, table.rows, table.columns, inputs.framing)
    return score_frames(table, fitted, Folding.identity(table.columns)).summary()
