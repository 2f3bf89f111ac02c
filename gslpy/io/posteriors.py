"""The forms in which posteriors arrive and leave: probabilities, logarithms, logits and likelihoods."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gslpy.arrays import (
    LIKELY,
    TINY,
    Array,
    LazyTable,
    Table,
    as_array,
    as_float32,
    leading,
    matrix_of,
    matrix_sizes,
    name_of,
    normalize_rows,
    row_totals,
    safe_log,
    softmax,
)
from gslpy.errors import InputError, located
from gslpy.io.archive import Archive
from gslpy.io.arrivals import Arrivals
from gslpy.io.options import InputOptions
from gslpy.limits import check_shape

if TYPE_CHECKING:
    from scipy import sparse

_SUM_TOLERANCE = 0.1
_ASK = "say what they are with --input-type logits, or loglikes and --priors; the classes must exclude each other"

log = logging.getLogger(__name__)


def prior_counts(counts: Any, columns: int) -> Array:
    """From counts or probabilities, or "uniform"."""
    counts = np.ones(columns) if isinstance(counts, str) and counts == "uniform" else as_array(counts)
    if counts.shape != (columns,) or not (counts.min() >= 0 and 0 < counts.sum() < np.inf):
        hint = " (analyze-counts needs --counts-dim if the last class is unseen)" * (counts.size < columns)
        raise InputError(f"the priors must be {columns} counts, one a column, not negative; found {counts.size}{hint}")
    return counts


def log_priors(priors: Any, columns: int) -> Array:
    """A class never seen is given no boost."""
    counts = prior_counts(priors, columns)
    return np.log(np.where(counts > 0, counts / counts.sum(), 1)).astype(np.float32)


def _are_ones(sums: Array) -> bool:
    """Compression disturbs single rows more than the typical one, and padding leaves rows of zeros."""
    if abs(sums - 1).max() <= _SUM_TOLERANCE:
        return True
    sums = sums[sums != 0]
    return not len(sums) or bool(abs(np.median(sums) - 1) <= _SUM_TOLERANCE and 0.5 < sums.min() <= sums.max() < 2)


def _recognised(matrix: Array, out: Array | None = None) -> tuple[str | None, Array]:
    """The type that the rows show themselves to be, if any, and then their probabilities. Those may go into `out`."""
    with np.errstate(over="ignore", invalid="ignore"):
        if (least := matrix.min()) >= -_SUM_TOLERANCE and _are_ones(totals := row_totals(matrix)):
            if least < 0:
                return "probs", normalize_rows(np.maximum(matrix, 0))
            return "probs", normalize_rows(matrix, out, totals)
        if least > -np.inf:
            totals = row_totals(weights := np.exp(matrix, out=out))
            if totals.min() > 0 and _are_ones(totals):
                return "logprobs", normalize_rows(weights, weights, totals)
    return None, matrix


def check_probabilities(values: Array) -> None:
    if not -_SUM_TOLERANCE <= values.min(initial=0) <= values.max(initial=0) < 1e30:
        raise InputError(f"the values, from {values.min():g} to {values.max():g}, are not probabilities")


def uses_index_0(table: Archive) -> bool:
    return any(table[key][:, :1].any() for key in table)


def _first_index(table: Archive, stated: int | None, first_id: int) -> int:
    """No phone has the id 0, while real posteriors give their first column some weight somewhere."""
    if stated == 0 or not (stated or first_id):
        return 0
    if not uses_index_0(table):
        log.info("%s: the indices are phone ids", table.name)
        return 1
    if stated:
        raise InputError(f"{table.name}: --first-index is 1, but index 0 is used")
    return 0


class Posteriors(LazyTable):
    """Any table of posteriors, seen as checked float32 probabilities."""

    def __init__(
        self, table: Table, options: InputOptions | None = None, priors: Any = None, columns: int = 0, first_id: int = 0
    ):
        """`columns` is the width that a model or a phone set expects, and `first_id` its first phone's id."""
        if not isinstance(table, Mapping):
            raise InputError("the posteriors must be a mapping from utterance to matrix, such as {'utt': matrix}")
        options = options or InputOptions()
        self.table = table
        self.name = name_of(table, "posteriors")
        self.arriving = isinstance(table, Arrivals)  # whether there may be `more`
        self.input_type = options.input_type
        expected = options.columns or columns
        # A sparse archive does not state its width, and labels may show it to be wider than it looks.
        self.open_ended = isinstance(table, Archive) and table.sparse and not expected
        self.first_index = 0  # of a sparse archive, for the first column
        self.indices_in_doubt = options.first_index is None and not first_id and not expected
        if options.first_index and not (isinstance(table, Archive) and table.sparse):
            raise InputError("--first-index would do nothing here: it is for Posterior archives")
        if isinstance(table, Archive) and table.sparse:
            self.first_index = _first_index(table, options.first_index, first_id)
            table.columns = max(
                table.columns, (expected or (0 if priors is None else np.size(priors))) + self.first_index
            )
            check_shape(1, table.columns)
            self.input_type = self.input_type or "probs"
        self.rows, self.columns = matrix_sizes(table, "posteriors")
        self.columns = max(self.columns - self.first_index, 0)
        if expected and self.columns not in (0, expected):
            raise InputError(f"{self.name}: {self.columns} columns, but the model, phone set or map is for {expected}")
        self.log_priors = None if priors is None or not self.columns else log_priors(priors, self.columns)
        if self.input_type == "loglikes" and priors is None:
            raise InputError("--input-type loglikes needs the --priors that were divided out (or `uniform`)")
        super().__init__(self.rows, self._read)
        self._by_content = self.input_type is None
        if self.columns == 1 and any(
            np.ptp(matrix_of(table, key, "posteriors")) for key, rows in self.rows.items() if rows
        ):
            raise InputError(
                f"{self.name}: one column, but each class needs its own: for a probability p, write 1 - p and p"
            )
        for key in (key for key, rows in self.rows.items() if rows and self.input_type is None):
            self.input_type = _recognised(matrix_of(table, key, "posteriors"))[0]
            if self.input_type is None:
                raise InputError(
                    f"{self.name}: utterance {key}: the rows are neither probabilities nor their logarithms; {_ASK}"
                )

    def more(self) -> list[str]:
        """The keys of the next speakers that a pipe brings: none at its end."""
        if keys := self.table.more() if isinstance(self.table, Arrivals) else []:
            self.rows.update(matrix_sizes(self.table, "posteriors", keys, self.columns)[0])
        self.arriving = bool(keys)
        return keys

    def release(self, keys: list[str]) -> None:
        """Utterances from a pipe that will not be read again."""
        assert isinstance(self.table, Arrivals)
        self.table.release(keys)

    def widen(self, columns: int) -> None:
        """A sparse archive has at least the columns that it uses, and may be found to have more."""
        assert isinstance(self.table, Archive)
        check_shape(1, columns)
        self.columns = max(self.columns, columns)
        self.table.columns = self.columns + self.first_index

    def _read(self, key: str) -> Array:
        if not self.rows[key]:
            return np.zeros((0, self.columns), np.float32)
        if self._by_content:  # rows that sum to 1 are finite, so they need no other check
            matrix = as_float32(self.table[key])
            found, probabilities = _recognised(matrix, matrix if isinstance(self.table, Archive) else None)
            if found == self.input_type:
                return probabilities
        matrix = matrix_of(self.table, key, "posteriors")[:, self.first_index :]
        with located(self.name, key):
            if self._by_content:
                raise InputError(f"the rows are not {self.input_type}, as earlier utterances' are; {_ASK}")
            if self.input_type == "probs":
                check_probabilities(matrix)
        if self.input_type == "probs":
            return normalize_rows(np.maximum(matrix, 0))
        with np.errstate(over="ignore"):
            return softmax(matrix + self.log_priors if self.input_type == "loglikes" else matrix)

    def likely(self, key: str) -> sparse.csr_array:
        """Each row's likely columns, of which a flat row has none. A Posterior is never made dense."""
        if not isinstance(self.table, Archive) or (entries := self.table.entries(key)) is None:
            rows = self[key]
            return leading(rows * (np.ptp(rows, axis=1, keepdims=True) > 0))
        from scipy import sparse

        frames, indices, weights = entries
        with located(self.name, key):
            check_probabilities(weights)
        weights = np.maximum(weights, 0) / np.maximum(np.bincount(frames, np.maximum(weights, 0))[frames], TINY)
        shape = self.rows[key], self.table.columns
        matrix = sparse.csr_array((as_float32(weights), (frames, indices)), shape)[:, self.first_index :]
        return matrix * (matrix > LIKELY)

    def check_output(self, output_type: str) -> None:
        if output_type == "loglikes" and self.log_priors is None and self.columns:
            raise InputError("--output-type loglikes needs --priors (Kaldi's class counts) or a tuned --model")

    def convert(
        self, key: str, smoothed: Array, output_type: str, scale: float = 1.0, unchanged: bool = False
    ) -> Array:
        """`smoothed` probabilities in the form asked for, in place. `unchanged` logarithms stay as they came."""
        if not self.rows[key]:
            return np.zeros(np.shape(self.table[key]), np.float32)[:, self.first_index :]
        if unchanged and output_type == self.input_type != "probs":
            return matrix_of(self.table, key, "posteriors")
        if output_type == "probs":
            return smoothed
        logarithms = safe_log(smoothed, out=smoothed)
        if output_type == "loglikes":
            logarithms -= self.log_priors
        return logarithms if scale == 1 else np.float32(scale) * logarithms
