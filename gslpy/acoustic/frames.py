"""Speaker-normalised features with their targets, read a buffer at a time."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gslpy.acoustic.feature_kind import feature_kind
from gslpy.acoustic.mfcc import CEPSTRA
from gslpy.acoustic.options import FEATURE_KINDS
from gslpy.acoustic.recordings import Voice, narrow_band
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
from gslpy.errors import InputError, first_few, require_keys
from gslpy.io.tables import Speakers, open_speakers, open_table, shard_keys
from gslpy.options import check_choice

log = logging.getLogger(__name__)


class _Plain:
    """A speaker's features of which nothing is known but their values."""

    def __init__(self) -> None:
        self.moments = Moments()

    def add(self, key: str, features: Array) -> None:
        self.moments.add(features)

    def normalize(self, key: str, features: Array) -> Array:
        return self.moments.normalize(features)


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
        """With `shard`, it holds only that job's speakers. Without `kind`, that is decided from all the values."""
        self.name = name_of(features, "features")
        self.speakers = {key: key for key in features} if utt2spk is None else utt2spk
        rows, self.columns = matrix_sizes(features, "features")
        require_keys(features, self.speakers, name_of(utt2spk, "utt2spk"))
        self.rows = {key: rows[key] for key in shard_keys(rows, utt2spk, shard)}
        super().__init__(self.rows, self._read, lambda key: (self.rows[key], self.columns))
        self._stored = features
        self.kind = kind or (feature_kind(features) if normalize else "other")
        check_choice("feature_kind", self.kind, FEATURE_KINDS)
        if self.kind == "mfcc":
            self.require_columns(2 * CEPSTRA, "a model of MFCCs")
        self._voices: dict[str, Voice | _Plain] = defaultdict(Voice if self.kind == "mfcc" else _Plain)
        for key in sorted(self.rows) if normalize else ():
            self._voices[self.speakers[key]].add(key, self._raw(key))
        if speechless := [key for voice in self._mfcc_voices().values() for key in voice.speechless]:
            log.warning(
                "%d utterance(s) hold no speech, and count as silence: %s", len(speechless), first_few(speechless)
            )

    @classmethod
    def open(
        cls,
        features: TableSource,
        utt2spk: Speakers = None,
        shard: str | None = None,
        normalize: bool = True,
        kind: str | None = None,
    ) -> Frames:
        return cls(open_table(features), open_speakers(utt2spk), normalize, shard, kind)

    def _raw(self, key: str) -> Array:
        return matrix_of(self._stored, key, "features").reshape(self.rows[key], self.columns)

    def _read(self, key: str) -> Array:
        return self._voices[self.speakers[key]].normalize(key, self._raw(key)) if self._voices else self._raw(key)

    def _mfcc_voices(self) -> dict[str, Voice]:
        return {name: voice for name, voice in self._voices.items() if isinstance(voice, Voice)}

    def require_columns(self, columns: int, who: str = "the model") -> None:
        if self.columns not in (0, columns):
            raise InputError(f"{self.name}: {self.columns} columns, but {who} takes {columns}")

    def is_full_band(self) -> bool:
        """Whether a model that is trained on these hears hardly any narrow-band speech."""
        return self.kind == "mfcc" and len(narrow_band(self._mfcc_voices())) < len(self._voices) / 5

    def check_band(self, full_band: bool | None) -> None:
        """For a model that was trained on the full band, or was not; or None, of which that was not recorded."""
        if full_band is False or not (narrow := narrow_band(self._mfcc_voices())):
            return
        found = f"the audio of {len(narrow)} speaker(s) lacks the upper band, as at 8 kHz: {first_few(narrow)}"
        if full_band:
            raise InputError(
                f"{found}. The model was trained on the full band, and would lose about ten points. Train one with "
                "`run.sh --telephone` (features of --kind telephone), or give --check-band false"
            )
        log.warning("%s. Unless the model was trained on such audio, its results are poor", found)

    def typical_deviation(self) -> Array:
        return np.mean([v.moments.deviation for _, v in sorted(self._voices.items()) if v.moments.count], axis=0)

    def buffers(self, keys: Sequence[str], frames: int) -> list[list[str]]:
        return even_groups(keys, self.rows, frames)


class TrainedOn(NamedTuple):
    """What a model was trained on. None where an earlier release did not record it."""

    feature_kind: str | None = None
    full_band: bool | None = None

    @classmethod
    def of(cls, frames: Frames) -> TrainedOn:
        return cls(frames.kind, frames.is_full_band())

    def frames(self, features: TableSource, utt2spk: Speakers, shard: str | None, check_band: bool = True) -> Frames:
        """New features for that model, normalised as its own were."""
        frames = Frames.open(features, utt2spk, shard, kind=self.feature_kind)
        frames.check_band(self.full_band if check_band else False)
        return frames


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
