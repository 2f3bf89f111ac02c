"""Smoothing a whole table, span by span: the method's own stages, then calibration."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gslpy.arrays import Array
from gslpy.compute.devices import check_device
from gslpy.options import flag
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, DecoderScores, lost_scale, restore_confidence
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.spans import Inputs, Span

if TYPE_CHECKING:
    from gslpy.smoothing.acoustic import AcousticSmoother
    from gslpy.smoothing.paper import PaperSmoother
    from gslpy.smoothing.seeds import Seeds

_WEIGHTS = "vote_weight", "seed_vote_weight", "bias_weight", "graph_weight", "time_weight", "hmm_scale"

log = logging.getLogger(__name__)


class Smoother:
    """One span under any options. The modules that compile are loaded only when a method needs them."""

    def __init__(self, span: Span, seeds: "Seeds | None" = None, device: str = "cpu"):
        self._span = span
        self._seeds = seeds
        self._device = device

    @cached_property
    def _acoustic(self) -> "AcousticSmoother":
        from gslpy.smoothing.acoustic import AcousticSmoother

        return AcousticSmoother(self._span, self._seeds, self._device)

    @cached_property
    def _paper(self) -> "PaperSmoother":
        from gslpy.smoothing.paper import PaperSmoother

        return PaperSmoother(self._span, self._device)

    def resolve(self, options: SmoothingOptions, log_priors: Array | None = None) -> SmoothingOptions:
        """With the weights that were left open set from the span."""
        if isinstance(options, AcousticOptions) and options.strength:
            return self._acoustic.resolve(options, log_priors)
        return options

    def __call__(
        self, options: SmoothingOptions, counts: PhoneCounts | None = None, log_priors: Array | None = None
    ) -> Array:
        """The smoothed (frames, classes) posteriors; the span's own array if nothing was changed."""
        span = self._span
        if not (options.strength and isinstance(options, AcousticOptions | PaperOptions)):
            return span.posteriors
        if isinstance(options, AcousticOptions):
            smoothed = self._acoustic(options, counts, log_priors)
        else:
            smoothed = self._paper(options)
        if options.strength < 1:
            smoothed = options.strength * smoothed + (1 - options.strength) * span.posteriors
        return span.with_seeds(smoothed)

    def for_decoder(self, options: SmoothingOptions, log_priors: Array) -> DecoderScores:
        """For a decoder that divides by those priors. `options` are without time."""
        span = self._span
        smoothed = self(options, None, log_priors)
        resolved = self.resolve(options, log_priors)
        before = span.posteriors
        if isinstance(resolved, AcousticOptions) and resolved.strength and resolved.sharpness == 1:
            before = self._acoustic.polled(resolved, log_priors).posteriors  # a product has its contrast already
            before = before if resolved.graph_weight else smoothed
        free = span.unseeded()  # labelled frames are certain, and say nothing of the contrast
        return DecoderScores(
            smoothed, log_priors, 1.0 if before is smoothed else lost_scale(before[free], smoothed[free])
        )


def smooth_table(
    inputs: Inputs, model: SmoothingModel, output_type: str = "probs", device: str = "cpu"
) -> Iterator[tuple[str, Array]]:
    """Each utterance's smoothed matrix, in the order of the spans."""
    posteriors = inputs.posteriors
    check_device(device)
    posteriors.check_output(output_type)
    model.check_inputs(inputs.features is not None, inputs.utt2spk is not None, inputs.framing)
    log_priors = posteriors.log_priors if output_type == "loglikes" else None
    options = model.options if log_priors is None else model.options.without_time()

    chosen = []

    def smooth(span: Span) -> list[tuple[str, Array]]:
        smoother = Smoother(span, model.seeds, device)
        chosen.append(resolved := smoother.resolve(options, log_priors))
        scale = 1.0
        if log_priors is not None:
            smoothed, _, scale = smoother.for_decoder(options, log_priors)
        else:
            smoothed = smoother(options, model.counts)
        unchanged = smoothed is span.posteriors
        may_be_too_sure = isinstance(resolved, AcousticOptions) and (resolved.sharpness or 1) < FAR_TOO_FLAT
        if may_be_too_sure and log_priors is None and not unchanged:
            free = span.unseeded()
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
    text = f"{options.method} smoothing of {len(inputs.groups(options))} span(s), by {inputs.extent(options)}"
    if not isinstance(options, AcousticOptions):
        return text
    weights = {name: [getattr(o, name) for o in chosen] for name in (*_WEIGHTS, "sharpness")}
    ranges = (" to ".join(dict.fromkeys(f"{f(values):.2g}" for f in (min, max))) for values in weights.values())
    text += ": " + ", ".join(f"{flag(name)} {shown}" for name, shown in zip(weights, ranges))
    text += "; there is no graph without --features" * (inputs.features is None)
    if not any(any(weights[name]) for name in _WEIGHTS):
        text += "; so nothing was changed (`gslpy tune` may find what helps)"
    return text
