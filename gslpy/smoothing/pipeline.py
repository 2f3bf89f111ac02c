"""Smoothing a whole table, span by span: the method's own stages, then calibration."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gslpy.arrays import Array
from gslpy.compute.devices import check_device
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import lost_scale, restore_confidence
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.spans import Inputs, Span

if TYPE_CHECKING:
    from gslpy.smoothing.acoustic import AcousticSmoother
    from gslpy.smoothing.paper import PaperSmoother


class Smoother:
    """One span under any options. The modules that compile are loaded only when a method needs them."""

    def __init__(self, span: Span, counts: PhoneCounts | None = None, device: str = "cpu"):
        self._span = span
        self._counts = counts
        self._device = device

    @cached_property
    def _acoustic(self) -> "AcousticSmoother":
        from gslpy.smoothing.acoustic import AcousticSmoother

        return AcousticSmoother(self._span, self._counts, self._device)

    @cached_property
    def _paper(self) -> "PaperSmoother":
        from gslpy.smoothing.paper import PaperSmoother

        return PaperSmoother(self._span, self._device)

    def __call__(self, options: SmoothingOptions) -> Array:
        """The smoothed (frames, classes) posteriors; the span's own array if nothing was changed."""
        span = self._span
        if not (options.strength and isinstance(options, AcousticOptions | PaperOptions)):
            return span.posteriors
        smoothed = self._acoustic(options) if isinstance(options, AcousticOptions) else self._paper(options)
        if options.strength < 1:
            smoothed = options.strength * smoothed + (1 - options.strength) * span.posteriors
        return span.with_seeds(smoothed)


def smooth_table(
    inputs: Inputs, model: SmoothingModel, output_type: str = "probs", device: str = "cpu"
) -> Iterator[tuple[str, Array]]:
    """Each utterance's smoothed matrix, in the order of the spans."""
    posteriors = inputs.posteriors
    check_device(device)
    posteriors.check_output(output_type)
    model.check_inputs(inputs.features is not None, inputs.utt2spk is not None, inputs.framing)
    for_decoder = output_type == "loglikes"
    options = model.options.without_time() if for_decoder else model.options

    def smooth(span: Span) -> list[tuple[str, Array]]:
        smoothed = Smoother(span, model.counts, device)(options)
        scale = 1.0
        if for_decoder:
            scale = lost_scale(span.posteriors, smoothed)
        elif span.seeds is None and isinstance(options, AcousticOptions):
            smoothed = restore_confidence(span.posteriors, smoothed)
        unchanged = smoothed is span.posteriors
        return [
            (key, posteriors.convert(key, None if unchanged else rows, output_type, scale))
            for key, rows in span.split(smoothed)
        ]

    yield from ((key, posteriors.convert(key, None, output_type)) for key in inputs.empty_keys())
    for utterances in inputs.map(smooth, options, "smoothing"):
        yield from utterances
