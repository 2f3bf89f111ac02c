"""Smoothing, for Python and for `gslpy smooth`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import TableSource
from gslpy.errors import InputError
from gslpy.io.label_reader import LabelReader
from gslpy.io.options import INPUT_TYPES, LABEL_FORMS, TIMED_FORMS, ReadingOptions
from gslpy.io.outputs import deliver, deliver_best
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Out, Speakers, allow_in_place
from gslpy.io.words import holds_words, read_texts
from gslpy.options import check_choice, refuse_idle, refuse_unknown, updated
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel, open_model
from gslpy.smoothing.options import IDLE_FOR_TOKENS, METHODS, OUTPUT_TYPES
from gslpy.smoothing.pipeline import smooth_table


@keeps_inputs
def smooth_posteriors(
    posteriors: TableSource,
    features: TableSource | None = None,
    utt2spk: Speakers = None,
    *,
    model: SmoothingModel | str | Path | None = None,
    priors: Any = None,
    seed_labels: TableSource | None = None,
    votes: TableSource | None = None,
    output_type: str = "probs",
    out: Out = None,
    shard: str | None = None,
    device: str = "cpu",
    **options: Any,
) -> dict[str, Any]:
    """Smooth (frames, classes) posteriors, given by utterance as arrays or tensors, or as a Kaldi specifier.

    `features` have one row a frame, as stored. `votes` are a decoder's posteriors or alignment. `options` are those
    of `gslpy smooth`, such as `method="mad"` or `input_type="logits"`. The result has the keys, order and shapes of
    `posteriors`. With `out`, it is streamed there and not returned.
    """
    refuse_unknown(options, ReadingOptions, *METHODS.values())
    check_choice("output_type", output_type, OUTPUT_TYPES)
    reading = updated(ReadingOptions(), options)
    model = open_model(model).under(options, output_type == "loglikes")
    with ExitStack() as streams:
        inputs = Inputs.open(
            posteriors, features, utt2spk, reading, priors, model, shard, streams if seed_labels is None else None
        )
        idle = model.options.idle_given(features is not None, output_type == "loglikes", model.counts is not None)
        idle |= IDLE_FOR_TOKENS if model.options.polls_tokens(inputs.units.kind) else {}
        refuse_idle(idle, options, type(model.options))
        if seed_labels is not None and model.options.method == "none":
            raise InputError("--seed-labels would do nothing here: the method is none")
        if output_type in TIMED_FORMS:
            inputs.check_times(reading)
        allow_in_place(inputs.posteriors.table, out)
        reader = LabelReader(reading, inputs.units, inputs.framing, [features, utt2spk, posteriors])
        inputs.read_votes(votes, reader, model.options)
        if seed_labels is not None and inputs.units.kind == "ctc" and not reading.phones and holds_words(seed_labels):
            from gslpy.smoothing.transcripts import best_labels

            inputs.seeds = best_labels(inputs.posteriors, read_texts(seed_labels), inputs.units)
        elif seed_labels is not None:
            inputs.seeds = reader.read(seed_labels, inputs.posteriors.rows, partial=True)
        smoothed = smooth_table(inputs, model, output_type if output_type in INPUT_TYPES else "probs", device)
        if output_type in LABEL_FORMS:
            return deliver_best(out, smoothed, inputs.keys(model.options), output_type, inputs.units, shard is None)
        if output_type == "post" and inputs.posteriors.first_index:  # phone ids go out as they came in
            smoothed = ((key, np.pad(matrix, ((0, 0), (1, 0)))) for key, matrix in smoothed)
        return deliver(out, smoothed, inputs.keys(model.options), sparse=output_type == "post")
