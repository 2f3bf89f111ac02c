"""Smoothing a whole table, span by span: the method's own stages, then calibration."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gslpy.arrays import Array
from gslpy.compute.devices import check_device
from gslpy.options import flag
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, lost_scale, restore_confidence
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.spans import Inputs, Span

if TYPE_CHECKING:
    from gslpy.smoothing.acoustic import AcousticSmoother
    from gslpy.smoothing.paper import PaperSmoother

log = logging.getLogger(__name__)


class Smoother:
    """One span under any options. The modules that compile are loaded only when a method needs them."""

    def __init__(self, span: Span, device: str = "cpu"):
        self._span = span
        self._device = device

    @cached_property
    def _acoustic(self) -> "AcousticSmoother":
        from gslpy.smoothing.acoustic import AcousticSmoother

        return AcousticSmoother(self._span, self._device)

    @cached_property
    def _paper(self) -> "PaperSmoother":
        from gslpy.smoothing.paper import PaperSmoother

        return PaperSmoother(self._span, self._device)

    def resolve(self, options: SmoothingOptions) -> SmoothingOptions:
        """With the weights that were left open set from the span."""
        return self._acoustic.resolve(options) if isinstance(options, AcousticOptions) and options.strength else options

    def __call__(self, options: SmoothingOptions, counts: PhoneCounts | None = None) -> Array:
        """The smoothed (frames, classes) posteriors; the span's own array if nothing was changed."""
        span = self._span
        if not (options.strength and isinstance(options, AcousticOptions | PaperOptions)):
            return span.posteriors
        smoothed = self._acoustic(options, counts) if isinstance(options, AcousticOptions) else self._paper(options)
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

    chosen = []

    def smooth(span: Span) -> list[tuple[str, Array]]:
        smoother = Smoother(span, device)
        chosen.append(resolved := smoother.resolve(options))
        smoothed = smoother(options, model.counts)
        unchanged = smoothed is span.posteriors
        free = span.unseeded()  # labelled frames are certain, and say nothing of the contrast
        scale = 1.0
        if for_decoder and not unchanged:
            scale = lost_scale(span.posteriors[free], smoothed[free])
        elif isinstance(resolved, AcousticOptions) and not unchanged and (resolved.sharpness or 1) < FAR_TOO_FLAT:
            smoothed[free] = restore_confidence(span.posteriors[free], smoothed[free])
        return [
            (key, posteriors.convert(key, None if unchanged else rows, output_type, scale))
            for key, rows in span.split(smoothed)
        ]

    yield from ((key, posteriors.convert(key, None, output_type)) for key in inputs.empty_keys())
    for utterances in inputs.map(smooth, options, "smoothing"):
        yield from utterances
    log.info("%s", _summary(inputs, options, chosen))


def _summary(inputs: Inputs, options: SmoothingOptions, chosen: list[SmoothingOptions]) -> str:
    if options.method == "none" or not options.strength or not chosen:
        return f"nothing was smoothed: the method is {options.method}, and the strength {options.strength:g}"
    text = f"{options.method} smoothing of {len(chosen)} span(s), by {inputs.extent(options)}"
    if not isinstance(options, AcousticOptions):
        return text
    weights = {
        name: [getattr(o, name) for o in chosen] for name in ("graph_weight", "time_weight", "hmm_scale", "sharpness")
    }
    ranges = (" to ".join(dict.fromkeys(f"{f(values):.2g}" for f in (min, max))) for values in weights.values())
    text += ": " + ", ".join(f"{flag(name)} {shown}" for name, shown in zip(weights, ranges))
    text += "; there is no graph without --features" * (inputs.features is None)
    if not any(any(values) for values in list(weights.values())[:3]):
        text += "; so nothing was changed (`gslpy tune` may find what helps)"
    return text
