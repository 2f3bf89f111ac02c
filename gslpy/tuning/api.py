"""Tuning, for Python and for `gslpy tune`."""

from typing import Any

from gslpy.arrays import TableSource
from gslpy.errors import InputError
from gslpy.io.label_reader import LabelReader
from gslpy.io.options import FoldingOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Out, Speakers, open_priors, open_table
from gslpy.options import check_choice, given_for, refuse_idle, refuse_unknown, updated
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import METHODS, DecodingOptions, PaperOptions, method_options
from gslpy.smoothing.spans import Inputs
from gslpy.tuning.grids import decoding_grid, smoothing_grid
from gslpy.tuning.objectives import FrameErrors, Objective, PhoneErrors
from gslpy.tuning.search import Training, search

_ACOUSTIC_SCALES = (0.25, 0.33, 0.41, 0.5, 0.6, 0.72, 0.86, 1.05, 1.3, 1.6)


@keeps_inputs
def tune_smoothing(
    posteriors: TableSource,
    labels: TableSource,
    features: TableSource | None = None,
    utt2spk: Speakers = None,
    *,
    objective: str = "frames",
    train_labels: TableSource | None = None,
    train_posteriors: TableSource | None = None,
    priors: Any = None,
    out: Out = None,
    device: str = "cpu",
    **options: Any,
) -> SmoothingModel:
    """The smoothing model that cross-validation chooses on `labels`: one column index a frame, -1 if unscored.

    `options` are those of `gslpy tune`. Smoothing options that are given stay fixed, and the others are searched.
    """
    refuse_unknown(options, ReadingOptions, FoldingOptions, DecodingOptions, *METHODS.values())
    check_choice("objective", objective, ("frames", "per"))
    if train_posteriors is not None and train_labels is None:
        raise InputError("--train-posteriors needs --train-labels")
    reading = updated(ReadingOptions(), options)
    priors = open_priors(priors)
    fixed = given_for(options, *METHODS.values())
    given = method_options(fixed)
    refuse_idle(given.idle_given(features is not None, objective == "per", True), fixed, type(given))
    if train_posteriors is not None and not isinstance(given, PaperOptions):
        raise InputError("--train-posteriors would do nothing here: they are for the α of the paper's methods")
    inputs = Inputs.open(posteriors, features, utt2spk, reading, priors)
    reader = LabelReader(reading, inputs.units, inputs.framing, [features, utt2spk, posteriors])
    dev = reader.read_for(labels, inputs.posteriors)
    inputs.units = reader.units
    folding = inputs.units.folding(updated(FoldingOptions(), options))
    goal: Objective = FrameErrors(dev, folding, [updated(DecodingOptions(), options)])
    if objective == "per":
        inputs.units.require_decodable()
        goal = PhoneErrors(
            dev, folding, decoding_grid(given_for(options, DecodingOptions), _ACOUSTIC_SCALES, (0.5, 1.0))
        )
    training = None
    if train_labels is not None:
        table = None
        if train_posteriors is not None:
            table = Posteriors(open_table(train_posteriors), reading, priors, inputs.units.columns)
        training = Training(reader.read(train_labels, table.rows if table else None), table)
    # A method that was asked for by name is not replaced by leaving the input alone.
    model = search(inputs, goal, smoothing_grid(inputs, fixed, objective), "method" not in fixed, training, device)
    if out is not None:
        model.save(out)
    return model
