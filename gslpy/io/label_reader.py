"""Labels as the columns of some units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gslpy.arrays import TableSource, matrix_sizes, name_of, runs
from gslpy.errors import InputError
from gslpy.io.labels import Labels, read_labels
from gslpy.io.options import FramingOptions, LabelOptions
from gslpy.io.outputs import deliver_segments
from gslpy.io.phones import PhoneSet
from gslpy.io.posteriors import Posteriors
from gslpy.io.tables import Keys, Out, chosen_rows, open_table
from gslpy.io.units import Units, with_frame_shift
from gslpy.options import refuse_unknown, updated

_NO_PDF = -2


class LabelReader:
    """With `--phones`, labels are phones by name or id. Without, they are columns."""

    def __init__(self, options: LabelOptions, units: Units | None = None, framing: FramingOptions | None = None):
        self.units = units or Units.named(options.phones)
        self.phones = PhoneSet(self.units.names) if options.phones else None
        self._tier = options.tier
        self._framing = framing or FramingOptions()

    def read(self, source: TableSource, rows: Mapping[str, int] | None = None, partial: bool = False) -> Labels:
        """Without `rows`, all of them, at their own lengths. With `partial`, some utterances may have none."""
        classes = len(self.phones) if self.phones else self.units.columns or None
        labels = read_labels(source, rows, classes, self.phones, self._framing, self._tier, partial)
        if self.phones and self.units.phone_of is not None:
            self._to_pdfs(labels, self.units.phone_of)
        return labels

    def read_for(self, source: TableSource, posteriors: Posteriors) -> Labels:
        """Labels for all of `posteriors`. A sparse archive of unstated width is widened to hold them, and `units`."""
        self.units = replace(self.units, columns=0 if posteriors.open_ended else posteriors.columns)
        labels = self.read(source, posteriors.rows)
        if posteriors.open_ended:
            posteriors.widen(labels.columns_used)
            self.units = replace(self.units, columns=posteriors.columns)
        return labels

    def _to_pdfs(self, labels: Labels, phone_of: np.ndarray) -> None:
        """A phone's label becomes its first pdf, which is scored as that phone."""
        first = np.full(len(self.units.names) + 1, _NO_PDF, np.int32)
        first[phone_of[::-1]] = np.arange(len(phone_of))[::-1]
        first[-1] = -1
        for table in (labels, labels.transcripts):
            for key, values in table.items():
                table[key] = first[values]
                if (table[key] == _NO_PDF).any():
                    raise InputError(f"--pdf-map has no pdf for {self.units.names[values[table[key].argmin()]]}")


def frame_labels(
    features: TableSource,
    labels: TableSource,
    *,
    ids: bool = False,
    utterances: Keys = None,
    out: Out = None,
    **options: Any,
) -> dict[str, Any]:
    """One label for each row of `features`, from labels in any form: a column, or with `ids` Kaldi's phone id."""
    refuse_unknown(options, LabelOptions, FramingOptions)
    framing = with_frame_shift(updated(FramingOptions(), options), features)
    reader = LabelReader(updated(LabelOptions(), options), framing=framing)
    table = open_table(features)
    rows = chosen_rows(matrix_sizes(table, "features")[0], utterances, name_of(table, "features"))
    segments = ((key, runs(values)) for key, values in reader.read(labels, rows).items())
    return deliver_segments(out, segments, list(rows), "ids" if ids else "ali", reader.units)
