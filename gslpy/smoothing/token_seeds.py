"""Spikes of transcribed speech that a model keeps, to vote on later speech."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gslpy.arrays import Array, Moments
from gslpy.compute.layout import Cells, quantised
from gslpy.errors import InputError
from gslpy.graph.embedding import Embedding, Projection
from gslpy.smoothing.memo import Memo

if TYPE_CHECKING:
    from scipy import sparse

    from gslpy.graph.cosine_search import CosineIndex

_PREFIX = "token_seed_"
_SPARSE_PARTS = "data", "indices", "indptr"


class HeldOut(NamedTuple):
    """For cross-validation: a spike does not hear the seeds of its own group."""

    by_key: Mapping[str, int]
    by_seed: Array


def _index(points: Array, device: str, cells: Cells | None) -> CosineIndex:
    from gslpy.graph.cosine_search import CosineIndex

    return CosineIndex(points, device, cells)


def _checked(cells: Cells, points: Array) -> Cells:
    """The search trusts them."""
    centres, of_point = np.ascontiguousarray(cells.centres, np.int16), cells.of_point.astype(np.int32)
    fit = centres.shape[1:] == quantised(points[:0]).shape[1:] and of_point.shape == points.shape[:1]
    if not (fit and 0 <= of_point.min() <= of_point.max() < max(len(centres), 1)):
        raise ValueError("the cells are not those of the points")
    return Cells(centres, of_point)


@dataclass(frozen=True, eq=False)
class TokenSeeds:
    embedding: Embedding | None  # None for features that are embedded already
    points: Array  # (seeds, dimensions) float16
    labels: sparse.csr_array  # (seeds, columns) posteriors, given the transcript
    first: sparse.csr_array  # and as the first pass had them
    sharpness: float
    words: Array  # the commonest that the first pass heard in them
    closeness: float = 0.0  # what `Likeness` usually finds among them
    drift: float = 0.0
    held_out: HeldOut | None = None
    cells: Cells | None = None  # of their index, which take seconds to find for hours of seeds
    _once: Memo = field(default_factory=Memo)

    def index(self, device: str) -> CosineIndex:
        return self._once(_index, self.points, device, self.cells)

    @cached_property
    def doubt(self) -> float:
        """What the first pass gave to other columns than its best, on average."""
        return max(1 - float(self.first.max(axis=1).sum()) / len(self.points), 1e-6)

    def place(self, features: Array) -> Array:
        if self.embedding is None or self.embedding.moments is None:
            return features
        if features.shape[1] != (columns := len(self.embedding.moments.mean)):
            raise InputError(f"the features have {features.shape[1]} columns, but the model's seeds had {columns}")
        return self.embedding(features)

    def for_use(self, embedding: Embedding, device: str) -> TokenSeeds:
        return replace(self, embedding=embedding, held_out=None, cells=self.index(device).cells)

    def arrays(self) -> dict[str, Array]:
        assert self.embedding and self.embedding.moments
        moments = self.embedding.moments
        stored = {name: getattr(self, name) for name in ("points", "sharpness", "words", "closeness", "drift")}
        stored |= {"mean": moments.mean, "deviation": moments.deviation, "axes": self.embedding.projection.axes}
        stored |= self.cells._asdict() if self.cells else {}
        for name in ("labels", "first"):
            stored |= {f"{name}_{part}": getattr(getattr(self, name), part) for part in _SPARSE_PARTS}
        return {_PREFIX + name: np.asarray(values) for name, values in stored.items() if values is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], columns: int) -> TokenSeeds | None:
        own = {name.removeprefix(_PREFIX): values for name, values in arrays.items() if name.startswith(_PREFIX)}
        if not own:
            return None
        from scipy import sparse

        def matrix(name: str) -> sparse.csr_array:
            rows = sparse.csr_array(tuple(own[f"{name}_{p}"] for p in _SPARSE_PARTS), (len(own["points"]), columns))
            rows.check_format()
            return rows

        embedding = Embedding(
            Moments.given(own["mean"], own["deviation"]), Projection(), Projection(axes=own.get("axes"))
        )
        sharpness, closeness, drift = (float(own[name]) for name in ("sharpness", "closeness", "drift"))
        cells = _checked(Cells(own["centres"], own["of_point"]), own["points"]) if "centres" in own else None
        votes = matrix("labels"), matrix("first")
        return cls(embedding, own["points"], *votes, sharpness, own["words"], closeness, drift, cells=cells)
