"""A decoder's opinion of each frame: lattice posteriors, an alignment, or matrices."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gslpy.arrays import Array, Table, TableSource, name_of, one_hot
from gslpy.errors import InputError, Problems, first_few, located
from gslpy.io.archive import Archive
from gslpy.io.framing import Repairs, match_rows
from gslpy.io.label_reader import LabelReader
from gslpy.io.options import FramingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import open_input
from gslpy.io.tables import open_table
from gslpy.io.units import Units

if TYPE_CHECKING:
    from scipy import sparse

log = logging.getLogger(__name__)


def _holds_matrices(table: Table) -> bool:
    return all(np.ndim(table[key]) == 2 for key in list(table)[:1])


class Votes:
    """By utterance, in the posteriors' rows and columns. One that the decoder failed on may be missing."""

    def __init__(
        self,
        source: TableSource,
        rows: Mapping[str, int],
        all_rows: Callable[[], Mapping[str, int]],
        reader: LabelReader,
        framing: FramingOptions,
    ):
        """`rows` are those of the posteriors so far. Labels are judged as a whole, and so wait for `all_rows`."""
        self._name = name_of(source, "votes")
        self._rows = rows
        self._columns = reader.units.columns
        self._framing = framing
        self._files = ExitStack()
        self._repairs = Repairs()
        self._wanted: list[str] = []
        self._table: Mapping[str, Array]
        source = self._readable_twice(source) if isinstance(source, str | Path) else source
        if isinstance(source, str):
            # An alignment's first record reads as no matrix, and as no Posterior with weight.
            archive = Archive(source, problems=(problems := Problems()), name=self._name)
            if archive.columns:
                source = Archive(source, name=self._name) if problems else archive
        if isinstance(source, Mapping) and _holds_matrices(source):
            self._table = self._checked(open_table(source), reader.units)
        else:
            wanted = all_rows()
            with located(self._name):
                self._table = reader.read(source, wanted, partial=True)

    def admit(self, keys: Sequence[str]) -> None:
        self._wanted += [key for key in keys if self._rows[key]]
        if isinstance(self._table, Posteriors):
            for key in filter(self._table.__contains__, keys):
                with located(self._name, key):
                    match_rows(self._table.rows[key], self._rows[key], self._framing, self._repairs)

    def report(self) -> None:
        """Once all the utterances have been admitted."""
        self._repairs.report()
        if missing := [key for key in self._wanted if key not in self._table]:
            found = f"{self._name}: no votes for {len(missing)} utterance(s): {first_few(missing)}"
            if len(missing) == len(self._wanted):
                raise InputError(found)
            log.warning("%s; the first pass votes for them", found)

    def _readable_twice(self, source: str | Path) -> str:
        specifier = parse_specifier(source)
        name = specifier.scp or str(specifier.ark)
        if Path(name).is_file() or Path(name).is_dir():
            return str(source)
        copy = self._files.enter_context(open_input(name)).name
        return f"scp:{copy}" if specifier.scp else copy

    def _checked(self, table: Table, units: Units) -> Posteriors:
        if isinstance(table, Archive) and table.sparse and table.columns > units.columns + units.sparse_first:
            raise InputError(
                f"{self._name}: index {table.columns - 1} is beyond the posteriors' {units.columns} columns; "
                "if these are Kaldi's transition ids, convert them with `post-to-pdf-post`"
            )
        return Posteriors(table, columns=units.columns, first_id=units.sparse_first)

    def stacked(self, keys: list[str]) -> sparse.csr_array:
        """A frame of which nothing is said has an empty row."""
        from scipy import sparse

        return sparse.vstack([self._of(key) for key in keys], "csr")

    def _of(self, key: str) -> sparse.csr_array:
        if not (isinstance(self._table, Posteriors) and key in self._table):
            return one_hot(self._table.get(key, np.full(self._rows[key], -1)), self._columns)
        votes = self._table.likely(key)
        rows = match_rows(votes.shape[0], self._rows[key], self._framing, Repairs())
        return votes[rows.clip(0, votes.shape[0] - 1)]
