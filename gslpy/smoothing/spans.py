"""Spans: the utterances that share one graph, loaded a few at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gslpy.arrays import (
    TINY,
    Array,
    Table,
    TableSource,
    even_groups,
    matrix_of,
    matrix_sizes,
    name_of,
    normalize_rows,
    offsets_of,
)
from gslpy.compute.threads import parallel_map, serial_blas, thread_count
from gslpy.errors import InputError, first_few, located, require_keys
from gslpy.io.datadir import group_by_speaker
from gslpy.io.framing import Repairs, match_rows
from gslpy.io.label_reader import LabelReader
from gslpy.io.labels import Labels
from gslpy.io.options import FramingOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.tables import Speakers, open_priors, open_speakers, open_table, shard_keys
from gslpy.io.unit_evidence import settled
from gslpy.io.units import Units
from gslpy.io.votes import Votes
from gslpy.progress import progress
from gslpy.smoothing.memo import Memo
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, SmoothingOptions

if TYPE_CHECKING:
    from scipy import sparse

R = TypeVar("R")

# These bound memory and keep time linear. A speaker with more frames is cut into several spans. A span with more
# values is loaded in parts, which share their poll.
SPAN_FRAMES = 2**17
SPAN_VALUES = 2**25
TOKEN_FRAMES = 36_000  # CTC tokens are polled across speakers, in groups of up to 12 minutes at 20 ms

log = logging.getLogger(__name__)


class Whole:
    """The parts of a span, which are read anew when asked for, and what is computed once for them all."""

    def __init__(self, parts: Callable[[], Iterable["Span"]]):
        self.parts = parts
        self.once = Memo()


class Span(NamedTuple):
    """Or one part of it."""

    keys: list[str]
    offsets: Array  # (utterances + 1,) into the frames
    posteriors: Array  # (frames, classes)
    features: Array | None  # (frames, columns), as stored
    seeds: Array | None  # (frames,) known classes, -1 elsewhere
    units: Units
    seeds_by_phone: bool = False  # whether a seed, a tied state, stands for all the states of its phone
    votes: "sparse.csr_array | None" = None  # (frames, classes), from a decoder
    whole: Whole | None = None  # if there are other parts
    start: int = 0  # the frames of those before it
    speakers: list[str] | None = None  # of the utterances

    def split(self, values: Array) -> list[tuple[str, Array]]:
        return list(zip(self.keys, np.split(values, self.offsets[1:-1])))

    def utterance_numbers(self) -> Array:
        """For each frame."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.offsets))

    def with_seeds(self, posteriors: Array) -> Array:
        """`posteriors`, but for the labelled frames, which are certain."""
        if self.seeds is None:
            return posteriors
        known = np.flatnonzero(self.seeds >= 0)
        seeded = posteriors.copy()
        if self.seeds_by_phone and self.units.phone_of is not None:  # the first pass says which of them
            allowed = self.units.phone_of[self.seeds[known], None] == self.units.phone_of
            seeded[known] = normalize_rows(allowed * (self.posteriors[known] + np.float32(TINY)))
        else:
            seeded[known] = self.seeds[known, None] == np.arange(posteriors.shape[1])
        return seeded

    def unseeded(self) -> Array | slice:
        return slice(None) if self.seeds is None else self.seeds < 0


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
        self.seeds: Labels | None = None  # set afterwards, since labels are fitted to these rows
        self.votes: Votes | None = None  # likewise
        self._feature_columns = 0
        self.has_feature_rate = False  # whether the posteriors have a row for each row of the features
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
            self.has_feature_rate = sum(rows[key] for key in posteriors) < 1.5 * sum(posteriors.rows.values())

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
        # The priors that a model has counted may be divided out, but they are not those that somebody else divided by.
        if priors is None:
            priors = model.given_priors if options.input_type == "loglikes" else model.priors()
        table = Posteriors(open_table(posteriors), options, priors, stated.columns, stated.sparse_first)
        stored = None if features is None else open_table(features)
        inputs = cls(table, settled(stated, table), stored, open_speakers(utt2spk), options, shard)
        if options.tokens and model.units.names and inputs.units.tokens.written != model.units.tokens.written:
            raise InputError(f"{name_of(options.tokens, '--tokens')}: not the tokens that the model was tuned on")
        if empty := inputs.empty_keys():
            log.warning("%d utterance(s) have no frames, and stay empty: %s", len(empty), first_few(empty))
        return inputs

    def read_votes(self, votes: TableSource | None, reader: LabelReader, options: SmoothingOptions) -> None:
        if votes is None:
            return
        if self.features is None or not isinstance(options, AcousticOptions) or options.vote_weight == 0:
            raise InputError("--votes would do nothing here: they are for the poll, which needs --features")
        self.votes = Votes(votes, {key: self.posteriors.rows[key] for key in self.keys(options)}, reader, self.framing)

    def check_times(self, given: FramingOptions) -> None:
        """Before times are written. nnet3-compute writes every frame unless it is told to subsample too."""
        if self.has_feature_rate and given.frame_subsampling_factor > 1 and not given.frame_shift:
            raise InputError(
                f"--frame-subsampling-factor is {given.frame_subsampling_factor}, but {self.posteriors.name} has a row "
                "for each row of the features. If nnet3-compute wrote every frame, drop the option, or give it to "
                "nnet3-compute too; if the features are subsampled as well, give --frame-shift"
            )

    def _width(self, options: SmoothingOptions) -> int:
        return max(self.posteriors.columns + self._feature_columns * options.uses_features, 1)

    def extent(self, options: SmoothingOptions) -> str:
        if options.polls_tokens(self.units.kind) and self.features is not None:
            return options.span or "all"
        by_speaker = isinstance(options, AcousticOptions) and self.utt2spk is not None
        return options.span or ("speaker" if by_speaker else "utterance")

    def groups(self, options: SmoothingOptions) -> list[list[str]]:
        """The keys of each span. They are sorted within it, so the archive's order does not matter."""
        rows = self.posteriors.rows
        keys = [key for key, count in rows.items() if count]
        extent = self.extent(options)
        if extent == "utterance":
            return [[key] for key in keys if key in self._own]
        if extent == "speaker" and self.utt2spk is None:
            raise InputError("--span speaker needs --utt2spk")
        speakers = self.utt2spk if extent == "speaker" and self.utt2spk else dict.fromkeys(keys, "")
        width = self._feature_columns if isinstance(options, AcousticOptions) else self._width(options)
        room = min(SPAN_FRAMES, SPAN_VALUES // max(width, 1))
        members = [sorted(own) for own in group_by_speaker(keys, speakers).values()]
        if options.polls_tokens(self.units.kind):
            room = min(TOKEN_FRAMES, 4 * SPAN_VALUES // self._width(options))  # only their spikes are held
            members = [sorted(own, key=self.utt2spk.__getitem__) if self.utt2spk else own for own in members]
        return [group for own in members for group in even_groups(own, rows, room) if group[0] in self._own]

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
        if self.seeds is not None and any(key in self.seeds for key in keys):
            seeds = np.concatenate([self.seeds.get(key, np.full(rows[key], -1)) for key in keys])
        posteriors = np.concatenate([self.posteriors[key] for key in keys])
        by_phone = self.seeds is not None and self.seeds.by_phone
        offsets = offsets_of([rows[key] for key in keys])
        votes = None if self.votes is None else self.votes.stacked(keys)
        speakers = [self.utt2spk[key] for key in keys] if self.utt2spk else None
        return Span(keys, offsets, posteriors, features, seeds, self.units, by_phone, votes, speakers=speakers)

    def map(self, function: Callable[[Span], R], options: SmoothingOptions, label: str) -> Iterator[R]:
        """`function` of each part of each span, on as many threads as memory allows."""
        rows = self.posteriors.rows
        width = self._width(options)
        spans = [even_groups(keys, rows, SPAN_VALUES // width) for keys in self.groups(options)]
        sizes = [[sum(rows[key] for key in keys) for keys in parts] for parts in spans]
        ahead = int(np.clip(SPAN_VALUES // (max(map(max, sizes), default=1) * width), 1, 2 * thread_count()))

        @lru_cache(ahead)
        def whole(number: int) -> Whole:
            return Whole(lambda: (self.load(keys, options.uses_features) for keys in spans[number]))

        def of_part(place: tuple[int, int]) -> R:
            number, part = place
            span = self.load(spans[number][part], options.uses_features)
            if len(spans[number]) > 1:
                span = span._replace(whole=whole(number), start=sum(sizes[number][:part]))
            return function(span)

        places = [(number, part) for number, parts in enumerate(spans) for part in range(len(parts))]
        with serial_blas():
            yield from progress(parallel_map(of_part, places, ahead), len(places), label)
