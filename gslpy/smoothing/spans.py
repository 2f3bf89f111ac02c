"""Spans: the utterances that share one graph, loaded a few at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gslpy.arrays import Array, Table, TableSource, even_groups, matrix_of, matrix_sizes, name_of, offsets_of
from gslpy.compute.threads import parallel_map, serial_blas, thread_count
from gslpy.errors import InputError, located, require_keys
from gslpy.io.datadir import group_by_speaker
from gslpy.io.framing import Repairs, match_rows
from gslpy.io.options import FramingOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.tables import Speakers, open_priors, open_speakers, open_table, shard_keys
from gslpy.io.unit_evidence import settled
from gslpy.io.units import Units
from gslpy.progress import progress
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, SmoothingOptions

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
    units: Units

    def split(self, values: Array) -> list[tuple[str, Array]]:
        return list(zip(self.keys, np.split(values, self.offsets[1:-1])))

    def utterance_numbers(self) -> Array:
        """For each frame."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.offsets))

    def with_seeds(self, posteriors: Array) -> Array:
        """`posteriors`, but for the labelled frames, which are certain."""
        if self.seeds is None:
            return posteriors
        known = self.seeds[:, None]
        return np.where(known >= 0, known == np.arange(posteriors.shape[1]), posteriors)


class Inputs:
    """Posteriors with their units, features, speakers and seed labels, checked against each other at the outset."""

    def __init__(
        self,
        posteriors: Posteriors,
        units: Units,
        features: Table | None = None,
        utt2spk: Mapping[str, str] | None = None,
        framing: FramingOptions | None = None,
        shard: str | None = None,
    ):
        """With `shard`, only that job's spans are worked on. They are the same spans for any number of jobs."""
        self.posteriors = posteriors
        self.units = units
        self.features = features
        self.utt2spk = utt2spk
        self.framing = framing or FramingOptions()
        self.seeds: Mapping[str, Array] | None = None  # set afterwards, since labels are fitted to these rows
        self._feature_columns = 0
        if utt2spk is not None:
            require_keys(posteriors, utt2spk, name_of(utt2spk, "utt2spk"))
        self._own = set(shard_keys(posteriors, utt2spk, shard))
        if features is not None:
            name = name_of(features, "features")
            require_keys(posteriors, features, name)
            rows, self._feature_columns = matrix_sizes(features, "features")
            repairs = Repairs()
            for key, count in posteriors.rows.items():
                with located(name, key):
                    match_rows(rows[key], count, self.framing, repairs)
            repairs.report()

    @classmethod
    def open(
        cls,
        posteriors: TableSource,
        features: TableSource | None,
        utt2spk: Speakers,
        options: ReadingOptions,
        priors: Any = None,
        model: SmoothingModel | None = None,
        shard: str | None = None,
    ) -> "Inputs":
        """From tables or their names. The units are settled here, on the whole input."""
        model = model or SmoothingModel()
        options, stated = model.reading(options, posteriors, features, utt2spk)
        priors = open_priors(priors)
        # A model's priors may be divided out, but they are not the ones that somebody else divided by.
        if priors is None and model.counts and options.input_type != "loglikes":
            priors = model.counts.priors()
        table = Posteriors(open_table(posteriors), options, priors, stated.columns)
        stored = None if features is None else open_table(features)
        return cls(table, settled(stated, table), stored, open_speakers(utt2spk), options, shard)

    def _width(self, options: SmoothingOptions) -> int:
        return max(self.posteriors.columns + self._feature_columns * options.uses_features, 1)

    def groups(self, options: SmoothingOptions) -> list[list[str]]:
        """The keys of each span. They are sorted within it, so the archive's order does not matter."""
        rows = self.posteriors.rows
        keys = [key for key, count in rows.items() if count]
        by_speaker = isinstance(options, AcousticOptions) and self.utt2spk is not None
        extent = options.span or ("speaker" if by_speaker else "utterance")
        if extent == "utterance":
            return [[key] for key in keys if key in self._own]
        if extent == "speaker" and self.utt2spk is None:
            raise InputError("--span speaker needs --utt2spk")
        speakers = self.utt2spk if extent == "speaker" and self.utt2spk else dict.fromkeys(keys, "")
        room = min(SPAN_FRAMES, SPAN_VALUES // self._width(options))
        members = group_by_speaker(keys, speakers).values()
        return [group for own in members for group in even_groups(sorted(own), rows, room) if group[0] in self._own]

    def empty_keys(self) -> list[str]:
        """Utterances without frames, which are in no span."""
        return [key for key, rows in self.posteriors.rows.items() if not rows and key in self._own]

    def keys(self, options: SmoothingOptions) -> list[str]:
        """Those that are worked on, in the input's order."""
        chosen = set(self.empty_keys()).union(*self.groups(options))
        return [key for key in self.posteriors if key in chosen]

    def load(self, keys: list[str], with_features: bool = True) -> Span:
        rows = self.posteriors.rows
        features = seeds = None
        if self.features is not None and with_features:
            stored = ((key, matrix_of(self.features, key, "features")) for key in keys)
            features = np.concatenate(
                [m.take(match_rows(len(m), rows[key], self.framing, Repairs()), 0, mode="clip") for key, m in stored]
            )
        if self.seeds is not None:
            seeds = np.concatenate([self.seeds.get(key, np.full(rows[key], -1)) for key in keys])
        posteriors = np.concatenate([self.posteriors[key] for key in keys])
        return Span(keys, offsets_of([rows[key] for key in keys]), posteriors, features, seeds, self.units)

    def map(self, function: Callable[[Span], R], options: SmoothingOptions, label: str) -> Iterator[R]:
        """`function` of each span, on as many threads as memory allows."""
        groups = self.groups(options)
        largest = max((sum(self.posteriors.rows[key] for key in keys) for keys in groups), default=1)
        ahead = int(np.clip(SPAN_VALUES // (largest * self._width(options)), 1, 2 * thread_count()))
        results = parallel_map(lambda keys: function(self.load(keys, options.uses_features)), groups, ahead)
        with serial_blas():
            yield from progress(results, len(groups), label)
