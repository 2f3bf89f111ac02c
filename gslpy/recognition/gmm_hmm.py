"""The GMM-HMM recogniser: training by mixture splitting, decoding with adaptation, and flat-start alignment."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.acoustic.frames import Frames, TrainedOn
from gslpy.acoustic.gaussians import Mixtures
from gslpy.acoustic.mfcc import CEPSTRA, deltas
from gslpy.arrays import Array
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError, located
from gslpy.io.datadir import group_by_speaker
from gslpy.io.model_file import read_model, write_model
from gslpy.limits import check_loop
from gslpy.progress import progress
from gslpy.recognition.baum_welch import (
    Counts,
    Criterion,
    GmmHmm,
    PhoneExamples,
    expect,
    gather_examples,
    maximize,
    objective,
    split,
)
from gslpy.recognition.options import GmmOptions
from gslpy.sequence.decoding import Segments, align, decode
from gslpy.sequence.phone_loop import STATES, PhoneLoop, count_phones
from gslpy.smoothing.options import DecodingOptions

_KIND = "gmm-hmm"
_BUFFER_FRAMES = 1_500_000
_ADAPTATION_COUNT = 20.0  # frames that a speaker must show to move a mean halfway

log = logging.getLogger(__name__)


def observations(features: Array, feature_kind: str | None) -> Array:
    """The features and their slopes. MFCCs have those already, and get second derivatives."""
    slopes = deltas(features[:, CEPSTRA:] if feature_kind == "mfcc" else features)
    return np.hstack([features, 3 * slopes])  # the factor brings the slopes' variance near 1


@dataclass(frozen=True)
class Recognizer:
    model: GmmHmm
    bigram: Array
    inputs: int
    heard: TrainedOn
    decoding: DecodingOptions = field(default_factory=lambda: DecodingOptions(acoustic_scale=0.2))
    adapt: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)  # the dev error at each size, for the report

    @property
    def loop(self) -> PhoneLoop:
        return PhoneLoop(self.bigram, self.model.stay)

    @property
    def gaussians(self) -> int:
        return int((self.model.mixtures.weights > 0).sum())

    def scores(self, features: Array) -> Array:
        return self.model.mixtures.log_likelihoods(observations(features, self.heard.feature_kind))

    def decode_scores(self, scores: Array) -> Segments:
        return decode(self.loop, self.decoding.acoustic_scale * scores, self.decoding.insertion_penalty)

    def adapted(self, frames: Frames, keys: list[str]) -> Recognizer:
        """MAP adaptation of the means to one speaker, on this model's own transcripts."""
        decoded = parallel_map(lambda key: self.decode_scores(self.scores(frames[key])), keys)
        counts = expect(self.model, _buffers(frames, dict(zip(keys, decoded)))())
        pull = Criterion("map", _ADAPTATION_COUNT, self.model.mixtures)
        return replace(self, model=maximize(self.model, counts, pull, means_only=True))

    def recognize(self, frames: Frames) -> Iterator[tuple[str, Segments]]:
        frames.require_columns(self.inputs)
        speakers = group_by_speaker(sorted(frames), frames.speakers).values()

        def one_speaker(keys: list[str]) -> list[tuple[str, Segments]]:
            own = self.adapted(frames, keys) if self.adapt else self
            return list(parallel_map(lambda key: (key, own.decode_scores(own.scores(frames[key]))), keys))

        with serial_blas():
            for results in progress(parallel_map(one_speaker, speakers), len(speakers), "decoding"):
                yield from results

    def save(self, path: str | Path) -> None:
        settings = {
            "inputs": self.inputs,
            "heard": self.heard._asdict(),
            "decoding": asdict(self.decoding),
            "adapt": self.adapt,
            "history": self.history,
        }
        write_model(
            path, _KIND, settings, {**self.model.mixtures._asdict(), "stay": self.model.stay, "bigram": self.bigram}
        )

    @classmethod
    def load(cls, path: str | Path) -> Recognizer:
        with read_model(path, _KIND) as (settings, arrays):
            stay, bigram = arrays.pop("stay"), arrays.pop("bigram")
            settings["decoding"] = DecodingOptions(**settings["decoding"])
            settings["heard"] = TrainedOn(**settings["heard"])
            return cls(GmmHmm(Mixtures(**arrays), stay), bigram, **settings)


def _buffers(frames: Frames, segments: Mapping[str, Segments]) -> Callable[[], Iterable[list[PhoneExamples]]]:
    """A function that goes through the data once. Data that fit one buffer are gathered only once."""

    def gather(keys: list[str]) -> list[PhoneExamples]:
        return gather_examples((observations(frames[key], frames.kind), segments[key]) for key in keys)

    groups = frames.buffers(sorted(segments), _BUFFER_FRAMES)
    resident = [gather(groups[0])] if len(groups) == 1 else None
    return lambda: resident or map(gather, groups)


def _iterate(
    model: GmmHmm, data: Callable[[], Iterable[list[PhoneExamples]]], criterion: Criterion, steps: int
) -> tuple[GmmHmm, Counts]:
    previous = -np.inf
    for _ in range(steps):
        counts = expect(model, data())
        current = objective(model, counts, criterion)
        if current < previous - 1e-4 * abs(previous):
            log.warning("the %s objective fell from %.1f to %.1f", criterion.name, previous, current)
        previous = current
        model = maximize(model, counts, criterion)
    return model, counts


def _flat_start(frames: Frames, segments: Mapping[str, Segments], phones: int) -> Recognizer:
    check_loop(phones)
    counts = count_phones((part.phones[part.phones >= 0] for part in segments.values()), [], phones)
    columns = observations(np.zeros((1, frames.columns)), frames.kind).shape[1]
    return Recognizer(GmmHmm.flat(phones, columns), counts.loop().bigram, frames.columns, TrainedOn.of(frames))


def grow(
    frames: Frames, segments: Mapping[str, Segments], phones: int, options: GmmOptions
) -> Iterator[tuple[Recognizer, float]]:
    """The recogniser at each mixture size, with its description length in nats."""
    recognizer = _flat_start(frames, segments, phones)
    data = _buffers(frames, segments)
    with serial_blas():
        model, counts = _iterate(recognizer.model, data, Criterion(), options.iterations)
        if not (total := counts.moments[..., -1].sum()):
            raise InputError(f"no labelled phone lasts {STATES} frames, so there is nothing to train on")
        # MAP pulls each component towards its state's single Gaussian, itself pulled towards all speech.
        overall = Criterion("map", options.regularizer or 1.0, recognizer.model.mixtures)
        prior = maximize(model, counts, overall).mixtures if options.criterion == "map" else None
        criterion = Criterion(options.criterion, options.regularizer or 1.0, prior)
        size = 1
        while True:
            model, counts = _iterate(model, data, criterion, options.iterations)
            recognizer = replace(recognizer, model=model)
            parameters = recognizer.gaussians * counts.moments.shape[2]
            yield recognizer, float(parameters * np.log(total) / 2 - counts.log_likelihood)
            if size == options.mixtures:
                return
            size = min(2 * size, options.mixtures)
            model = split(model, counts, size)


def align_from_scratch(
    frames: Frames, transcripts: Mapping[str, Array], train: list[str], phones: int, silence: int
) -> dict[str, Segments]:
    """Times for transcripts that have none: cut evenly, then train on `train` and realign, by turns."""

    def evenly(key: str) -> Segments:
        said = transcripts[key]
        said = np.concatenate(
            [[silence] * int(0 <= silence != said[0]), said, [silence] * int(0 <= silence != said[-1])]
        )
        return Segments(said.astype(int), np.linspace(0, frames.rows[key], len(said) + 1).round().astype(int))

    def realign(key: str) -> Segments:
        with located(frames.name, key):
            return align(recognizer.loop, 0.2 * recognizer.scores(frames[key]), transcripts[key], silence)

    segments = {key: evenly(key) for key in train}
    recognizer = _flat_start(frames, segments, phones)
    sizes = [1] * 10 + [2] * 3 + [4] * 3
    with serial_blas():
        for size in progress(sizes, len(sizes), "aligning"):
            data = _buffers(frames, segments)
            model, counts = _iterate(recognizer.model, data, Criterion(), 2)
            if size > model.mixtures.weights.shape[1]:
                model, _ = _iterate(split(model, counts, size), data, Criterion(), 3)
            recognizer = replace(recognizer, model=model)
            segments = dict(zip(train, parallel_map(realign, train)))
        return dict(zip(frames, parallel_map(realign, frames)))
