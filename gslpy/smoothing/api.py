"""Smoothing for callers who have arrays."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gslpy.arrays import Array, Table
from gslpy.errors import InputError
from gslpy.io.labels import fit_alignments
from gslpy.io.options import FramingOptions
from gslpy.options import take_options
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import InputOptions
from gslpy.smoothing.pipeline import smooth_table
from gslpy.smoothing.posteriors import Posteriors
from gslpy.smoothing.spans import Inputs


def gather_inputs(
    posteriors: Table,
    features: Table | None,
    utt2spk: Mapping[str, str] | None,
    options: dict[str, Any],
    priors: Any = None,
    columns: int = 0,
) -> Inputs:
    """Check the tables against each other. The input and framing options are taken out of `options`."""
    table = Posteriors(posteriors, take_options(InputOptions(), options), priors, columns)
    return Inputs(table, features, utt2spk, take_options(FramingOptions(), options))


def configure(model: SmoothingModel | str | Path | None, options: dict[str, Any]) -> SmoothingModel:
    """The tuned model, or the defaults, under the smoothing and decoding options taken out of `options`."""
    if not isinstance(model, SmoothingModel):
        model = SmoothingModel() if model is None else SmoothingModel.load(model)
    return replace(model, options=take_options(model.options, options), decoding=take_options(model.decoding, options))


def priors_of(model: SmoothingModel, priors: Any, options: Mapping[str, Any]) -> Any:
    """A model's priors may be divided out, but they are not the ones that somebody else divided by."""
    if priors is None and model.counts and options.get("input_type") != "loglikes":
        return model.counts.priors()
    return priors


def refuse_unknown(options: Mapping[str, Any]) -> None:
    if options:
        raise InputError(f"unknown option(s): {', '.join(options)}")


def smooth_posteriors(
    posteriors: Table,
    features: Table | None = None,
    utt2spk: Mapping[str, str] | None = None,
    *,
    model: SmoothingModel | str | Path | None = None,
    priors: Any = None,
    seed_labels: Table | None = None,
    output_type: str = "probs",
    device: str = "cpu",
    **options: Any,
) -> dict[str, Array]:
    """Smooth (frames, classes) posteriors, given by utterance as arrays or tensors.

    `features` have one row a frame, as stored. `options` are those of `gslpy smooth`, such as
    `method="mad"` or `input_type="logits"`. The result has the keys, order and shapes of `posteriors`.
    """
    model = configure(model, options)
    inputs = gather_inputs(posteriors, features, utt2spk, options, priors_of(model, priors, options), model.columns)
    refuse_unknown(options)
    if seed_labels is not None:
        rows = {key: count for key, count in inputs.posteriors.rows.items() if key in seed_labels}
        inputs.seeds = fit_alignments(seed_labels, rows, inputs.posteriors.columns, inputs.framing)
    smoothed = dict(smooth_table(inputs, model, output_type, device))
    return {key: smoothed[key] for key in posteriors}
