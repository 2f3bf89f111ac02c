"""Checks and shapes that every entry point shares, for NumPy arrays and torch tensors alike."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gslpy.errors import InputError, located
from gslpy.limits import check_shape

if TYPE_CHECKING:
    from scipy import sparse

Array = NDArray[Any]
Table = Mapping[str, Any]  # arrays or tensors by utterance: a dict or an open archive
TableSource = Table | str | Path  # or a Kaldi specifier that names one

TINY = 1e-30  # the floor under a probability whose logarithm is needed
LIKELY = 0.002  # a column with no more than this does not vote


class LazyTable(Mapping[str, Array]):
    """A table whose values are computed when asked for, so that it takes no memory."""

    def __init__(
        self, keys: Collection[str], load: Callable[[str], Array], shape: Callable[[str], tuple[int, ...]] | None = None
    ):
        self._keys = keys
        self._load = load
        self.shape = shape or (lambda key: load(key).shape)

    def __getitem__(self, key: str) -> Array:
        if key not in self._keys:
            raise KeyError(key)
        return self._load(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def as_array(values: Any) -> Array:
    if hasattr(values, "detach"):  # a torch tensor: it may carry a gradient, sit on a GPU or be bfloat16
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def as_float32(values: Any) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return as_array(values).astype(np.float32, copy=False)


def as_matrix(values: Any) -> Array:
    """Finite float32 values of shape (rows, columns)."""
    matrix = as_float32(values)
    if matrix.ndim != 2:
        raise InputError(f"expected a (frames, columns) matrix, not shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError(f"NaN or infinity in row {np.isfinite(matrix).all(axis=1).argmin()}")
    return matrix


def name_of(table: object, role: str) -> str:
    """What to call a table in a message: its file, or else its role."""
    return str(table if isinstance(table, str | Path) else getattr(table, "name", role))


def matrix_of(table: Table, key: str, role: str) -> Array:
    values = table[key]
    with located(name_of(table, role), key):
        return as_matrix(values)


def matrix_sizes(table: Table, role: str, keys: Sequence[str] = (), columns: int = 0) -> tuple[dict[str, int], int]:
    """The rows of each utterance and the column count that all share. An archive is not loaded.

    `keys` may name a few, which come after others that had `columns`.
    """
    rows: dict[str, int] = {}
    for key in keys or table:
        shape = table.shape(key) if hasattr(table, "shape") else tuple(np.shape(table[key]))
        with located(name_of(table, role), key):
            if len(shape) != 2:
                raise InputError(f"expected a (frames, columns) matrix, not shape {shape}")
            check_shape(*shape)
            rows[key] = shape[0] if shape[1] else 0
            if rows[key] and columns not in (0, shape[1]):
                raise InputError(f"{shape[1]} columns, but earlier utterances have {columns}")
            columns = shape[1] if rows[key] else columns
    if not rows:
        raise InputError(f"{name_of(table, role)}: no utterances")
    return rows, columns


def row_totals(matrix: Array) -> Array:
    """Several times faster than `sum(axis=1)` on short rows."""
    return np.einsum("ij->i", matrix)


def normalize_rows(scores: Array, out: Array | None = None, totals: Array | None = None) -> Array:
    """Rows scaled to sum 1. A row of zeros becomes uniform. `totals` are theirs, if they are known."""
    totals = row_totals(scores) if totals is None else totals
    empty = totals <= np.finfo(scores.dtype).tiny
    rows: Array = np.divide(scores, np.where(empty, 1, totals)[:, None], out=out)
    rows[empty] = 1 / max(scores.shape[1], 1)
    return rows


def softmax(logits: Array) -> Array:
    weights = logits - logits.max(axis=1, keepdims=True)
    return normalize_rows(np.exp(weights, out=weights), out=weights)


def safe_log(probabilities: Array, out: Array | None = None) -> Array:
    floored = np.asarray(np.maximum(probabilities, TINY, out=out))
    return np.log(floored, out=floored)


def entropy(distributions: Array) -> Array:
    """Of each row, in nats."""
    return np.asarray(-np.einsum("...j,...j->...", distributions, safe_log(distributions)))


def stacked(arrays: Sequence[Array]) -> Array:
    """A single one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def offsets_of(lengths: Any) -> Array:
    """Where each utterance starts once all are stacked, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def leading(posteriors: Array) -> sparse.csr_array:
    """The likely columns of each row: about twenty, however many there are."""
    from scipy import sparse

    frames, columns = posteriors.shape
    places = np.flatnonzero(posteriors > LIKELY)
    starts = np.searchsorted(places, np.arange(frames + 1) * columns).astype(np.int32)
    return sparse.csr_array((posteriors.take(places), (places % columns).astype(np.int32), starts), (frames, columns))


def one_hot(labels: Array, columns: int) -> sparse.csr_array:
    """A frame without a label has an empty row."""
    from scipy import sparse

    known = labels >= 0
    return sparse.csr_array(
        (np.ones(known.sum(), np.float32), labels[known], offsets_of(known)), (len(labels), columns)
    )


def even_groups(keys: Sequence[str], rows: Mapping[str, int], room: int) -> list[list[str]]:
    """`keys` in consecutive groups with about equal numbers of rows, none much above `room`."""
    if not keys:
        return []
    ends = np.cumsum([rows[key] for key in keys])
    if (count := -(-int(ends[-1]) // room)) < 2:
        return [list(keys)]
    group = np.maximum(ends - 1, 0) * count // max(ends[-1], 1)
    return [[keys[i] for i in np.flatnonzero(group == number).tolist()] for number in np.unique(group)]


def in_pieces(compute: Callable[[int, int], Array], frames: int, size: int, overlap: int) -> Array:
    """The rows of a long utterance, `size` at a time. `compute(start, end)` sees `overlap` more on either side."""
    pieces = []
    for first in range(0, frames, size):
        start = max(0, first - overlap)
        pieces.append(compute(start, min(frames, first + size + overlap))[first - start :][:size])
    return stacked(pieces)


def runs(labels: Array) -> tuple[Array, Array]:
    """The value of each run of equal labels, and the runs' boundaries (one more than there are runs)."""
    starts = np.flatnonzero(np.diff(labels, prepend=labels[:1] - 1))
    return labels[starts], np.append(starts, len(labels))


def splice(features: Array, context: int, rows: Array | None = None) -> Array:
    """Each frame (or each of `rows`) beside `context` frames on either side, with the edges repeated."""
    rows = np.arange(len(features)) if rows is None else rows
    window = np.clip(rows[:, None] + np.arange(-context, context + 1), 0, len(features) - 1)
    return features.take(window, axis=0).reshape(len(rows), window.shape[1] * features.shape[1])


class Moments:
    """Running mean and deviation of each column, for normalising one speaker's features."""

    def __init__(self) -> None:
        self.count = 0
        self._sum: Any = 0.0
        self._squares: Any = 0.0

    @classmethod
    def of(cls, features: Array) -> Moments:
        moments = cls()
        moments.add(features)
        return moments

    @classmethod
    def given(cls, mean: Array, deviation: Array) -> Moments:
        return cls.of(np.array([[-1.0], [1.0]]) * deviation + mean)

    def add(self, features: Array) -> None:
        if len(features):
            self.count += len(features)
            self._sum += features.sum(axis=0, dtype=np.float64)
            self._squares += np.einsum("ij,ij->j", features, features, dtype=np.float64)

    @property
    def mean(self) -> Array:
        return np.asarray(self._sum / max(self.count, 1), np.float32)

    @property
    def deviation(self) -> Array:
        count = max(self.count, 1)
        variance = self._squares / count - (self._sum / count) ** 2
        return np.sqrt(np.maximum(variance, 1e-10)).astype(np.float32)

    def normalize(self, features: Array) -> Array:
        if not len(features):
            return features
        centred = features - self.mean
        return np.asarray(np.divide(centred, self.deviation, out=centred))


def sharpening_power(posteriors: Array, confidence: float) -> float:
    """The power, from 1 to 64, that brings the best column's mean probability up to `confidence`."""
    sample = posteriors[:: -(-len(posteriors) // 1024)]
    if sample.max(axis=1).mean() >= confidence:
        return 1.0
    logarithms = safe_log(sample)
    low, high = 1.0, 64.0
    for _ in range(8):
        power = (low * high) ** 0.5
        low, high = (power, high) if softmax(power * logarithms).max(axis=1).mean() < confidence else (low, power)
    return float(low)


def raised(posteriors: Array, power: float) -> Array:
    return posteriors if power == 1 else softmax(power * safe_log(posteriors))
