"""Tuning, for Python and for `gslpy tune`."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from gslpy.arrays import TableSource, name_of
from gslpy.errors import InputError, require_keys
from gslpy.io.label_reader import LabelReader
from gslpy.io.labels import Labels
from gslpy.io.options import FoldingOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors, prior_counts
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Out, Speakers, open_priors, open_speakers, open_table
from gslpy.io.words import holds_words, read_texts
from gslpy.limits import check_transcribed
from gslpy.options import check_choice, given_for, names_of, refuse_idle, refuse_unknown, updated
from gslpy.progress import progress
from gslpy.scoring.frames import Folding
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import (
    IDLE_FOR_TOKENS,
    METHODS,
    OBJECTIVES,
    AcousticOptions,
    DecodingOptions,
    PaperOptions,
    method_options,
)
from gslpy.tuning.grids import decoding_grid, seed_weights, smoothing_grid
from gslpy.tuning.objectives import FrameErrors, Objective, PhoneErrors, StateErrors
from gslpy.tuning.search import Training, search

_ACOUSTIC_SCALES = (0.25, 0.33, 0.41, 0.5, 0.6, 0.72, 0.86, 1.05, 1.3, 1.6)

log = logging.getLogger(__name__)


def _objective(
    name: str, inputs: Inputs, dev: Labels, training: Training | None, options: Mapping[str, Any]
) -> Objective:
    units = inputs.units
    decoding = [updated(DecodingOptions(), options)]
    if name == "decoder":
        if units.kind == "ctc" or dev.by_phone or (training and training.labels.by_phone):
            raise InputError(
                "--objective decoder needs a hybrid's columns, and one of them a frame, as from ali-to-pdf"
            )
        refuse_idle(dict.fromkeys(names_of(DecodingOptions), "gslpy's own decoder"), options, DecodingOptions)
        refuse_idle(dict.fromkeys(names_of(FoldingOptions), "frames and phones"), options, FoldingOptions)
        counted = training.labels if training else None
        return StateErrors(dev, Folding.identity(units.columns), decoding, counted, inputs.posteriors.log_priors)
    folding = units.folding(updated(FoldingOptions(), options))
    if name == "frames":
        return FrameErrors(dev, folding, decoding)
    units.require_decodable()
    return PhoneErrors(dev, folding, decoding_grid(given_for(options, DecodingOptions), _ACOUSTIC_SCALES, (0.5, 1.0)))


def _for_words(inputs: Inputs, labels: Any, options: Mapping[str, Any], device: str) -> SmoothingModel:
    from gslpy.tuning.tokens import tune_tokens
    from gslpy.tuning.transcribed import Transcribed

    fixed = given_for(options, *METHODS.values())
    if not inputs.units.names or not method_options(fixed).polls_tokens(inputs.units.kind):
        raise InputError("--objective wer is for the poll of CTC tokens: give --tokens, and no options of other stages")
    refuse_idle(IDLE_FOR_TOKENS, fixed, AcousticOptions)
    for unused in (DecodingOptions, FoldingOptions):
        refuse_idle(dict.fromkeys(names_of(unused), "frames and phones"), options, unused)
    if inputs.features is None:
        raise InputError("--objective wer needs --features: the states of the model's upper layers, one row a frame")
    rows = inputs.posteriors.rows
    texts = read_texts(labels)
    require_keys(rows, texts, name_of(labels, "transcripts"))
    check_transcribed(sum(rows.values()) * inputs.units.frame_shift)
    with closing(Transcribed(inputs.units)) as speech:
        for key in progress(sorted(rows), len(rows), "aligning"):
            spans = [inputs.load([key])] if rows[key] else []
            windows = [(span.posteriors, span.features) for span in spans if span.features is not None]
            speech.add(key, inputs.utt2spk[key] if inputs.utt2spk else key, texts[key], windows)
        return replace(tune_tokens(speech, fixed, device), subsampling=inputs.framing.frame_subsampling_factor)


def _saved(model: SmoothingModel, out: Out) -> SmoothingModel:
    if out is not None:
        model.save(out)
    return model


@keeps_inputs
def tune_smoothing(
    posteriors: TableSource,
    labels: TableSource,
    features: TableSource | None = None,
    utt2spk: Speakers = None,
    *,
    objective: str | None = None,
    votes: TableSource | None = None,
    train_labels: TableSource | None = None,
    train_posteriors: TableSource | None = None,
    train_features: TableSource | None = None,
    train_utt2spk: Speakers = None,
    priors: Any = None,
    out: Out = None,
    device: str = "cpu",
    **options: Any,
) -> SmoothingModel:
    """The smoothing model that cross-validation chooses on `labels`: one column index a frame, -1 if unscored.

    With `tokens`, a CTC model's symbol table, `labels` are transcripts, and the objective is the word error rate.
    `options` are those of `gslpy tune`. Smoothing options that are given stay fixed, and the others are searched.
    """
    refuse_unknown(options, ReadingOptions, FoldingOptions, DecodingOptions, *METHODS.values())
    objective = objective or ("wer" if options.get("tokens") else "frames")
    check_choice("objective", objective, OBJECTIVES)
    if objective == "wer" and any(given is not None for given in (votes, train_labels)):
        raise InputError("--votes and --train-labels would do nothing here: the transcripts give the seeds")
    if train_labels is None and (train_posteriors is not None or train_features is not None):
        raise InputError("--train-posteriors and --train-features need --train-labels")
    reading = updated(ReadingOptions(), options)
    priors = open_priors(priors)
    fixed = given_for(options, *METHODS.values())
    given = method_options(fixed)
    refuse_idle(given.idle_given(features is not None, objective != "frames", True), fixed, type(given))
    if train_posteriors is not None and not isinstance(given, PaperOptions):
        raise InputError("--train-posteriors would do nothing here: they are for the α of the paper's methods")
    weights = seed_weights(fixed)
    if train_features is not None and (features is None or not any(weights)):
        raise InputError("--train-features would do nothing here: they are seeds for a graph on --features")
    if train_utt2spk is not None and train_features is None:
        raise InputError("--train-utt2spk would do nothing here: it is for --train-features")
    inputs = Inputs.open(posteriors, features, utt2spk, reading, priors)
    if objective == "wer":
        return _saved(_for_words(inputs, labels, options, device), out)
    if inputs.units.kind == "ctc" and isinstance(given, AcousticOptions):
        fixed.setdefault("poll", "frames")  # the other one is tuned for words
    if reading.tokens and holds_words(labels):
        raise InputError(
            f"{name_of(labels, 'labels')}: transcripts are for --objective wer, and this one is {objective}"
        )
    reader = LabelReader(reading, inputs.units, inputs.framing, [features, utt2spk, posteriors])
    dev = reader.read_for(labels, inputs.posteriors)
    inputs.units = reader.units
    inputs.read_votes(votes, reader, given)
    training = None
    if train_labels is not None:
        table = None
        if train_posteriors is not None:
            table = Posteriors(open_table(train_posteriors), reading, priors, inputs.units.columns)
        stored = None if train_features is None else open_table(train_features)
        speakers = open_speakers(train_utt2spk) or inputs.utt2spk
        training = Training(reader.read(train_labels, table.rows if table else None), table, stored, speakers)
    goal = _objective(objective, inputs, dev, training, options)
    # A method that was asked for by name is not replaced by leaving the input alone.
    may_do_nothing = "method" not in fixed
    model = search(inputs, goal, smoothing_grid(inputs, fixed, objective), weights, may_do_nothing, training, device)
    if objective == "decoder" and priors is not None:
        model = replace(model, given_priors=prior_counts(priors, inputs.units.columns))
    elif objective == "decoder" and training is None:
        log.info("the priors are counted from dev alone; the network's own are better: give --priors or --train-labels")
    return _saved(model, out)
