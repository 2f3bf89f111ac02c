"""Smoothing a whole table, span by span: the method's own stages, then calibration."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from gslpy.arrays import Array
from gslpy.compute.devices import check_device
from gslpy.options import flag
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.calibrate import FAR_TOO_FLAT, DecoderScores, calmed, calming_power, lost_scale
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, PaperOptions, SmoothingOptions
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.spans import Span
from gslpy.smoothing.token_seeds import TokenSeeds

if TYPE_CHECKING:
    from gslpy.smoothing.acoustic import AcousticSmoother
    from gslpy.smoothing.paper import PaperSmoother
    from gslpy.smoothing.token_poll import TokenSmoother

_WEIGHTS = "vote_weight", "seed_vote_weight", "bias_weight", "graph_weight", "time_weight", "hmm_scale"

log = logging.getLogger(__name__)


class Smoother:
    """One span under any options. The modules that compile are loaded only when a method needs them."""

    def __init__(self, span: Span, seeds: Seeds | TokenSeeds | None = None, device: str = "cpu"):
        self._span = span
        self._seeds = seeds
        self._device = device

    @cached_property
    def _acoustic(self) -> AcousticSmoother:
        from gslpy.smoothing.acoustic import AcousticSmoother

        return AcousticSmoother(self._span, self._seeds if isinstance(self._seeds, Seeds) else None, self._device)

    @cached_property
    def _tokens(self) -> TokenSmoother:
        from gslpy.smoothing.token_poll import TokenSmoother

        return TokenSmoother(self._span, self._seeds if isinstance(self._seeds, TokenSeeds) else None, self._device)

    def polls_tokens(self, options: SmoothingOptions) -> bool:
        return options.polls_tokens(self._span.units.kind)

    @cached_property
    def _paper(self) -> PaperSmoother:
        from gslpy.smoothing.paper import PaperSmoother

        return PaperSmoother(self._span, self._device)

    def resolve(self, options: SmoothingOptions, log_priors: Array | None = None) -> SmoothingOptions:
        """With the weights that were left open set from the span."""
        if isinstance(options, AcousticOptions) and options.strength:
            if self.polls_tokens(options):
                return self._tokens.resolve(options)
            return self._acoustic.resolve(options, log_priors)
        return options

    def __call__(
        self, options: SmoothingOptions, counts: PhoneCounts | None = None, log_priors: Array | None = None
    ) -> Array:
        """The smoothed (frames, classes) posteriors; the span's own array if nothing was changed."""
        span = self._span
        if not (options.strength and isinstance(options, AcousticOptions | PaperOptions)):
            return span.posteriors
        if isinstance(options, PaperOptions):
            smoothed = self._paper(options)
        elif self.polls_tokens(options):
            smoothed = self._tokens(options)
        else:
            smoothed = self._acoustic(options, counts, log_priors)
        if options.strength < 1:
            smoothed = options.strength * smoothed + (1 - options.strength) * span.posteriors
        return span.with_seeds(smoothed)

    def for_decoder(self, options: SmoothingOptions, log_priors: Array) -> DecoderScores:
        """For a decoder that divides by those priors. `options` are without time."""
        span = self._span
        smoothed = self(options, None, log_priors)
        if self.polls_tokens(options):
            return DecoderScores(smoothed, log_priors, 1.0)
        resolved = self.resolve(options, log_priors)
        before = span.posteriors
        if isinstance(resolved, AcousticOptions) and resolved.strength and resolved.sharpness == 1:
            before = self._acoustic.polled(resolved, log_priors).posteriors  # a product has its contrast already
            before = before if resolved.graph_weight else smoothed
        free = span.unseeded()  # labelled frames are certain, and say nothing of the contrast
        return DecoderScores(
            smoothed, log_priors, 1.0 if before is smoothed else lost_scale(before[free], smoothed[free])
        )

    def calibrated(self, options: SmoothingOptions, counts: PhoneCounts | None) -> Array:
        """As a call, but no surer than the first pass was."""
        span = self._span
        smoothed = self(options, counts)
        resolved = self.resolve(options)
        may_be_too_sure = isinstance(resolved, AcousticOptions) and (resolved.sharpness or 1) < FAR_TOO_FLAT
        if not may_be_too_sure or smoothed is span.posteriors or self.polls_tokens(options):
            return smoothed
        if span.whole and options.only_polls(span.units.kind, False):
            power = span.whole.once(self._power_of_whole, options)
        else:
            power = calming_power(span.posteriors[span.unseeded()], smoothed[span.unseeded()])
        return span.with_seeds(calmed(smoothed, power))

    def _power_of_whole(self, options: SmoothingOptions) -> float:
        sample = self._acoustic.ballots().sample._replace(whole=self._span.whole)
        free = sample.unseeded()
        return calming_power(sample.posteriors[free], Smoother(sample, self._seeds, self._device)(options)[free])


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
    by_rows = not model.smooths or options.only_polls(inputs.units.kind, log_priors is not None)
    chosen = set()

    def smooth(span: Span) -> list[tuple[str, Array]]:
        smoother = Smoother(span, model.seeds, device)
        chosen.add(smoother.resolve(options, log_priors))
        scale = 1.0
        if log_priors is not None:
            smoothed, _, scale = smoother.for_decoder(options, log_priors)
        else:
            smoothed = smoother.calibrated(options, model.counts)
        unchanged = smoothed is span.posteriors
        return [
            (key, posteriors.convert(key, rows, output_type, scale, unchanged)) for key, rows in span.split(smoothed)
        ]

    def of_empty(keys: list[str]) -> list[tuple[str, Array]]:
        return [(key, posteriors.convert(key, posteriors[key], output_type)) for key in keys]

    for utterances in inputs.map(smooth, options, "smoothing", of_empty, by_rows):
        yield from utterances
    log.info("%s", _summary(inputs, replace(model, options=options), chosen))


def weights_in_use(chosen: Collection[SmoothingOptions], names: Sequence[str]) -> str:
    """Their ranges over the spans."""
    values = ([getattr(options, name) for options in chosen] for name in names)
    ranges = (" to ".join(dict.fromkeys(f"{bound(own):.2g}" for bound in (min, max))) for own in values)
    return ", ".join(f"{flag(name)} {shown}" for name, shown in zip(names, ranges))


def _summary(inputs: Inputs, model: SmoothingModel, chosen: Collection[SmoothingOptions]) -> str:
    options = model.options
    if not (model.smooths and chosen):
        return f"nothing was smoothed: the method is {options.method}, and the strength {options.strength:g}"
    text = f"{options.method} smoothing of {inputs.spans_done} span(s), by {inputs.extent(options)}"
    if not isinstance(options, AcousticOptions):
        return text
    text += ": " + weights_in_use(chosen, (*_WEIGHTS, "sharpness"))
    text += "; there is no graph without --features" * (inputs.features is None)
    if not any(getattr(resolved, name) for resolved in chosen for name in _WEIGHTS):
        text += "; so nothing was changed (`gslpy tune` may find what helps)"
    return text
