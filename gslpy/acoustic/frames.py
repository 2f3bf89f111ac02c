"""Speaker-normalised features with their targets, read a buffer at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gslpy.acoustic.options import FEATURE_KINDS
from gslpy.arrays import (
    Array,
    LazyTable,
    Moments,
    Table,
    TableSource,
    even_groups,
    matrix_of,
    matrix_sizes,
    name_of,
    splice,
)
from gslpy.errors import InputError, require_keys
from gslpy.io.tables import Speakers, open_speakers, open_table, shard_keys
from gslpy.options import check_choice


class Frames(LazyTable):
    """Features with each speaker's mean and variance removed. Without `utt2spk`, each utterance's."""

    def __init__(
        self,
        features: Table,
        utt2spk: Mapping[str, str] | None = None,
        normalize: bool = True,
        shard: str | None = None,
        kind: str | None = None,
    ):
        """With `shard`, it holds only that job's speakers."""
        self.name = name_of(features, "features")
        self.speakers = {key: key for key in features} if utt2spk is None else utt2spk
        rows, self.columns = matrix_sizes(features, "features")
        require_keys(features, self.speakers, name_of(utt2spk, "utt2spk"))
        self.rows = {key: rows[key] for key in shard_keys(rows, utt2spk, shard)}
        super().__init__(self.rows, self._read, lambda key: (self.rows[key], self.columns))
        self._stored = features
        self._kind = kind
        self._moments: dict[str, Moments] = defaultdict(Moments)
        for key in sorted(self.rows) if normalize else ():
            self._moments[self.speakers[key]].add(matrix_of(features, key, "features"))

    @classmethod
    def open(
        cls,
        features: TableSource,
        utt2spk: Speakers = None,
        shard: str | None = None,
        normalize: bool = True,
        kind: str | None = None,
    ) -> "Frames":
        return cls(open_table(features), open_speakers(utt2spk), normalize, shard, kind)

    @property
    def kind(self) -> str:
        """One of FEATURE_KINDS. Unless it was given, it is decided when first asked for."""
        from gslpy.acoustic.feature_kind import feature_kind
        from gslpy.acoustic.mfcc import CEPSTRA

        self._kind = self._kind or feature_kind(self._stored)
        check_choice("feature_kind", self._kind, FEATURE_KINDS)
        if self._kind == "mfcc" and self.columns != 2 * CEPSTRA:
            raise InputError(f"{self.name}: {self.columns} columns, but --feature-kind mfcc has {2 * CEPSTRA}")
        return self._kind

    def _read(self, key: str) -> Array:
        features = matrix_of(self._stored, key, "features").reshape(self.rows[key], self.columns)
        return self._moments[self.speakers[key]].normalize(features) if self._moments else features

    def require_columns(self, columns: int) -> None:
        if self.columns not in (0, columns):
            raise InputError(f"{self.name}: {self.columns} columns, but the model takes {columns}")

    def typical_deviation(self) -> Array:
        return np.mean([m.deviation for _, m in sorted(self._moments.items()) if m.count], axis=0)

    def buffers(self, keys: Sequence[str], frames: int) -> list[list[str]]:
        return even_groups(keys, self.rows, frames)


class Examples(NamedTuple):
    """Targets by utterance: class indices (-1 for none), or rows of reals (NaN for none)."""

    frames: Frames
    targets: Mapping[str, Array]

    def require_targets(self) -> None:
        if not any((t >= 0 if t.ndim == 1 else ~np.isnan(t)).any() for t in self.targets.values()):
            raise InputError(f"{self.frames.name}: no frame has a label or a target")

    def sample(self, context: int, most: int, seed: int) -> tuple[Array, Array]:
        """About `most` spliced frames, drawn evenly from those that have a class, and their classes."""
        rng = np.random.default_rng(seed)
        share = most / max(sum(int((labels >= 0).sum()) for labels in self.targets.values()), 1)
        inputs = []
        classes = []
        for key, labels in sorted(self.targets.items()):
            rows = np.flatnonzero((labels >= 0) & (rng.random(len(labels)) < share))
            inputs.append(splice(self.frames[key], context, rows))
            classes.append(labels[rows])
        return np.concatenate(inputs), np.concatenate(classes)
