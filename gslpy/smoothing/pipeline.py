"""Smoothing a whole table, span by span."""

from collections.abc import Callable, Iterator

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.devices import check_device
from gslpy.errors import InputError
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.contrast import lost_scale, restore_confidence
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import PAPER_METHODS, SmoothingOptions
from gslpy.smoothing.spans import Inputs, Span


class Smoother:
    """One span under any options. The modules that compile are loaded only when a method needs them."""

    def __init__(self, span: Span, counts: PhoneCounts | None = None, device: str = "cpu"):
        self._span, self._counts, self._device = span, counts, device
        self._families: dict[bool, Callable[[SmoothingOptions], Array]] = {}

    def __call__(self, options: SmoothingOptions) -> Array:
        """The smoothed (frames, classes) posteriors; the span's own array if nothing was changed."""
        span, paper = self._span, options.method in PAPER_METHODS
        if options.method == "none" or not options.strength:
            return span.posteriors
        if paper not in self._families:
            from gslpy.smoothing.acoustic import AcousticSmoother
            from gslpy.smoothing.paper import PaperSmoother

            self._families[paper] = (
                PaperSmoother(span, self._device) if paper else AcousticSmoother(span, self._counts, self._device)
            )
        smoothed = self._families[paper](options)
        if options.strength < 1:
            smoothed = options.strength * smoothed + (1 - options.strength) * span.posteriors
        if span.seeds is not None:
            known = span.seeds[:, None]
            smoothed = np.where(known >= 0, known == np.arange(smoothed.shape[1]), smoothed)
        return smoothed


def smooth_table(
    inputs: Inputs, model: SmoothingModel, output_type: str = "probs", device: str = "cpu"
) -> Iterator[tuple[str, Array]]:
    """Each utterance's smoothed matrix, in the order of the spans."""
    posteriors, decoder = inputs.posteriors, output_type == "loglikes"
    check_device(device)
    posteriors.check_output(output_type)
    model.check_inputs(inputs.features is not None, inputs.utt2spk is not None, inputs.framing.frame_subsampling_factor)
    if model.columns and posteriors.columns not in (0, model.columns):
        raise InputError(f"{posteriors.name}: {posteriors.columns} columns, but the model is for {model.columns}")
    options = model.options.for_decoder() if decoder else model.options

    def smooth(span: Span) -> list[tuple[str, Array]]:
        smoothed = Smoother(span, model.counts, device)(options)
        if not decoder and span.seeds is None and options.method not in PAPER_METHODS:
            smoothed = restore_confidence(span.posteriors, smoothed)
        scale, same = lost_scale(span.posteriors, smoothed) if decoder else 1.0, smoothed is span.posteriors
        return [
            (key, posteriors.convert(key, None if same else rows, output_type, scale))
            for key, rows in span.split(smoothed)
        ]

    yield from ((key, posteriors.convert(key, None, output_type)) for key, rows in posteriors.rows.items() if not rows)
    for utterances in inputs.map(smooth, options, "smoothing"):
        yield from utterances
