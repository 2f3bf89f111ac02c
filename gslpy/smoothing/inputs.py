"""What is to be smoothed, checked against itself and loaded a few spans at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array, Table, TableSource, even_groups, matrix_of, matrix_sizes, name_of, offsets_of, stacked
from gslpy.compute.threads import parallel_map, parallel_stream, serial_blas, thread_count
from gslpy.errors import InputError, first_few, located, require_keys
from gslpy.io.arrivals import open_arriving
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
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions, SmoothingOptions
from gslpy.smoothing.spans import SPAN_FRAMES, SPAN_VALUES, TOKEN_FRAMES, Span, Whole

_CACHED_VALUES = 2**20  # in a part whose frames do not need each other: few enough to stay in the processor's cache
_THREADED_VALUES = 2**13  # in a span. With fewer, its time is Python's, and threads only get in each other's way.

log = logging.getLogger(__name__)


class Inputs:
    """Posteriors with their units, features, speakers and seed labels, checked against each other.

    That is done at the outset, or for posteriors that are still arriving, as they come.
    """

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
        self.spans_done = 0
        self._keys: list[str] = []
        self._repairs = Repairs()
        self._feature_rows, self._feature_columns = ({}, 0) if features is None else matrix_sizes(features, "features")
        self._admit(list(posteriors))
        self._own = None if shard is None else set(shard_keys(posteriors, utt2spk, shard))
        if not posteriors.arriving:
            self._report()

    def _admit(self, keys: list[str]) -> None:
        if self.utt2spk is not None:
            require_keys(keys, self.utt2spk, name_of(self.utt2spk, "utt2spk"))
        if self.features is not None:
            name = name_of(self.features, "features")
            require_keys(keys, self.features, name)
            for key in keys:
                with located(name, key):
                    match_rows(self._feature_rows[key], self.posteriors.rows[key], self.framing, self._repairs)
        if self.votes is not None:
            self.votes.admit(keys)
        self._keys += keys

    def _report(self) -> None:
        """What can be said once all has come."""
        self._repairs.report()
        if empty := self._empty(self._keys):
            log.warning("%d utterance(s) have no frames, and stay empty: %s", len(empty), first_few(empty))
        if self.votes is not None:
            self.votes.report()

    def _later_batches(self) -> Iterator[list[str]]:
        if self.posteriors.arriving:
            while keys := self.posteriors.more():
                self._admit(keys)
                yield keys
            self._report()

    def wait_for_all(self) -> None:
        """For work that needs the whole input, or reads it twice."""
        for _ in self._later_batches():
            pass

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
        streams: ExitStack | None = None,
    ) -> Inputs:
        """From tables or their names. With `streams`, which will close it, a pipe is read only as far as is needed."""
        model = model or SmoothingModel()
        options, stated = model.reading(options, posteriors, features, utt2spk)
        priors = open_priors(priors)
        # The priors that a model has counted may be divided out, but they are not those that somebody else divided by.
        if priors is None:
            priors = model.given_priors if options.input_type == "loglikes" else model.priors()
        speakers = open_speakers(utt2spk)
        if streams and isinstance(posteriors, str | Path) and shard is None:
            posteriors = open_arriving(posteriors, speakers, streams)
        table = Posteriors(open_table(posteriors), options, priors, stated.columns, stated.sparse_first)
        stored = None if features is None else open_table(features)
        inputs = cls(table, settled(stated, table), stored, speakers, options, shard)
        if options.tokens and model.units.names and inputs.units.tokens.written != model.units.tokens.written:
            raise InputError(f"{name_of(options.tokens, '--tokens')}: not the tokens that the model was tuned on")
        if inputs.extent(model.options) == "all":
            inputs.wait_for_all()
        return inputs

    def read_votes(self, votes: TableSource | None, reader: LabelReader, options: SmoothingOptions) -> None:
        if votes is None:
            return
        if self.features is None or not isinstance(options, AcousticOptions) or options.vote_weight == 0:
            raise InputError("--votes would do nothing here: they are for the poll, which needs --features")

        def all_rows() -> dict[str, int]:
            self.wait_for_all()
            return {key: self.posteriors.rows[key] for key in self.keys(options)}

        self.votes = Votes(votes, self.posteriors.rows, all_rows, reader, self.framing)
        self.votes.admit(self.keys(options))
        if not self.posteriors.arriving:
            self.votes.report()

    def check_times(self, given: FramingOptions) -> None:
        """Before times are written. nnet3-compute writes every frame unless it is told to subsample too."""
        if self.features is None or given.frame_subsampling_factor == 1 or given.frame_shift:
            return
        if sum(self._feature_rows[key] for key in self._keys) < 1.5 * sum(self.posteriors.rows.values()):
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

    def _is_own(self, key: str) -> bool:
        return self._own is None or key in self._own

    def groups(self, options: SmoothingOptions, keys: Sequence[str] | None = None) -> list[list[str]]:
        """The keys of each span. They are sorted within it, so the archive's order does not matter."""
        rows = self.posteriors.rows
        keys = [key for key in keys or self._keys if rows[key]]
        extent = self.extent(options)
        if extent == "utterance":
            return [[key] for key in keys if self._is_own(key)]
        if extent == "speaker" and self.utt2spk is None:
            raise InputError("--span speaker needs --utt2spk")
        speakers = self.utt2spk if extent == "speaker" and self.utt2spk else dict.fromkeys(keys, "")
        width = self._feature_columns if isinstance(options, AcousticOptions) else self._width(options)
        room = min(SPAN_FRAMES, SPAN_VALUES // max(width, 1))
        members = [sorted(own) for own in group_by_speaker(keys, speakers).values()]
        if options.polls_tokens(self.units.kind):
            room = min(TOKEN_FRAMES, 4 * SPAN_VALUES // self._width(options))  # only their spikes are held
            members = [sorted(own, key=self.utt2spk.__getitem__) if self.utt2spk else own for own in members]
        return [group for own in members for group in even_groups(own, rows, room) if self._is_own(group[0])]

    def _empty(self, keys: Sequence[str]) -> list[str]:
        """Utterances without frames, which are in no span."""
        return [key for key in keys if not self.posteriors.rows[key] and self._is_own(key)]

    def keys(self, options: SmoothingOptions) -> list[str]:
        """Those that are worked on, in the input's order. The list grows as more arrive."""
        if self._own is None:
            return self._keys
        chosen = set(self._empty(self._keys)).union(*self.groups(options))
        return [key for key in self._keys if key in chosen]

    def _features_of(self, features: Table, key: str) -> Array:
        stored = matrix_of(features, key, "features")
        return stored.take(match_rows(len(stored), self.posteriors.rows[key], self.framing, Repairs()), 0, mode="clip")

    def load(self, keys: list[str], for_graph: bool = True) -> Span:
        """Only a graph needs the features and the votes."""
        rows = self.posteriors.rows
        features = seeds = None
        if self.features is not None and for_graph:
            features = stacked([self._features_of(self.features, key) for key in keys])
        if self.seeds is not None and any(key in self.seeds for key in keys):
            seeds = np.concatenate([self.seeds.get(key, np.full(rows[key], -1)) for key in keys])
        posteriors = stacked([self.posteriors[key] for key in keys])
        by_phone = self.seeds is not None and self.seeds.by_phone
        offsets = offsets_of([rows[key] for key in keys])
        votes = self.votes.stacked(keys) if self.votes is not None and for_graph else None
        speakers = [self.utt2spk[key] for key in keys] if self.utt2spk else None
        return Span(keys, offsets, posteriors, features, seeds, self.units, by_phone, votes, speakers=speakers)

    def _frames(self, keys: Sequence[str]) -> int:
        return sum(self.posteriors.rows[key] for key in keys)

    def _loaders(self, keys: list[str], options: SmoothingOptions, by_rows: bool) -> list[Callable[[], Span]]:
        """One for each part of a span."""
        room = _CACHED_VALUES // self.posteriors.columns if by_rows else SPAN_VALUES // self._width(options)
        parts = even_groups(keys, self.posteriors.rows, max(room, 1))
        if len(parts) == 1:
            return [partial(self.load, keys, options.uses_features)]
        starts = offsets_of([self._frames(part) for part in parts]).tolist()
        whole = Whole(lambda: (self.load(part, options.uses_features) for part in parts), starts[-1])

        def load(part: list[str], start: int) -> Span:
            return self.load(part, options.uses_features and not by_rows)._replace(whole=whole, start=start)

        return [partial(load, *place) for place in zip(parts, starts)]

    def _room_for(self, groups: list[list[str]], options: SmoothingOptions, by_rows: bool) -> int:
        """How many spans, or parts of one, may be in memory."""
        longest = max(self.posteriors.rows.values())
        frames = max(map(self._frames, groups), default=1)
        values = frames * self._width(options)
        if by_rows:
            values = frames * self._feature_columns + longest * self.posteriors.columns
        if values < _THREADED_VALUES and not self.posteriors.arriving:
            return 1
        return int(np.clip(SPAN_VALUES // max(values, 1), 1, thread_count() + 1))

    def map[R](
        self,
        function: Callable[[Span], R],
        options: SmoothingOptions,
        label: str,
        of_empty: Callable[[list[str]], R] | None = None,
        by_rows: bool = False,
    ) -> Iterator[R]:
        """`function` of each part of each span, on as many threads as memory allows.

        A span's first part goes ahead of its others, since it brings about all that they share. If `function` works
        `by_rows`, given that, the parts are small and hold posteriors alone. `of_empty` is for the keys in no span.
        """
        arriving = self.posteriors.arriving
        ahead = self._room_for(groups := self.groups(options), options, by_rows)

        def spans() -> Iterator[list[str]]:
            for batch in chain([list(self._keys)], self._later_batches()):
                yield from [empty] if of_empty and (empty := self._empty(batch)) else []
                yield from self.groups(options, batch)

        def begin(keys: list[str]) -> tuple[list[str], R, list[Callable[[], Span]]]:
            if of_empty and not self._frames(keys):
                return keys, of_empty(keys), []
            first, *others = self._loaders(keys, options, by_rows)
            return keys, function(first()), others

        self.spans_done = 0
        begun = (parallel_stream if arriving else parallel_map)(begin, spans(), ahead)
        with serial_blas(), closing(begun):
            for keys, result, others in progress(begun, None if arriving else len(groups), label):
                yield result
                yield from parallel_map(lambda load: function(load()), others, ahead)
                self.spans_done += bool(self._frames(keys))
                if arriving:
                    self.posteriors.release(keys)
