"""From what a network has heard to words, a bounded group of windows at a time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from gslpy.arrays import Array, even_groups, offsets_of
from gslpy.compute.threads import serial_blas
from gslpy.io.datadir import by_bytes
from gslpy.io.intervals import Interval
from gslpy.io.units import Units
from gslpy.pretrained.windows import Heard, Window
from gslpy.recognition.tokens import timed
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.pipeline import Smoother, weights_in_use
from gslpy.smoothing.spans import TOKEN_FRAMES, Span
from gslpy.smoothing.spikes import telling_rows

log = logging.getLogger(__name__)


def _span_of(heard: Iterable[Heard], units: Units) -> tuple[Span, list[Array]]:
    """Without the blanks that tell nothing; and the frames that remain of each window."""
    utterances, frames, posteriors, features = [], [], [], []
    for part in heard:
        rows = telling_rows(part.posteriors, units.tokens.blank)
        utterances.append(part.utterance)
        frames.append(part.start + rows)
        posteriors.append(part.posteriors[rows])
        features.append(part.features[rows])
    keys = [utterance.id for utterance in utterances]
    speakers = [utterance.speaker for utterance in utterances]
    offsets = offsets_of([len(own) for own in frames])
    span = Span(keys, offsets, np.concatenate(posteriors), np.concatenate(features), None, units, speakers=speakers)
    return span, frames


def polled_words(
    heard: Iterator[Heard], windows: Sequence[Window], model: SmoothingModel, units: Units, device: str
) -> dict[str, list[Interval]]:
    sizes = {str(number): window.end - window.start for number, window in enumerate(windows)}
    paths: dict[str, list[tuple[Array, Array]]] = defaultdict(list)
    chosen = []
    for group in even_groups(list(sizes), sizes, TOKEN_FRAMES):
        span, frames = _span_of(islice(heard, len(group)), units)
        smoother = Smoother(span, model.seeds, device)
        with serial_blas():
            best = smoother(model.options).argmax(axis=1)
            chosen.append(smoother.resolve(model.options))
        for (key, path), own in zip(span.split(best), frames):
            paths[key].append((path, own))
    if model.smooths:
        log.info(
            "polled %d group(s) of speech: %s", len(chosen), weights_in_use(chosen, ("vote_weight", "seed_vote_weight"))
        )
    whole = {key: map(np.concatenate, zip(*paths[key])) for key in sorted(paths, key=by_bytes)}
    return {key: timed(units.tokens.words(*arrays), units.frame_shift) for key, arrays in whole.items()}
