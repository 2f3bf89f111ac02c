"""Spans: the utterances that share one graph, loaded a few at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from gslpy.arrays import Array, Table, even_groups, matrix_of, matrix_sizes, name_of, offsets_of
from gslpy.compute.threads import parallel_map, serial_blas, thread_count
from gslpy.errors import InputError, located, require_keys
from gslpy.io.datadir import group_by_speaker
from gslpy.io.framing import Repairs, match_rows
from gslpy.io.options import FramingOptions
from gslpy.progress import progress
from gslpy.smoothing.options import PAPER_METHODS, SmoothingOptions
from gslpy.smoothing.posteriors import Posteriors

R = TypeVar("R")

# A speaker with more frames, or more values, is cut into parts. That bounds memory and keeps time linear.
SPAN_FRAMES = 2**17
SPAN_VALUES = 2**25


class Span(NamedTuple):
    keys: list[str]
    offsets: Array  # (utterances + 1,) into the frames
    posteriors: Array  # (frames, classes)
    features: Array | None  # (frames, columns), as stored
    seeds: Array | None  # (frames,) known classes, -1 elsewhere
    step: int  # the frame subsampling factor

    def split(self, values: Array) -> list[tuple[str, Array]]:
        return list(zip(self.keys, np.split(values, self.offsets[1:-1])))


class Inputs:
    """Posteriors with their features, speakers and seed labels, checked against each other at the outset."""

    def __init__(
        self,
        posteriors: Posteriors,
        features: Table | None = None,
        utt2spk: Mapping[str, str] | None = None,
        framing: FramingOptions | None = None,
    ):
        self.posteriors, self.features, self.utt2spk = posteriors, features, utt2spk
        self.seeds: Mapping[str, Array] | None = None  # set afterwards, since labels are fitted to these rows
        self.framing, self._width = framing or FramingOptions(), posteriors.columns
        if utt2spk is not None:
            require_keys(posteriors, utt2spk, name_of(utt2spk, "utt2spk"))
        if features is not None:
            name, repairs = name_of(features, "features"), Repairs()
            require_keys(posteriors, features, name)
            rows, columns = matrix_sizes(features, "features")
            self._width += columns
            for key, count in posteriors.rows.items():
                with located(name, key):
                    match_rows(rows[key], count, self.framing, repairs)
            repairs.report()

    def groups(self, options: SmoothingOptions) -> list[list[str]]:
        """The keys of each span. They are sorted within it, so the archive's order does not matter."""
        rows = self.posteriors.rows
        keys = [key for key, count in rows.items() if count]
        alone = options.method in (*PAPER_METHODS, "none") or self.utt2spk is None
        extent = options.span or ("utterance" if alone else "speaker")
        if extent == "utterance":
            return [[key] for key in keys]
        if extent == "speaker" and self.utt2spk is None:
            raise InputError("--span speaker needs --utt2spk")
        speakers = self.utt2spk if extent == "speaker" and self.utt2spk else dict.fromkeys(keys, "")
        room = min(SPAN_FRAMES, SPAN_VALUES // max(self._width, 1))
        by_speaker = group_by_speaker(keys, speakers).values()
        return [group for members in by_speaker for group in even_groups(sorted(members), rows, room)]

    def load(self, keys: list[str]) -> Span:
        rows, features, seeds = self.posteriors.rows, None, None
        if self.features is not None:
            stored = ((key, matrix_of(self.features, key, "features")) for key in keys)
            features = np.concatenate(
                [m.take(match_rows(len(m), rows[key], self.framing, Repairs()), 0, mode="clip") for key, m in stored]
            )
        if self.seeds is not None:
            seeds = np.concatenate([self.seeds.get(key, np.full(rows[key], -1)) for key in keys])
        posteriors = np.concatenate([self.posteriors[key] for key in keys])
        offsets = offsets_of([rows[key] for key in keys])
        return Span(keys, offsets, posteriors, features, seeds, self.framing.frame_subsampling_factor)

    def map(self, function: Callable[[Span], R], options: SmoothingOptions, label: str) -> Iterator[R]:
        """`function` of each span, on as many threads as memory allows."""
        groups = self.groups(options)
        largest = max((sum(self.posteriors.rows[key] for key in keys) for keys in groups), default=1)
        ahead = int(np.clip(SPAN_VALUES // (largest * max(self._width, 1)), 1, 2 * thread_count()))
        with serial_blas():
            yield from progress(parallel_map(lambda keys: function(self.load(keys)), groups, ahead), len(groups), label)
