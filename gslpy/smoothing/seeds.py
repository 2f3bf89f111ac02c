"""Labelled frames that a model keeps, to vote in the graphs of later speakers."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gslpy.arrays import Array, Moments, one_hot
from gslpy.errors import InputError
from gslpy.graph.embedding import Embedding, Projection

if TYPE_CHECKING:
    from gslpy.graph.cosine_search import CosineIndex

_PREFIX = "seed_"
_DIMENSIONS = 48


class Labelled(NamedTuple):
    key: str
    features: Array  # normalised by speaker
    labels: Array


class Seeds:
    def __init__(self, embedding: Embedding, columns: int, points: Array, labels: Array, keys: Array, sizes: Array):
        """`columns` is the features' width. `keys` are the utterances that gave the seeds, and `sizes` how many."""
        self.embedding = embedding
        self.columns = columns
        self.points = points.astype(np.float16)
        self.labels = labels
        self.keys = keys
        self.sizes = sizes
        self._by_device: dict[str, tuple[CosineIndex, Array]] = {}

    @classmethod
    def fit(cls, utterances: Iterable[Labelled], taps: Array, classes: int) -> Seeds:
        keys, features, by_utterance = zip(*utterances)
        frames, labels = np.concatenate(features), np.concatenate(by_utterance)
        embedding = Embedding.discriminant(frames, taps, _DIMENSIONS, one_hot(labels, classes), normalize=False)
        sizes = np.array([np.count_nonzero(own >= 0) for own in by_utterance])
        known = labels >= 0
        return cls(embedding, frames.shape[1], embedding(frames)[known], labels[known], np.array(keys), sizes)

    def arrays(self) -> dict[str, Array]:
        narrowing, projection = self.embedding.narrowing, self.embedding.projection
        stored = {name: getattr(self, name) for name in ("columns", "points", "labels", "keys", "sizes")}
        stored |= {"narrowing": narrowing.axes, "taps": projection.taps, "axes": projection.axes}
        return {_PREFIX + name: np.asarray(values) for name, values in stored.items() if values is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Seeds | None:
        own = {name.removeprefix(_PREFIX): values for name, values in arrays.items() if name.startswith(_PREFIX)}
        if not own:
            return None
        embedding = Embedding(None, Projection(axes=own.get("narrowing")), Projection(own["taps"], own["axes"]))
        return cls(embedding, int(own["columns"]), own["points"], own["labels"], own["keys"], own["sizes"])

    def place(self, features: Array) -> Array:
        """One speaker's frames among the seeds."""
        if features.shape[1] != self.columns:
            raise InputError(f"the features have {features.shape[1]} columns, but the model's seeds had {self.columns}")
        return self.embedding(Moments.of(features).normalize(features))

    def _indexed(self, kept: Array | slice, device: str) -> tuple[CosineIndex, Array]:
        from gslpy.graph.cosine_search import CosineIndex

        return CosineIndex(self.points[kept], device), self.labels[kept]

    def apart_from(self, keys: Collection[str], device: str) -> tuple[CosineIndex, Array] | None:
        """An index of the seeds, and their labels. None is from these utterances, which would hear their own labels."""
        own = np.isin(self.keys, list(keys))
        if own.any():
            return self._indexed(np.repeat(~own, self.sizes), device) if self.sizes[~own].any() else None
        if device not in self._by_device:
            self._by_device[device] = self._indexed(slice(None), device)
        return self._by_device[device]
