"""Phones from a first pass's posteriors: smoothed over the graph, then decoded or aligned."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, located
from gslpy.sequence.decoding import Segments, align, decode
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.pipeline import Smoother
from gslpy.smoothing.spans import Span

log = logging.getLogger(__name__)


def decode_table(
    inputs: Inputs, model: SmoothingModel, transcripts: Mapping[str, Array] | None = None, device: str = "cpu"
) -> Iterator[tuple[str, Segments]]:
    """Smooth as `model` says, then decode each utterance, or align it to its transcript."""
    inputs.units.require_decodable()
    model.check_inputs(inputs.features is not None, inputs.utt2spk is not None, inputs.framing)
    counts = model.counts
    if counts is None or not counts.bigrams.size:
        raise InputError(
            "decoding phones needs a --model with a phone bigram, from `gslpy tune --objective per --units phones`"
        )
    loop = counts.loop(inputs.units.hmm_states)
    log_priors = counts.log_priors()
    options = model.options.without_time()
    log.info("%s with %s", "decoding" if transcripts is None else "aligning", replace(model, options=options).flags())

    def recognise(span: Span) -> list[tuple[str, Segments]]:
        scores = Smoother(span, model.seeds, device).for_decoder(options, log_priors)
        results = []
        for key, rows in span.split(scores(model.decoding)):
            with located(inputs.posteriors.name, key):
                if transcripts is None:
                    results.append((key, decode(loop, rows, model.decoding.insertion_penalty)))
                else:
                    results.append((key, align(loop, rows, transcripts[key])))
        return results

    nothing = Segments(np.zeros(0, np.int32), np.zeros(1, int))
    for results in inputs.map(recognise, options, "decoding", lambda keys: [(key, nothing) for key in keys]):
        yield from results
